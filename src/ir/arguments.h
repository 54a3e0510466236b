// The arguments of one call, as the back ends see them.
#pragma once

#include "ir/parameters.h"
#include "tegula/texture.h"

namespace tegula::ir {

struct ArgumentValue {
  /// Of a scalar, or of a constant integer.
  Number number;

  char* data = nullptr;
  int element_bytes = 1, rank = 0;
  /// A stride that is never used, as on an axis of size 1, is replaced by one that suits the compiler.
  std::array<int64_t, max_rank> sizes{}, strides{};
  /// The offsets of the lowest element and of one past the highest. They are equal if there are no elements.
  int64_t begin = 0, end = 0;
  /// For the simulator: a flag for each byte, indexed like `data`, that says whether it has been written. Null if every
  /// byte counts as written.
  uint8_t* initialised = nullptr;
  /// Of a texture.
  TextureOptions texture = {};
};

struct Arguments {
  std::vector<ArgumentValue> values;
  /// Filled in by the launch plan.
  Shape grid_extents;
  int64_t blocks = 0;
};

/// The value of a parameter. For a `memory`, that is its address.
Number parameter_value(const Parameter& parameter, const Arguments& arguments);

/// How many clusters a launch has, or how many blocks if there are no clusters. A persistent kernel has just one block
/// on each multiprocessor.
int64_t launched_clusters(const Function& threads, const Arguments& arguments, int64_t multiprocessors);

}  // namespace tegula::ir
