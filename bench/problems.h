// Random calls of the operations, with the shapes, types and strides that real models have.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tegula/types.h"

namespace tegula::bench {

struct View {
  DType dtype;
  Shape shape, strides;
  /// A letter for each axis. Axes with the same letter correspond, and a capital means that a part of the result
  /// needs the whole axis.
  std::string axes;
};

struct Problem {
  std::string operation;
  /// The inputs, then the result.
  std::vector<View> views;
  /// "tf32", "causal" or nothing.
  std::string option = {};
  /// Of the products, if it has any.
  int64_t flops = 0;

  /// "softmax bf16[64,197]", with the strides of any input that is not row-major.
  std::string name() const;
  /// Read plus written.
  int64_t bytes() const;
};

/// Problems that get one geometric mean.
struct Group {
  std::string name;
  std::vector<Problem> problems;
};

/// `count` problems in each group. A seed gives the same ones on every machine.
std::vector<Group> draw_problems(uint32_t seed, int count);

}  // namespace tegula::bench
