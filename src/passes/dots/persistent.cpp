#include <algorithm>

#include "ir/parameters.h"
#include "passes/dots/rings.h"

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

/// Both blocks must fetch in step. Where the extent is odd both take its last index, so that must be harmless.
bool can_pair(const Function& function, Value index) {
  std::set<Value> steered = varying_with(function.body, index);
  bool can = true;
  walk(function.body, [&](const Op& op) {
    bool is_steered =
        !op.regions.empty() &&
        std::any_of(op.operands.begin(), op.operands.begin() + (op.code == Code::loop ? 2 : std::ssize(op.operands)),
                    [&](Value value) { return steered.contains(value); });
    can = can && !is_steered && op.code != Code::atomic && op.code != Code::print && op.code != Code::assembly;
    if (op.code == Code::load && function.type(op.operands[0]).space == Space::global)
      can = can && is_input(function, op.operands[0]);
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
  Value left =
      builder.apply(Code::max, builder.apply(Code::min, builder.apply(Code::subtract, {total, block}), most), 1);
  Values bounds{
      builder.integer(0),
      builder.apply(Code::add, builder.apply(Code::divide, {builder.apply(Code::add, left, -1), launched}), 1)};
  builder.enter(outer);
  builder.enter(body);
  grid->operands.push_back(builder.add(block, builder.multiply(builder.loop_index(bounds[0], bounds[1], 1), launched)));
  body.ops.insert(body.ops.end(), rest.ops.begin(), rest.ops.end());
  builder.leave();
  builder.append_loop(bounds, 1, body);
  return outer;
}

}  // namespace tegula::passes
