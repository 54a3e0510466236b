// Looking at kernels without a GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace tegula {

namespace detail {
struct Explanation;
}

/// What the compiler made of one call. The texts are for people, and their form may change.
class Report {
 public:
  explicit Report(std::shared_ptr<const detail::Explanation> explanation) : explanation_(std::move(explanation)) {}
  /// What costs most and what to change; what the compiler did not do; then layouts, dots, conversions and accesses.
  std::string text() const;
  /// All of that with pictures, the source and the CUDA, as one page that needs no other file.
  std::string html() const;
  /// The page's data. docs/reports.md lists its fields.
  std::string json() const;
  /// The block's program with its layouts, then one thread's.
  std::string ir() const;
  /// The IR after one pass, such as "infer_layouts". An unknown name is an Error that lists the passes.
  std::string ir_after(const std::string& pass) const;
  std::string cuda() const;
  std::string ptx() const;

 private:
  friend struct detail::Explanation;
  std::shared_ptr<const detail::Explanation> explanation_;
};

std::ostream& operator<<(std::ostream& stream, const Report& report);
/// For several kernels at once.
std::string to_html(const std::vector<Report>& reports);
std::string to_json(const std::vector<Report>& reports);

/// A report for each kernel that `work` calls on this thread. None of them runs. `target` is a chip such as "sm_80";
/// by default it is the arrays' GPU, or sm_90a.
std::vector<Report> explain(const std::function<void()>& work, const std::string& target = {});

/// What the simulator counted. A request is one instruction of one warp.
struct Traffic {
  struct Global {
    int64_t requests = 0;
    /// The 32-byte sectors that the requests touched, and the bytes of them that were wanted.
    int64_t sectors = 0, bytes = 0;
  };
  Global loads, stores;
  int64_t shared_requests = 0;
  /// The passes through shared memory beyond those that the requests' sizes need.
  int64_t bank_conflicts = 0;
};

/// Runs `work`, and adds up the kernels that it runs on the device `sim` from this thread.
Traffic count_traffic(const std::function<void()>& work);

}  // namespace tegula
