// Brings each product's operands into shared memory, early enough that the tensor cores never wait.
//
// On the generic path a loop's fetches run some trips ahead of it, by cp.async. With warpgroups, a producer warp
// repeats the kernel's control flow and starts every fetch as soon as its ring has a free stage; blocks are persistent,
// so it runs on into the next tile while the others finish this one.
#pragma once

#include "ir/dot.h"
#include "ir/target.h"

namespace tegula::passes {

/// For the report.
struct DotNote {
  SourceLine where;
  ir::DotUnit unit;
  DType dtype;
  Distribution accumulator;
  /// For each operand: 0 if it was not fetched, else its ring's stages.
  std::array<int64_t, 2> stages;
  /// What keeps it from the warpgroup path, on a chip that has one.
  std::string hindrance;
};

std::vector<DotNote> feed_dots(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
