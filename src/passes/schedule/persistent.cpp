#include "passes/schedule/persistent.h"

#include <algorithm>
#include <utility>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/grid_indices.h"
#include "ir/parameters.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Blocks that run together then share a few rows and a few columns of tiles, which L2 can hold.
constexpr int64_t rows_in_group = 16;

/// Whether the loads in loops, which are most of the traffic, vary with this index.
bool steers_a_stream(const Function& function, Value index) {
  std::set<Value> steered = varying_with(function.body, index);
  bool steers = false;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* load : find_all(loop->body(), Code::copy_in))
      steers = steers || steered.contains(load->as<CopyIn>().offsets);
  }
  return steers;
}

/// The grid's index that comes at this place in its order, from the fastest.
Value index_by_speed(const Op& grid, int rank) { return grid.body().arguments[grid.as<Grid>().order[rank]]; }

bool has_steered_bounds(const Op& loop, const std::set<Value>& steered) {
  return steered.contains(loop.as<Loop>().begin) || steered.contains(loop.as<Loop>().end);
}

/// How the work changes along the grid's fastest axis.
enum class Trend : uint8_t { even, rising, falling };

/// A bound mostly grows with the index that it follows from. So the work rises if a loop's end follows from it, and
/// falls if only its beginning does.
Trend trend_of(const Region& work, const Op& grid) {
  std::set<Value> steered = varying_with(work, index_by_speed(grid, 0));
  Trend trend = Trend::even;
  for (const Op* loop : find_all(work, Code::loop)) {
    if (steered.contains(loop->as<Loop>().end)) return Trend::rising;
    if (steered.contains(loop->as<Loop>().begin)) trend = Trend::falling;
  }
  return trend;
}

/// The index to run `number`th, when the work varies along the grid's fastest axis, as in causal attention. Blocks get
/// equal totals only if indices that run at about the same time have about the same work. So a group of rows is swept
/// together, up that axis and down it in turn. The last sweep leaves the shortest tiles for the end.
Value smoothly_ordered(Builder& builder, const Grid& grid, Trend trend, Value number, Value total) {
  auto axis = static_cast<int>(grid.order[0]);
  int64_t most = builder.function.range(total).max;
  auto in_range = [&](Value value) { return tightened(builder.function, value, 0, most); };
  auto minus = [&](Value a, Value b) { return in_range(builder.apply(Code::subtract, {a, b})); };
  Value length = grid.extents[axis], one = builder.integer(1);
  // The group has 2^doublings rows. A sweep then takes about two rounds or more, which keeps the blocks in step. More
  // rows than that would push each other's tiles out of L2.
  Value doublings = builder.integer(3);
  for (int64_t short_row : {32, 16, 8, 4})
    doublings = builder.add(doublings, builder.cast(builder.apply(Code::less, length, short_row), i64));
  // All is counted from the end, where a whole group is wanted.
  Value left = minus(builder.apply(Code::add, total, -1), number),
        rows = divide_by_extent(builder, total, length, axis, true).first;
  Value sweep = in_range(
      builder.apply(Code::shift_right, {divide_by_extent(builder, left, length, axis, true).first, doublings}));
  Value top = in_range(builder.apply(Code::shift_left, {sweep, doublings}));
  Value height =
      in_range(builder.apply(Code::min, {minus(rows, top), builder.apply(Code::shift_left, {one, doublings})}));
  Value within = minus(left, builder.multiply(top, length));
  // A division of 64 bits is a call, after which ptxas keeps nothing in uniform registers.
  DType narrowest = builder.function.signature.wide ? i64 : i32;
  Value divisor = builder.apply(Code::max, builder.cast(height, narrowest), 1);
  Value column = builder.cast(builder.apply(Code::divide, {builder.cast(within, narrowest), divisor}), i64);
  Value row = builder.add(top, minus(within, builder.multiply(column, height)));
  Value is_down = builder.apply(Code::less, builder.apply(Code::bit_and, sweep, 1), 1);
  if (trend == Trend::falling) is_down = builder.apply(Code::bit_not, {is_down});
  return builder.add(builder.multiply(row, length),
                     builder.select(is_down, column, minus(builder.apply(Code::add, length, -1), column)));
}

/// Both blocks must load in step. Where the extent is odd both take its last index, so that must be harmless.
bool can_pair(const Function& function, Value index) {
  std::set<Value> steered = varying_with(function.body, index);
  std::set<Value> inputs = find_inputs(function);
  bool can = true;
  walk(function.body, [&](const Op& op) {
    bool is_atomic = op.code == Code::send || (is_access(op.code) && Access(op).atomic);
    if (is_atomic || op.code == Code::print || op.code == Code::assembly) can = false;
    if (op.code == Code::loop && has_steered_bounds(op, steered)) can = false;
    if (op.code == Code::branch && steered.contains(op.as<Branch>().condition)) can = false;
    if (op.code != Code::load) return;
    Value memory = op.as<Load>().memory;
    if (function.type(memory).space == Space::global && !inputs.contains(memory)) can = false;
  });
  return can;
}

void choose_pairs_and_groups(Function& function, Op& grid) {
  auto options = grid.as<Grid>();
  bool has_rows = options.extents.size() >= 2;
  function.schedule.multicasts = options.paired && has_rows && can_pair(function, paired_index(grid));
  if (function.schedule.multicasts) function.schedule.paired_axis = static_cast<int>(options.order[1]);
  if (options.paired && !function.schedule.multicasts) {
    function.remark(grid.where,
                    "blocks are not paired: that takes a grid of two axes or more, loops and branches that "
                    "are the same in both blocks, and no atomic, print, PTX or load of a written tensor");
  }
  if (!has_rows) return;
  if (steers_a_stream(function, index_by_speed(grid, 0)) && steers_a_stream(function, index_by_speed(grid, 1)))
    options.group = rows_in_group / function.cluster_size();
  grid.become(options);
}

/// The host computes tensor maps from the values that it knows, so those must stand outside the loop over the grid. So
/// must the rings, which carry on from one index to the next.
void move_declarations_to_front(Function& function, Region& region) {
  std::erase_if(region.ops, [&](Op* op) {
    bool is_ring =
        op->code == Code::ring || (op->code == Code::shared_buffer && op->as<SharedBuffer>().sharing == Sharing::ring);
    bool moves = is_ring || (op->results.size() == 1 && is_known_on_host(function, op->result()));
    if (moves) function.body.ops.push_back(op);
    return moves;
  });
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

Value paired_index(const Op& grid) { return index_by_speed(grid, 1); }

Region make_persistent(Function& function) {
  Op* grid = find_grid(function);
  if (grid != nullptr) choose_pairs_and_groups(function, *grid);
  Region rest{{}, std::exchange(function.body.ops, {}), {}};
  move_declarations_to_front(function, rest);
  if (grid == nullptr) return rest;
  move_declarations_to_front(function, grid->body());

  function.schedule.is_persistent = true;
  auto options = grid->as<Grid>();
  Region outer, body;
  Builder builder(function, function.body);
  builder.where = grid->where;
  Value block = builder.index(Code::block_index), launched = builder.index(Code::block_count),
        total = builder.integer(1);
  for (int axis = 0; axis < std::ssize(options.extents); ++axis) {
    Value extent = options.extents[axis];
    bool is_paired_axis = function.schedule.multicasts && axis == options.order[1];
    total = builder.multiply(
        total, is_paired_axis ? builder.apply(Code::divide, builder.apply(Code::add, extent, 1), 2) : extent);
  }
  // The launch has checked that this product is in range.
  int64_t most = function.signature.wide ? INT64_MAX - max_launch_blocks : max_launch_blocks / max_cluster_blocks;
  total = builder.apply(Code::max, builder.apply(Code::min, total, most), 0);
  // Where some indices have more work than others, dealing every other round backwards evens it out.
  Trend trend = options.extents.empty() ? Trend::even : trend_of(rest, *grid);
  bool turns_round = trend != Trend::even;
  auto place_in = [&](Value round) {
    if (!turns_round) return block;
    Value from_end =
        builder.apply(Code::max, builder.apply(Code::add, builder.apply(Code::subtract, {launched, block}), -1), 0);
    return builder.select(builder.apply(Code::less, builder.apply(Code::bit_and, round, 1), 1), block, from_end);
  };
  Value whole_rounds = builder.apply(Code::divide, {total, launched});
  Value has_more =
      builder.apply(Code::less, {builder.add(builder.multiply(whole_rounds, launched), place_in(whole_rounds)), total});
  Loop rounds{builder.integer(0), builder.add(whole_rounds, builder.cast(has_more, i64))};
  builder.enter(outer);
  builder.enter(body);
  Value round = builder.loop_index(rounds);
  Value number = builder.add(place_in(round), builder.multiply(round, launched));
  if (turns_round) number = smoothly_ordered(builder, options, trend, number, total);
  options.number = number;
  grid->become(options);
  auto after_grid = std::ranges::find(rest.ops, grid) + 1;
  body.ops.insert(body.ops.end(), rest.ops.begin(), after_grid);
  builder.leave();
  builder.append_with_body(rounds, body);
  outer.ops.insert(outer.ops.end(), after_grid, rest.ops.end());
  return outer;
}

}  // namespace tegula::passes
