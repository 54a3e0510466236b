// Times random problems beside their peers: a copy of the same bytes, or cuBLAS.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

namespace tegula::bench {

struct SweepOptions {
  uint32_t seed = 0;
  int count = 40;
  /// Only the problems whose group's name or own name contains it.
  std::string filter = {};
  /// Only names the problems, which needs no GPU.
  bool lists = false;
};

/// Prints each group's geometric mean and its worst problems. Returns every problem with its times, as JSON.
std::string sweep(const SweepOptions& options, std::ostream& progress);

}  // namespace tegula::bench
