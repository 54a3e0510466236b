#include "passes/lower/sink_to_stores.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/parameters.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether `outer` can move past stores: all that it does is compute, and read arguments that are never written.
bool may_sink(const std::set<Value>& inputs, Op& outer) {
  bool is_free = !is_parameter(outer.code);
  walk(outer, [&](const Op& op) {
    bool reads_input = effect_of(op.code) == Effect::reads && inputs.contains(accessed_memory(op));
    is_free = is_free && (reads_input || effect_of(op.code) == Effect::none || op.code == Code::branch);
  });
  return is_free;
}

/// Appends `outer` to `ops`, after those of `waiting` that it needs.
void place_after_operands(const Function& function, Op* outer, std::map<const Op*, Op*>& waiting,
                          std::vector<Op*>& ops) {
  auto need = [&](const Values& values) {
    for (Value value : values) {
      if (auto node = waiting.extract(function[value].definition))
        place_after_operands(function, node.mapped(), waiting, ops);
    }
  };
  walk(*outer, [&](const Op& op) {
    need(op.operands);
    for (const Region& region : op.regions) need(region.yields);
  });
  ops.push_back(outer);
}

}  // namespace

void sink_to_stores(Function& function) {
  if (!function.has_register_cap()) return;
  std::vector<Op*>& ops = function.body.ops;
  auto is_wait = [](const Op* op) { return op->code == Code::mbarrier_wait || op->code == Code::barrier; };
  auto first = std::find_if(ops.rbegin(), ops.rend(), is_wait).base();
  if (first == ops.begin()) return;
  std::set<Value> inputs = find_inputs(function);
  std::vector<Op*> placed(ops.begin(), first);
  std::map<const Op*, Op*> waiting;
  for (Op* op : std::vector(first, ops.end())) {
    if (may_sink(inputs, *op)) {
      waiting[op] = op;
    } else {
      place_after_operands(function, op, waiting, placed);
    }
  }
  ops = placed;
}

}  // namespace tegula::passes
