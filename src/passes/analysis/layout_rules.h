// One rule for each operation that changes a tile's shape: the distribution of one side under which the operation
// moves no data, given the other side's. Where a rule gives nothing, a conversion is planned instead.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

/// The tile that a movement or a reduction takes.
ir::Value linked_operand(const ir::Op& op);

std::optional<Distribution> free_result(const ir::Function& function, const ir::Op& op, const Distribution& operand);
std::optional<Distribution> free_operand(const ir::Function& function, const ir::Op& op, const Distribution& result);

/// For a pick by `flips`: the bits that it flips in the numbers of registers and lanes. Empty if it picks by indices,
/// or an element would leave its warp, or the layout does not follow the axis's bits.
std::optional<Holder> flips_within_warp(const ir::Pick& pick, const Distribution& layout);

}  // namespace tegula::passes
