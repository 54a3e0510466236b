// How a tile of integers steps along each axis. For a tile of offsets, that is how an access lies in memory.
//
//   64 * i + arange(16)           runs of 16 with stride 1; each run starts at a multiple of 64
//   (64 * i + arange(16)) / 4     runs of 4 with stride 0
//   (64 * i + arange(16)) * n     runs of 1: nothing is known, but n's divisor
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

struct Contiguity {
  struct Axis {
    /// The axis falls into runs of this length, within which each element is `stride` more than the last.
    int64_t run = 1, stride = 0;
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes;
  /// A power of two that divides each element that starts a run along every axis.
  int64_t divisor = 1;

  /// A power of two that divides the first element of each run along `axis`.
  int64_t alignment(int axis) const;
};

/// One for each value of the function.
std::vector<Contiguity> analyse_contiguity(const ir::Function& function);

/// The contiguity of the same elements under another shape.
Contiguity reshaped(const Contiguity& contiguity, const Shape& from, const Shape& to);

}  // namespace tegula::passes
