#include <algorithm>
#include <bit>

#include "ir/parameters.h"
#include "passes/dots/rings.h"
#include "passes/grid_indices.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Blocks that run together then share a few rows and a few columns of tiles, which L2 can hold.
constexpr int64_t rows_in_group = 16;

/// Whether the fetches in loops, which are most of the traffic, vary with this index.
bool steers_a_stream(const Function& function, Value index) {
  std::set<Value> steered = varying_with(function.body, index);
  bool steers = false;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* fetch : find_all(loop->regions[0], Code::fetch))
      steers = steers || steered.contains(fetch->operands[1]);
  }
  return steers;
}

bool is_uneven(const Region& work, const Op& grid) {
  std::vector<Op*> loops = find_all(work, Code::loop);
  std::set<Value> steered = varying_with(work, grid.results[grid.attributes[grid_order]]);
  return std::any_of(loops.begin(), loops.end(), [&](const Op* loop) {
    return steered.contains(loop->operands[0]) || steered.contains(loop->operands[1]);
  });
}

/// Which index comes `number`th, where the work varies along the grid's rows. A block's rounds even out only if the
/// work changes slowly from each index to the next. So a group of rows is swept together, by turns up and down, and the
/// last sweep is down, since work mostly grows with the index.
Value smoothly_ordered(Builder& builder, const Op& grid, Value number, Value total) {
  int64_t axis = grid.attributes[grid_order], most = builder.function.facts(total).max;
  auto in_range = [&](Value value) { return tightened(builder.function, value, 0, most); };
  auto minus = [&](Value a, Value b) { return in_range(builder.apply(Code::subtract, {a, b})); };
  Value length = grid.operands[axis], one = builder.integer(1);
  // A sweep takes about two rounds, or more.
  Value doublings = builder.integer(std::countr_zero<uint64_t>(rows_in_group));
  for (int64_t short_row : {16, 8, 4})
    doublings = builder.add(doublings, builder.cast(builder.apply(Code::less, length, short_row), i64));
  // All is counted from the end, where a whole group is wanted.
  Value left = minus(builder.apply(Code::add, total, -1), number),
        rows = divide_by_extent(builder, total, length, axis, true).first;
  Value sweep = in_range(
      builder.apply(Code::shift_right, {divide_by_extent(builder, left, length, axis, true).first, doublings}));
  Value top = in_range(builder.apply(Code::shift_left, {sweep, doublings}));
  Value height =
      in_range(builder.apply(Code::min, {minus(rows, top), builder.apply(Code::shift_left, {one, doublings})}));
  Value within = minus(left, builder.multiply(top, length)), column = builder.apply(Code::divide, {within, height});
  Value row = builder.add(top, minus(within, builder.multiply(column, height)));
  Value is_down = builder.apply(Code::less, builder.apply(Code::bit_and, sweep, 1), 1);
  return builder.add(builder.multiply(row, length),
                     builder.select(is_down, column, minus(builder.apply(Code::add, length, -1), column)));
}

/// Both blocks must fetch in step. Where the extent is odd both take its last index, so that must be harmless.
bool can_pair(const Function& function, Value index) {
  std::set<Value> steered = varying_with(function.body, index);
  std::set<Value> inputs = find_inputs(function);
  bool can = true;
  walk(function.body, [&](const Op& op) {
    bool is_steered =
        !op.regions.empty() &&
        std::any_of(op.operands.begin(), op.operands.begin() + (op.code == Code::loop ? 2 : std::ssize(op.operands)),
                    [&](Value value) { return steered.contains(value); });
    can = can && !is_steered && op.code != Code::atomic && op.code != Code::print && op.code != Code::assembly;
    if (op.code == Code::load && function.type(op.operands[0]).space == Space::global)
      can = can && inputs.contains(op.operands[0]);
  });
  return can;
}

}  // namespace

std::set<Value> varying_with(const Region& region, Value index) {
  std::set<Value> steered{index};
  walk(region, [&](const Op& op) {
    if (std::any_of(op.operands.begin(), op.operands.end(), [&](Value value) { return steered.contains(value); }) &&
        op.regions.empty())
      steered.insert(op.results.begin(), op.results.end());
  });
  return steered;
}

Value paired_index(const Op& grid) { return grid.results[grid.attributes[grid_order + 1]]; }

Region make_persistent(Function& function) {
  Op* grid = find_grid(function);
  if (grid != nullptr && grid->results.size() >= 2) {
    auto steers = [&](int rank) {
      return steers_a_stream(function, grid->results[grid->attributes[grid_order + rank]]);
    };
    function.is_paired = grid->attributes[grid_pairs] != 0 && can_pair(function, paired_index(*grid));
    if (steers(0) && steers(1)) grid->attributes[grid_group] = rows_in_group / function.cluster_size();
  }
  std::vector<Op*>& ops = function.body.ops;
  auto first_on_device = std::stable_partition(ops.begin(), ops.end(), [&](const Op* op) {
    return op->results.size() == 1 && is_known_on_host(function, op->result());
  });
  Region rest{{}, {first_on_device, ops.end()}, {}};
  ops.erase(first_on_device, ops.end());
  if (grid == nullptr) return rest;

  function.is_persistent = true;
  Region outer, body;
  Builder builder(function, function.body);
  builder.where = grid->where;
  Value block = builder.make(Code::block_index, {i64}, {}), launched = builder.make(Code::block_count, {i64}, {}),
        total = builder.integer(1);
  for (size_t axis = 0; axis < grid->results.size(); ++axis) {
    Value extent = grid->operands[axis];
    bool is_halved = function.is_paired && grid->results[axis] == paired_index(*grid);
    total = builder.multiply(total,
                             is_halved ? builder.apply(Code::divide, builder.apply(Code::add, extent, 1), 2) : extent);
  }
  // The launch has checked that this product is in range.
  int64_t most = function.signature.wide ? INT64_MAX - max_launch_blocks : max_launch_blocks / max_cluster_blocks;
  total = builder.apply(Code::max, builder.apply(Code::min, total, most), 0);
  // Where some indices have more work than others, dealing every other round backwards evens it out.
  bool turns_round = !grid->results.empty() && is_uneven(rest, *grid);
  auto place_in = [&](Value round) {
    if (!turns_round) return block;
    Value from_end =
        builder.apply(Code::max, builder.apply(Code::add, builder.apply(Code::subtract, {launched, block}), -1), 0);
    return builder.select(builder.apply(Code::less, builder.apply(Code::bit_and, round, 1), 1), block, from_end);
  };
  Value whole_rounds = builder.apply(Code::divide, {total, launched});
  Value has_more =
      builder.apply(Code::less, {builder.add(builder.multiply(whole_rounds, launched), place_in(whole_rounds)), total});
  Values bounds{builder.integer(0), builder.add(whole_rounds, builder.cast(has_more, i64))};
  builder.enter(outer);
  builder.enter(body);
  Value round = builder.loop_index(bounds[0], bounds[1], 1);
  Value number = builder.add(place_in(round), builder.multiply(round, launched));
  if (turns_round) number = smoothly_ordered(builder, *grid, number, total);
  grid->operands.push_back(number);
  body.ops.insert(body.ops.end(), rest.ops.begin(), rest.ops.end());
  builder.leave();
  builder.append_loop(bounds, 1, body);
  return outer;
}

}  // namespace tegula::passes
