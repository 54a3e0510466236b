// The reverse sweep: goes through a replayed region from its end, and takes each value's cotangent back to the values
// that it was computed from.
#pragma once

#include "autodiff/activity.h"
#include "autodiff/replay.h"
#include "autodiff/rules.h"
#include "autodiff/tape.h"

namespace tegula::autodiff {

/// Where the sweep meets memory.
class Adjoints {
 public:
  virtual ~Adjoints() = default;
  /// For a load: takes the cotangent of what it gave.
  virtual void give(const ir::Op& load, const Tile& cotangent) = 0;
  /// For a store or an atomic: gives the cotangent of its data. It takes that of an exchange's result.
  virtual Tile take(const ir::Op& write, const std::optional<Tile>& of_result) = 0;
  /// Whether the two must happen in the opposite order of the forward kernel's accesses.
  virtual bool needs_order(const ir::Op& access) const = 0;
};

class Sweep {
 public:
  Sweep(const Saveable& kernel, Replay& replay, const Activity& activity, Adjoints& adjoints);

  void pull(const ir::Region& region);

 private:
  /// What has been added to a value's cotangent so far.
  struct Sum {
    std::optional<Tile> whole;
    /// From its slices, by axis, start and extent. Those that lie side by side are joined, and need no additions.
    std::map<std::tuple<int, int64_t, int64_t>, Tile> pieces;
  };

  void add(ir::Value value, const Tile& cotangent);
  /// The whole cotangent, which it then forgets. It is empty if nothing was added.
  std::optional<Tile> take(ir::Value value);
  Tile zeros_for(ir::Value value) const;
  Tile take_or_zeros(ir::Value value);

  void pull(const ir::Op& op, const ir::Region& region);
  void pull_slice(const ir::Op& op, const Tile& cotangent);
  void pull_scan(const ir::Op& op, const ir::Region& region);
  void pull_write(const ir::Op& op);

  // In sweep_regions.cpp.
  /// `build` makes a region that adds to the cotangents of `outer`. It takes zeros for those, and gives their sums.
  void summing_into(const ir::Values& outer, const std::function<ir::Values(const ir::Values&)>& build);
  /// Pulls a replayed region back from the cotangents of its yields. Returns `totals` plus what that adds to `outer`'s.
  ir::Values pull_into(const ir::Region& region, const Cotangents& yields, const ir::Values& outer,
                       const ir::Values& totals);
  void pull_branch(const ir::Op& op);
  void pull_threads(const ir::Op& op);
  void pull_loop(const ir::Op& op);
  void pull_sums(const ir::Op& loop);

  // In sweep_recurrences.cpp.
  class Unwinding;
  void pull_recurrence(const ir::Op& loop);

  const Saveable& kernel_;
  Replay& replay_;
  detail::Trace& trace_;
  const ir::Function& forward_;
  const Activity& activity_;
  Adjoints& adjoints_;
  std::map<ir::Value, Sum> sums_;
  /// As in `Step`.
  std::set<ir::Value> summed_;
  Counts counts_;
  int open_recurrences_ = 0;
};

/// For the report, which shows it under the name of a pass.
void remark(SourceLine where, const std::string& text);

}  // namespace tegula::autodiff
