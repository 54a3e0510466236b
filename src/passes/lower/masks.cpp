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
  // For each base and bound: of the terms base + c < bound, the one with the largest c; of their negations, the
  // smallest.
  std::map<std::tuple<Value, Value, bool>, std::pair<int64_t, Value>> tightest;
  Value all = builder.truth(true);
  for (Value term : terms) {
    const Op* negation = function.defined_by(term, Code::bit_not);
    const Op* less = function.defined_by(negation != nullptr ? negation->operands[0] : term, Code::less);
    Sum index = less != nullptr && is_signed(function.dtype(less->operands[0]))
                    ? split_offset(function, less->operands[0])
                    : Sum{};
    if (!index.base || (index.offset != 0 && may_wrap(function, *function[less->operands[0]].definition))) {
      all = builder.both(all, term);
      continue;
    }
    std::pair candidate(negation != nullptr ? ~index.offset : index.offset, term);
    auto& best = tightest.try_emplace({index.base, less->operands[1], negation != nullptr}, candidate).first->second;
    best = std::max(best, candidate);
  }
  for (const auto& [key, best] : tightest) all = builder.both(all, best.second);
  return all;
}

}  // namespace tegula::passes
