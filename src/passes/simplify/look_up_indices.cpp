#include "passes/simplify/look_up_indices.h"

#include "ir/access.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "ir/uses.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Adds the loads that the addresses of `access` come from. Returns false if they come from anything else too, or if a
/// load has more than `most_elements`.
bool find_index_loads(const Function& function, const Op& access, int64_t most_elements, const std::set<Value>& inputs,
                      std::set<const Op*>& loads) {
  for (Value value : with_ingredients(function, {Access(access).offsets, Access(access).mask})) {
    const Op* op = function[value].definition;
    if (function[value].recomputable) continue;
    if (op == nullptr || op->code == Code::convert) return false;
    if (is_elementwise(op->code) || is_movement(op->code)) continue;
    if (op->code != Code::load || !inputs.contains(accessed_memory(*op)) ||
        product(function.shape(value)) > most_elements)
      return false;
    if (loads.insert(op).second && !find_index_loads(function, *op, most_elements, inputs, loads)) return false;
  }
  return true;
}

class LookupMaker : public Rewriter {
 public:
  LookupMaker(const Function& function, const std::set<const Op*>& loads) : Rewriter(function), loads_(loads) {}

 private:
  void rewrite(const Op& op) override {
    if (!loads_.contains(&op)) return Rewriter::rewrite(op);
    auto load = mapped(op).as<Load>();
    map(op.result(), builder.make(Lookup{load.memory, load.offsets, load.mask}, source.type(op.result())));
  }

  const std::set<const Op*>& loads_;
};

}  // namespace

void look_up_indices(Function& function, const Target& target) {
  if (!pipelines_loads(function)) return;
  std::set<Value> inputs = find_inputs(function);
  std::set<const Op*> per_thread = thread_level_ops(function), chosen;
  walk(function.body, [&](const Op& op) {
    if (!is_access(op.code) || per_thread.contains(&op)) return;
    // Every thread that needs an index reads it, which pays only if the indices are few.
    int64_t most_elements = product(function.shape(Access(op).data)) / target.thresholds.elements_per_lookup;
    std::set<const Op*> loads;
    if (find_index_loads(function, op, most_elements, inputs, loads)) chosen.merge(loads);
  });
  if (!chosen.empty()) function = LookupMaker(function, chosen).run();
}

}  // namespace tegula::passes
