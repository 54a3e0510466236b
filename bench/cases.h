#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tegula/array.h"

namespace tegula::bench {

using Arrays = std::vector<Array>;

struct Case {
  std::string name;
  DType dtype;
  /// The inputs', then the result's.
  std::vector<Shape> shapes;
  void (*run)(const Arrays& arrays);
  /// A small part of the inputs and the result that is a whole problem, at a fraction from 0 to 1 of the way through.
  Arrays (*sample)(const Arrays& arrays, double position);
  /// The result for such a part, computed in f64 on the host.
  std::vector<double> (*reference)(const Arrays& inputs);
  /// The body of a CUDA kernel with the arrays `a`, `b`, `c` and `out`, the result's extents `rows` and `cols`, and the
  /// thread's number `n`. It runs on `naive_threads` threads.
  std::string naive;
  int64_t naive_threads;
};

std::vector<Case> all_cases();

}  // namespace tegula::bench
