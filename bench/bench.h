// Each operation beside a device copy of the same bytes and a naive CUDA kernel, or beside cuBLAS; and the costs of a
// call.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

namespace tegula::bench {

/// Times are medians, in microseconds.
struct Speed {
  std::string name;
  /// Read plus written.
  int64_t bytes;
  double tegula_us, copy_us, naive_us;
  /// Device memory that the operation held after its calls, beyond its arguments and its result.
  int64_t extra_bytes;
};

struct ProductSpeed {
  std::string name;
  int64_t flops;
  double tegula_us, peer_us;
};

struct CallCosts {
  double cold_first_call_ms;
  double kernel_us, operation_us, bare_launch_us;
};

struct Results {
  std::string card;
  std::vector<Speed> speeds;
  std::optional<CallCosts> calls;
  std::vector<ProductSpeed> products = {};
};

/// Runs the cases whose name contains `filter`, and prints each as it ends.
Results run(const std::string& filter, std::ostream& progress);
std::string to_json(const Results& results);

}  // namespace tegula::bench
