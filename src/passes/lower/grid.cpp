// Blocks are numbered in one dimension, so CUDA's small limits on y and z never apply.
#include "passes/grid_indices.h"
#include "passes/lower/lowering.h"

namespace tegula::passes {

using namespace ir;

void lower_grid(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  Function& target = lowering.target;
  Value rest = builder.make(Code::block_index, {i64}, {});
  int64_t last = target.signature.wide ? INT64_MAX - 1 : max_launch_blocks - 1;
  if (op.operands.size() > op.results.size()) rest = tightened(target, lowering.scalar(op.operands.back()), 0, last);
  Shape order(op.attributes.begin() + grid_order, op.attributes.end());
  Values extents, indices;
  auto in_range = [&](Value index, size_t rank) {
    return tightened(target, index, 0, lowering.source.facts(op.results[order[rank]]).max);
  };
  for (int64_t axis : order) {
    // No block runs unless every extent is positive, and the last index is in range by itself.
    Value extent = extents.emplace_back(tightened(target, lowering.scalar(op.operands[axis]), 1, INT64_MAX)),
          index = rest;
    bool is_halved = target.is_paired && indices.size() == 1;
    if (is_halved) extent = extents.back() = builder.apply(Code::divide, builder.apply(Code::add, extent, 1), 2);
    if (axis != order.back()) std::tie(rest, index) = divide_by_extent(builder, rest, extent, axis, !is_halved);
    indices.push_back(in_range(index, indices.size()));
  }
  if (int64_t group = op.attributes[grid_group]; group > 1) {
    // Within each group of rows, go down before going across.
    Value top = builder.apply(Code::bit_and, indices[1], -group);
    Value height =
        tightened(target, builder.apply(Code::min, builder.apply(Code::subtract, {extents[1], top}), group), 1, group);
    Value within =
        builder.add(builder.multiply(builder.apply(Code::bit_and, indices[1], group - 1), extents[0]), indices[0]);
    tightened(target, within, 0, last);
    indices[0] = in_range(builder.apply(Code::divide, {within, height}), 0);
    indices[1] = in_range(builder.add(top, builder.apply(Code::remainder, {within, height})), 1);
  }
  if (target.is_paired) {
    Value own = builder.add(builder.apply(Code::multiply, indices[1], 2), builder.make(Code::block_rank, {i64}, {}));
    indices[1] = in_range(
        builder.apply(Code::min, {own, builder.apply(Code::add, lowering.scalar(op.operands[order[1]]), -1)}), 1);
  }
  for (size_t rank = 0; rank < order.size(); ++rank) lowering.set(op.results[order[rank]], {indices[rank]});
}

}  // namespace tegula::passes
