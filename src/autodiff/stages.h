// Shares a gradient out among *stages*, each of which is the gradient of one forward function.
//
// Most kernels are one stage. But in a loop that sums products, each operand is loaded by many blocks, whose gradients
// for it would all be atomics. So the grid is exchanged with that loop: a first stage takes the cotangent back to the
// sums, and in each of the others a block owns a tile of some operands, and loops over the blocks that loaded it.
// A stencil's input has a stage of its own too: see stencil.h.
#pragma once

#include "autodiff/routes.h"

namespace tegula::autodiff {

struct Stages {
  /// The request's flags cover the function's first arguments.
  Stages(ir::Function forward, Request request);

  /// In the order in which they run.
  std::vector<Stage> list;
  /// Of the sums whose cotangents pass from the first to the others. They are the functions' last arguments.
  std::vector<ir::Type> sums;
};

}  // namespace tegula::autodiff
