#include "passes/schedule/loaded.h"

#include <algorithm>
#include "ir/parameters.h"
#include "passes/analysis/access_pattern.h"
#include "support/numbers.h"

#include "ir/movement.h"

namespace tegula::passes {

using namespace ir;

Loaded trace_to_load(const Function& function, Value operand, const std::vector<Contiguity>& contiguity,
                     const std::set<Value>& inputs) {
  const Op* op = function[operand].definition;
  if (op == nullptr) return {};
  if (op->code == Code::permute || op->code == Code::reshape) {
    Loaded loaded = trace_to_load(function, source_of(*op), contiguity, inputs);
    loaded.movements.push_back(op);
    if (op->code == Code::reshape) loaded.window.reset();
    if (loaded.load == nullptr) return {};
    auto last = static_cast<int>(function.shape(operand).size()) - 1;
    bool was_last = loaded.inner + 1 == std::ssize(function.shape(source_of(*op)));
    loaded.inner = op->code == Code::permute
                       ? static_cast<int>(inverse_permutation(op->as<Permute>().axes)[loaded.inner])
                   : was_last ? last
                              : 0;
    if (!loaded.window) return loaded;
    TmaWindow& window = *loaded.window;
    for (Values* list : {&window.origins, &window.sizes, &window.strides}) std::ranges::reverse(*list);
    std::ranges::reverse(window.is_exact);
    window.inner = 1 - window.inner;
    return loaded;
  }
  auto load = function.match<Load>(operand);
  if (!load || !inputs.contains(load->memory)) return {};
  if (!function[load->offsets].recomputable || !function[load->mask].recomputable) return {};
  return {op,
          {},
          load->tma ? std::optional(function.definition<TmaWindow>(load->tma)) : std::nullopt,
          function.shape(operand).empty() ? 0 : AccessPattern::of(function, *op, contiguity).axes_by_stride()[0]};
}

}  // namespace tegula::passes
