// Blocks are numbered in one dimension, so CUDA's small limits on y and z never apply.
#include "ir/grid_indices.h"
#include "passes/lower/lowering.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// `rest` is the index's number in the grid's order.
void set_indices(Lowering& lowering, const Op& op, Value rest) {
  Builder& builder = lowering.builder;
  Function& output = lowering.output;
  int64_t last = output.signature.wide ? INT64_MAX - 1 : max_launch_blocks - 1;
  auto grid = op.as<Grid>();
  if (grid.number) rest = tightened(output, lowering.scalar(grid.number), 0, last);
  const Shape& order = grid.order;
  const Values& arguments = op.body().arguments;
  Values extents, indices;
  auto in_range = [&](Value index, size_t rank) {
    return tightened(output, index, 0, std::min(last, lowering.source.range(arguments[order[rank]]).max));
  };
  for (int64_t axis : order) {
    // No block runs unless every extent is positive, so each may be taken as at least 1. The last axis needs no
    // division: what remains of the block's number is already in range.
    Value extent = extents.emplace_back(tightened(output, lowering.scalar(grid.extents[axis]), 1, INT64_MAX)),
          index = rest;
    bool is_paired_axis = output.schedule.multicasts && indices.size() == 1;
    if (is_paired_axis) extent = extents.back() = builder.apply(Code::divide, builder.apply(Code::add, extent, 1), 2);
    if (axis != order.back())
      std::tie(rest, index) = divide_by_extent(builder, rest, extent, static_cast<int>(axis), !is_paired_axis);
    indices.push_back(in_range(index, indices.size()));
  }
  if (int64_t group = grid.group; group > 1) {
    // Grouped order, for reuse in L2: within each group of rows, consecutive blocks go down a column before going
    // across.
    Value top = builder.apply(Code::bit_and, indices[1], -group);
    Value height =
        tightened(output, builder.apply(Code::min, builder.apply(Code::subtract, {extents[1], top}), group), 1, group);
    Value within =
        builder.add(builder.multiply(builder.apply(Code::bit_and, indices[1], group - 1), extents[0]), indices[0]);
    tightened(output, within, 0, last);
    indices[0] = in_range(builder.apply(Code::divide, {within, height}), 0);
    indices[1] = in_range(builder.add(top, builder.apply(Code::remainder, {within, height})), 1);
  }
  if (output.schedule.multicasts) {
    // The two blocks of a cluster take adjacent rows. If the extent is odd, the spare block repeats the last row, since
    // its partner still needs its half of each multicast.
    Value own = builder.add(builder.apply(Code::multiply, indices[1], 2), builder.index(Code::block_rank));
    indices[1] = in_range(
        builder.apply(Code::min, {own, builder.apply(Code::add, lowering.scalar(grid.extents[order[1]]), -1)}), 1);
  }
  for (size_t rank = 0; rank < order.size(); ++rank) lowering.set(arguments[order[rank]], {indices[rank]});
}

}  // namespace

void lower_grid(Lowering& lowering, const Op& op, const std::function<void()>& lower_body) {
  Builder& builder = lowering.builder;
  Value number = builder.index(Code::block_index), has_index = builder.truth(true);
  if (int packed = lowering.source.schedule.packed_indices; packed > 1) {
    Value total = builder.integer(1), warp = builder.index(Code::warp_index);
    for (Value extent : op.as<Grid>().extents) total = builder.multiply(total, lowering.scalar(extent));
    // A launch with more indices than this gets a wide program.
    total = builder.apply(Code::min, builder.apply(Code::max, total, 0), max_launch_blocks / max_cluster_blocks);
    Value sharers =
        builder.select(builder.apply(Code::less, total, few_indices + 1), builder.integer(1), builder.integer(packed));
    number = builder.add(
        builder.multiply(tightened(lowering.output, number, 0, max_launch_blocks / max_cluster_blocks), sharers), warp);
    has_index = builder.both(builder.apply(Code::less, {warp, sharers}), builder.apply(Code::less, {number, total}));
  }
  builder.when(has_index, [&] {
    set_indices(lowering, op, number);
    lower_body();
  });
}

}  // namespace tegula::passes
