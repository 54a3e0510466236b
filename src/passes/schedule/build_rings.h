// Gives each `async_load` and `to_shared` its place in shared memory: a stage of a ring if it can run ahead, and
// otherwise scratch memory that is filled on the spot. ring_plan.h makes the choices, and ir/async_forms.h shows the
// result.
//
// A stage is taken just before its first use, and released just after its last.
#pragma once

#include "ir/ir.h"
#include "ir/target.h"

namespace tegula::passes {

/// For the report. The operands are the author's, even if the dot works transposed.
struct DotNote {
  SourceLine where;
  ir::DotUnit unit;
  DType dtype;
  Distribution accumulator;
  /// For each operand: the stages of its ring, or 0 if it comes from registers.
  std::array<int64_t, 2> stages;
  std::array<bool, 2> by_tma;
  /// On a chip that has it.
  std::string why_not_wgmma;
};

std::vector<DotNote> build_rings(ir::Function& function, const ir::Target& target);

}  // namespace tegula::passes
