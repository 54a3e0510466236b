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
  std::set<Value> steered{index};
  walk(function.body, [&](const Op& op) {
    if (std::any_of(op.operands.begin(), op.operands.end(), [&](Value value) { return steered.contains(value); }) && op.regions.empty())
      steered.insert(op.results.begin(), op.results.end());
  });
  bool steers = false;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* fetch : find_all(loop->regions[0], Code::fetch)) steers = steers || steered.contains(fetch->operands[1]);
  }
  return steers;
}

}  // namespace

Region make_persistent(Function& function) {
  Op* grid = find_grid(function);
  if (grid != nullptr && grid->results.size() >= 2) {
    auto steers = [&](int rank) { return steers_a_stream(function, grid->results[grid->attributes[grid_order + rank]]); };
    if (steers(0) && steers(1)) grid->attributes[grid_group] = rows_in_group;
  }
  std::vector<Op*>& ops = function.body.ops;
  auto first_on_device = std::stable_partition(ops.begin(), ops.end(), [&](const Op* op) { return op->results.size() == 1 && is_known_on_host(function, op->result()); });
  Region rest{{}, {first_on_device, ops.end()}, {}};
  ops.erase(first_on_device, ops.end());
  if (grid == nullptr) return rest;

  function.is_persistent = true;
  Region outer, body;
  Builder builder(function, function.body);
  builder.where = grid->where;
  Value block = builder.make(Code::block_index, {i64}, {}), launched = builder.make(Code::block_count, {i64}, {}), total = builder.integer(1);
  for (Value extent : grid->operands) total = builder.multiply(total, extent);
  // The launch has checked that this product is in range.
  int64_t most = function.signature.wide ? INT64_MAX - max_launch_blocks : max_launch_blocks / max_cluster_blocks;
  Value left = builder.apply(Code::max, builder.apply(Code::min, builder.apply(Code::subtract, {total, block}), most), 1);
  Values bounds{builder.integer(0), builder.apply(Code::add, builder.apply(Code::divide, {builder.apply(Code::add, left, -1), launched}), 1)};
  builder.enter(outer);
  builder.enter(body);
  grid->operands.push_back(builder.add(block, builder.multiply(builder.loop_index(bounds[0], bounds[1], 1), launched)));
  body.ops.insert(body.ops.end(), rest.ops.begin(), rest.ops.end());
  builder.leave();
  builder.append_loop(bounds, 1, body);
  return outer;
}

}  // namespace tegula::passes
