#include "passes/schedule/batch_loads.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "passes/analysis/backward_slice.h"
#include "passes/analysis/coalesced.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The loads of tiles from inputs that stand directly in `body`, and whose addresses need no earlier iteration.
std::vector<const Op*> foreseen_loads(const Function& function, const Region& body, const std::set<Value>& inputs) {
  BackwardSlice slice(function, body);
  std::vector<const Op*> loads;
  for (const Op* op : body.ops) {
    if (op->code == Code::load && !function.shape(op->result()).empty() && inputs.contains(accessed_memory(*op)) &&
        std::ranges::all_of(op->operands, [&](Value operand) { return slice.can_rebuild(operand); }))
      loads.push_back(op);
  }
  return loads;
}

/// How many iterations to take at once. 1 leaves the loop alone.
int64_t batch_size(const Function& function, const Op& loop, const std::set<Value>& inputs,
                   const std::vector<Contiguity>& contiguity, const Thresholds& limits) {
  constexpr int64_t most_unrolled_operations = 4096, register_bytes = 4;
  auto bounds = loop.as<Loop>();
  bool is_plain = !stop_condition(loop) && function.dtype(bounds.begin) == i64 && bounds.step < narrow_limit &&
                  function.range(bounds.begin).min >= -wide_limit && function.range(bounds.end).max <= wide_limit &&
                  function.range(bounds.begin).max <= wide_limit && function.range(bounds.end).min >= -wide_limit;
  if (!is_plain || std::ranges::any_of(loop.body().ops, [](const Op* op) { return !op->regions.empty(); })) return 1;
  int threads = grid_options(function).threads;
  int64_t bytes = 0;
  for (const Op* load : foreseen_loads(function, loop.body(), inputs)) {
    AccessPattern pattern = AccessPattern::of(function, *load, contiguity);
    int64_t share = ceil_div(product(pattern.shape), threads > 0 ? threads : warp_size * suitable_warps(pattern, {}));
    bytes += round_up(share * pattern.element_bytes, register_bytes);
  }
  // NVRTC overlaps the vectors of a few iterations by itself, but only if no store stands between them.
  if (bytes == 0 || bytes > (has_effect(loop, Effect::writes) ? 2 * vector_bytes : vector_bytes / 2)) return 1;
  int64_t most = std::min({limits.batched_bytes / bytes, limits.most_batched_iterations,
                           most_unrolled_operations / std::ssize(loop.body().ops)});
  return std::max<int64_t>(most, 1);
}

class Batcher : public Rewriter {
 public:
  Batcher(const Function& function, const std::map<const Op*, int64_t>& sizes)
      : Rewriter(function), sizes_(sizes), inputs_(find_inputs(function)) {}

 private:
  void rewrite(const Op& op) override {
    if (!sizes_.contains(&op)) return Rewriter::rewrite(op);
    auto loop = mapped(op).as<Loop>();
    // Smaller batches take what is left over, which is all of a short loop.
    constexpr int64_t shrinkage = 8;
    for (int64_t size = sizes_.at(&op); size > 1; size /= shrinkage) {
      int64_t stride = loop.step * size;
      Value length = builder.apply(Code::max, builder.apply(Code::subtract, {loop.end, loop.begin}), 0);
      Value seam =
          builder.add(loop.begin, builder.apply(Code::multiply, builder.apply(Code::divide, length, stride), stride));
      loop.initial = build(op, {loop.begin, seam, loop.initial, stride}, size);
      loop.begin = seam;
    }
    map(op.results, build(op, loop, 1));
  }

  Values build(const Op& old, const Loop& loop, int64_t copies) {
    std::vector<const Op*> loads = foreseen_loads(source, old.body(), inputs_);
    Region body;
    builder.enter(body);
    Value index = builder.loop_index(loop);
    for (Value initial : loop.initial) body.yields.push_back(builder.argument(output.type(initial)));
    std::set<Value> early;
    for (int64_t copy = 0; copy < copies; ++copy) {
      map(index_of(old), builder.apply(Code::add, index, copy * loop.step / copies));
      map(carried_arguments(old), body.yields);
      rewrite_ops(old.body());
      body.yields = mapped(old.body().yields);
      for (const Op* load : loads) early.insert(mapped(load->result()));
    }
    builder.leave();
    move_to_front(body, early);
    return builder.append_with_body(loop, body).results;
  }

  static void move_to_front(Region& body, std::set<Value> values) {
    auto is_early = [&](const Op* op) { return op->results.size() == 1 && values.contains(op->result()); };
    for (auto op = body.ops.rbegin(); op != body.ops.rend(); ++op) {
      if (is_early(*op)) values.insert((*op)->operands.begin(), (*op)->operands.end());
    }
    std::ranges::stable_partition(body.ops, is_early);
  }

  const std::map<const Op*, int64_t>& sizes_;
  std::set<Value> inputs_;
};

}  // namespace

void batch_loads(Function& function, const Target& target) {
  // Those kernels run their loads ahead through shared memory instead.
  if (!find_all(function.body, Code::dot).empty() || grid_options(function).stages > 0 ||
      find_all(function.body, Code::loop).empty())
    return;
  std::set<Value> inputs = find_inputs(function);
  std::set<const Op*> per_thread = thread_level_ops(function);
  std::vector<Contiguity> contiguity = analyse_contiguity(function);
  std::map<const Op*, int64_t> sizes;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    int64_t size = per_thread.contains(loop) ? 1 : batch_size(function, *loop, inputs, contiguity, target.thresholds);
    if (size > 1) sizes[loop] = size;
  }
  if (sizes.empty()) return;
  function = Batcher(function, sizes).run();
  function.schedule.batches_loads = true;
}

}  // namespace tegula::passes
