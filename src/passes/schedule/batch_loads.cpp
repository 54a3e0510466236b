#include "passes/schedule/batch_loads.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/bounds.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "passes/analysis/backward_slice.h"
#include "passes/analysis/coalesced.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The loads from inputs that stand directly in `body`, and whose addresses need no earlier iteration.
std::vector<const Op*> foreseen_loads(const Function& function, const Region& body, const std::set<Value>& inputs) {
  BackwardSlice slice(function, body);
  std::vector<const Op*> loads;
  for (const Op* op : body.ops) {
    if (op->code == Code::load && inputs.contains(accessed_memory(*op)) &&
        std::ranges::all_of(op->operands, [&](Value operand) { return slice.can_rebuild(operand); }))
      loads.push_back(op);
  }
  return loads;
}

bool can_be_batched(const Function& function, const Op& loop) {
  auto bounds = loop.as<Loop>();
  bool is_plain = !stop_condition(loop) && function.dtype(bounds.begin) == i64 && bounds.step < narrow_limit &&
                  function.range(bounds.begin).min >= -wide_limit && function.range(bounds.end).max <= wide_limit &&
                  function.range(bounds.begin).max <= wide_limit && function.range(bounds.end).min >= -wide_limit;
  return is_plain && std::ranges::all_of(loop.body().ops, [](const Op* op) { return op->regions.empty(); });
}

/// A loop with many times more arithmetic than loads hides their latency by itself.
bool is_thin(const Function& function, const Op& loop) {
  constexpr int64_t most_elements_per_load = 32;
  int64_t loaded = 0, largest = 0;
  for (const Op* op : loop.body().ops) {
    if (op->results.size() != 1) continue;
    if (op->code == Code::load) loaded += product(function.shape(op->result()));
    largest = std::max(largest, product(function.shape(op->result())));
  }
  return largest <= most_elements_per_load * loaded;
}

/// How many iterations to take at once. 1 or less leaves the loop alone.
int64_t batch_size(const Function& function, const Op& loop, const std::set<Value>& inputs,
                   const std::vector<Contiguity>& contiguity, const Thresholds& limits) {
  constexpr int64_t most_unrolled_operations = 4096, register_bytes = 4, scalars_in_batch = 28;
  bool stores = has_effect(loop, Effect::writes);
  // Batches would cost a short loop its occupancy. A ragged loop that stores is more likely a long recurrence.
  if (!can_be_batched(function, loop) || (is_ragged(function, loop) && !stores)) return 1;
  std::vector<const Op*> loads = foreseen_loads(function, loop.body(), inputs);
  auto scalars = static_cast<int64_t>(
      std::erase_if(loads, [&](const Op* load) { return function.shape(load->result()).empty(); }));
  if (scalars == 0 && loads.empty()) return 1;
  int64_t affordable = most_unrolled_operations / std::ssize(loop.body().ops);
  // A loop that loads only scalars waits for them, however much arithmetic it has. They mostly come from a cache.
  if (loads.empty()) return std::min(std::min<int64_t>(scalars_in_batch / scalars, 8), affordable);

  int given_threads = grid_options(function).threads;
  int64_t bytes = 0, room = limits.batched_bytes, most_elements = 1;
  for (const Op* load : loads) {
    AccessPattern pattern = AccessPattern::of(function, *load, contiguity);
    int threads = given_threads > 0 ? given_threads : warp_size * suitable_warps(pattern, {});
    int64_t elements = ceil_div(product(pattern.shape), threads);
    bytes += round_up(elements * pattern.element_bytes, register_bytes);
    most_elements = std::max(most_elements, elements);
    // The larger the block, the fewer registers each thread has.
    room = std::min(room, limits.batched_block_bytes / threads);
  }
  // NVRTC overlaps the vectors of a few iterations by itself, but only if no store stands between them.
  if (!is_thin(function, loop) || bytes > (stores ? 2 * vector_bytes : vector_bytes / 2)) return 1;
  return std::min({room / bytes, limits.most_batched_iterations, affordable / most_elements});
}

/// How one loop is batched. Its masks are dropped where they can be: with a predicate for each load, ptxas runs out of
/// predicate registers, and waits for each load in order to free one.
struct Batching {
  int64_t size = 1;
  /// The terms of its loads' masks that change with the iteration.
  std::set<Value> moving_edges;
  /// A scalar in its body: whether those terms all hold for `size` iterations from this one.
  Value is_uncut;
};

void find_moving_edges(Builder& builder, Op& loop, const std::set<Value>& inputs, Batching& batching) {
  Function& function = builder.function;
  Values terms;
  for (const Op* load : foreseen_loads(function, loop.body(), inputs)) terms.push_back(load->as<Load>().mask);
  builder.where = loop.where;
  builder.enter(loop.body());
  TileBounds bounds(builder);
  bounds.let_vary(index_of(loop), builder.apply(Code::add, index_of(loop), (batching.size - 1) * loop.as<Loop>().step));
  batching.is_uncut = builder.truth(true);
  while (!terms.empty()) {
    Value term = terms.back();
    terms.pop_back();
    if (!bounds.varies(term)) continue;
    const Op& op = *function[term].definition;
    if (op.code == Code::bit_and || is_movement(op.code)) {
      terms.insert(terms.end(), op.operands.begin(), op.operands.end());
    } else if (Value holds = bounds.is_everywhere(term, true); function.constant(holds) != Number{}) {
      batching.moving_edges.insert(term);
      batching.is_uncut = builder.both(batching.is_uncut, holds);
    } else {
      function.remark(op.where, "each load of a batch keeps this mask: no test on scalars tells the iterations that ",
                      "lie wholly inside it from the others");
    }
  }
  builder.leave();
}

/// The operations of `body` that `values` follow from.
std::set<const Op*> ops_behind(const Region& body, std::set<Value> values) {
  std::set<const Op*> ops;
  for (size_t i = body.ops.size(); i-- > 0;) {
    const Op* op = body.ops[i];
    if (op->results.size() != 1 || !values.contains(op->result())) continue;
    ops.insert(op);
    values.insert(op->operands.begin(), op->operands.end());
  }
  return ops;
}

class Batcher : public Rewriter {
 public:
  Batcher(const Function& function, const std::map<const Op*, Batching>& batchings)
      : Rewriter(function), batchings_(batchings), inputs_(find_inputs(function)) {}

 private:
  /// How many times smaller the next batches are.
  static constexpr int64_t shrinkage = 8;

  void rewrite(const Op& op) override {
    if (op.results.size() == 1 && assumed_.contains(op.result()))
      return map(op.result(), builder.broadcast(builder.truth(true), source.shape(op.result())));
    if (!batchings_.contains(&op)) return Rewriter::rewrite(op);
    map(op.results, build_tiers(op, mapped(op).as<Loop>(), batchings_.at(&op).size));
  }

  /// Whole batches of `size`, and then smaller ones for what is left over, which is all of a short loop.
  Values build_tiers(const Op& old, Loop loop, int64_t size) {
    if (size <= 1) return build_loop(old, loop, 1);
    int64_t stride = loop.step * size;
    Value length = builder.apply(Code::max, builder.apply(Code::subtract, {loop.end, loop.begin}), 0);
    Value seam =
        builder.add(loop.begin, builder.apply(Code::multiply, builder.apply(Code::divide, length, stride), stride));
    loop.initial = build_loop(old, {loop.begin, seam, loop.initial, stride}, size);
    loop.begin = seam;
    return build_tiers(old, loop, size / shrinkage);
  }

  Values build_loop(const Op& old, const Loop& loop, int64_t size) {
    Region body;
    builder.enter(body);
    Value index = builder.loop_index(loop);
    Values carried;
    for (Value initial : loop.initial) carried.push_back(builder.argument(output.type(initial)));
    const Batching& batching = batchings_.at(&old);
    bool drops_masks = size == batching.size && !batching.moving_edges.empty();
    body.yields = drops_masks ? build_uncut_or_edge(old, index, carried) : build_batch(old, index, carried, size);
    builder.leave();
    return builder.append_with_body(loop, body).results;
  }

  /// One whole batch without the moving edges, if none of them cuts it. Otherwise smaller batches, which keep them.
  Values build_uncut_or_edge(const Op& old, Value index, const Values& carried) {
    const Batching& batching = batchings_.at(&old);
    map(index_of(old), index);
    std::set<const Op*> test = ops_behind(old.body(), {batching.is_uncut});
    for (const Op* op : old.body().ops) {
      if (test.contains(op)) rewrite(*op);
    }
    return builder.branch(mapped(batching.is_uncut), [&](bool is_uncut) {
      if (is_uncut) {
        assumed_ = batching.moving_edges;
        Values results = build_batch(old, index, carried, batching.size);
        assumed_.clear();
        return results;
      }
      int64_t step = old.as<Loop>().step;
      Value end = builder.apply(Code::add, index, batching.size * step);
      return build_tiers(old, {index, end, carried, step}, batching.size / shrinkage);
    });
  }

  Values build_batch(const Op& old, Value index, Values carried, int64_t size) {
    std::vector<const Op*> loads = foreseen_loads(source, old.body(), inputs_);
    std::set<Value> loaded;
    for (int64_t copy = 0; copy < size; ++copy) {
      map(index_of(old), builder.apply(Code::add, index, copy * old.as<Loop>().step));
      map(carried_arguments(old), carried);
      rewrite_ops(old.body());
      carried = mapped(old.body().yields);
      for (const Op* load : loads) loaded.insert(mapped(load->result()));
    }
    std::set<const Op*> early = ops_behind(builder.region(), loaded);
    std::vector<Op*>& ops = builder.region().ops;
    std::stable_partition(ops.begin(), ops.end(), [&](const Op* op) { return early.contains(op); });
    return carried;
  }

  const std::map<const Op*, Batching>& batchings_;
  std::set<Value> inputs_;
  /// The masks that are taken to be true in what is being built.
  std::set<Value> assumed_;
};

}  // namespace

void batch_loads(Function& function, const Target& target) {
  // Those kernels run their loads ahead through shared memory instead.
  if (pipelines_loads(function) || has_own_rings(function) || find_all(function.body, Code::loop).empty()) return;
  std::set<Value> inputs = find_inputs(function);
  std::set<const Op*> per_thread = thread_level_ops(function);
  std::vector<Contiguity> contiguity = analyse_contiguity(function);
  std::map<const Op*, Batching> batchings;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    int64_t size = per_thread.contains(loop) ? 1 : batch_size(function, *loop, inputs, contiguity, target.thresholds);
    if (size > 1) batchings[loop].size = size;
  }
  if (batchings.empty()) return;
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (batchings.contains(&op)) find_moving_edges(builder, op, inputs, batchings[&op]);
    builder.keep(op);
  });
  function = Batcher(function, batchings).run();
  function.schedule.batches_loads = true;
}

}  // namespace tegula::passes
