#include <set>

#include "ir/facts.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

Value all_true(Builder& builder, const Values& masks) {
  const Function& function = builder.function;
  std::set<Value> terms;
  for (Values pending = masks; !pending.empty();) {
    Value mask = pending.back();
    pending.pop_back();
    const Op* both = function.defined_by(mask, Code::bit_and);
    if (both != nullptr) pending.insert(pending.end(), both->operands.begin(), both->operands.end());
    if (both == nullptr) terms.insert(mask);
  }
  // For each base and bound, the term base + c < bound with the largest c.
  std::map<std::pair<Value, Value>, std::pair<int64_t, Value>> tightest;
  Value all = builder.truth(true);
  for (Value term : terms) {
    const Op* less = function.defined_by(term, Code::less);
    Sum index = less != nullptr && is_signed(function.dtype(less->operands[0]))
                    ? split_offset(function, less->operands[0])
                    : Sum{};
    if (!index.base || (index.offset != 0 && may_wrap(function, *function[less->operands[0]].definition))) {
      all = builder.both(all, term);
      continue;
    }
    auto& best = tightest.try_emplace({index.base, less->operands[1]}, index.offset, term).first->second;
    best = std::max(best, {index.offset, term});
  }
  for (const auto& [key, best] : tightest) all = builder.both(all, best.second);
  return all;
}

}  // namespace tegula::passes
