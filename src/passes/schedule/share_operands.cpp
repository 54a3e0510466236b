#include "passes/schedule/share_operands.h"

#include <utility>

#include "ir/dead_code.h"
#include "ir/movement.h"
#include "passes/analysis/conversion_cost.h"
#include "passes/schedule/operands.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The tile that an operand is, but for transposes and conversions.
struct Origin {
  Value tile;
  bool is_transposed = false;
  /// Whether one of those takes elements from one warp to another.
  bool crosses_warps = false;
};

Origin origin_of(const Function& function, Value operand) {
  const Op* op = function[operand].definition;
  if (op == nullptr || (op->code != Code::permute && op->code != Code::convert) ||
      function[source_of(*op)].recomputable)
    return {operand};
  Origin origin = origin_of(function, source_of(*op));
  origin.is_transposed = origin.is_transposed != (op->code == Code::permute);
  origin.crosses_warps = origin.crosses_warps || !moves_within_warp(transfer_of(function, *op));
  return origin;
}

int contiguous_axis(const Distribution& held) {
  const std::vector<Digit>& registers = held.digits()[Level::registers];
  return registers.empty() ? 1 : registers[0].axis;
}

void add_operand(const Function& function, OperandUses& uses, Op& dot, int side) {
  Value operand = dot.as<Dot>().operand(side);
  if (function.type(operand).space == Space::shared) return;
  Origin origin = origin_of(function, operand);
  OperandUse use{&dot, side, origin.is_transposed};
  int inner = contiguous_axis(function.distribution(origin.tile));
  // Padding has to be filled with zeros each time, which costs more than the conversion that it would save.
  bool is_padded = use.format(function, function.dtype(operand), inner).shape != function.shape(origin.tile);
  if (side == 1 || dot.as<Dot>().unit == DotUnit::fma || (origin.crosses_warps && !is_padded))
    add_use(function, uses, origin.tile, inner, use);
}

/// Stores each tile as soon as it is there: outside any loop that only reads it, and before its registers are needed.
void share_in(Builder& builder, Region& region, const OperandUses& uses) {
  auto share = [&](const Values& tiles) {
    for (Value tile : tiles) {
      for (auto each = uses.lower_bound({tile, 0}); each != uses.end() && each->first.first == tile; ++each) {
        SharedFormat format = format_for(builder.function, each->first, each->second);
        builder.where = each->second[0].dot->where;
        use_shared_tile(builder, builder.define(ToShared{tile, format.inner, format.row_bytes}, format.type()),
                        each->second);
      }
    }
  };
  std::vector<Op*> ops = std::exchange(region.ops, {});
  builder.enter(region);
  share(region.arguments);
  for (Op* op : ops) {
    for (Region& inner : op->regions) share_in(builder, inner, uses);
    builder.keep(*op);
    share(op->results);
  }
  builder.leave();
}

}  // namespace

void share_operands(Function& function) {
  OperandUses uses;
  for (Op* dot : find_all(function.body, Code::dot)) {
    for (int side = 0; side < 2; ++side) add_operand(function, uses, *dot, side);
  }
  if (uses.empty()) return;
  Builder builder(function, function.body);
  share_in(builder, function.body, uses);
  remove_dead_code(function);
}

}  // namespace tegula::passes
