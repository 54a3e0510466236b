// How a load's tile lies in shared memory, and the copy that brings it there.
#pragma once

#include "ir/target.h"
#include "passes/schedule/matrix_view.h"
#include "passes/schedule/operands.h"

namespace tegula::passes {

/// One tile in shared memory.
struct Promotion {
  MatrixView view;
  ir::SharedFormat format;
  std::vector<OperandUse> uses = {};
  /// Whether the load has users other than dots, and they read this tile.
  bool is_read = false;
};

/// Builds the copy's addresses, and its window for TMA. If it cannot have one, a remark says why.
ir::AsyncLoad describe_copy(ir::Builder& builder, const ir::Target& target, const ir::Op& op,
                            const Promotion& promotion);

}  // namespace tegula::passes
