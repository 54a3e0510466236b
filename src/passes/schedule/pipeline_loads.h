// Brings each product's operands into shared memory, early enough that the tensor cores never wait.
//
// On the generic path a loop's loads run some iterations ahead of it, by cp.async. With warpgroups, a producer warp
// repeats the kernel's control flow and starts every load as soon as its ring has a free stage; blocks are persistent,
// so it runs on into the next tile while the others finish this one.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// For the report.
struct DotNote {
  SourceLine where;
  ir::DotUnit unit;
  DType dtype;
  Distribution accumulator;
  /// For each operand: the stages of its ring, or 0 if it is not copied asynchronously.
  std::array<int64_t, 2> stages;
  /// On a chip that has it.
  std::string why_not_wgmma;
};

std::vector<DotNote> pipeline_loads(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
