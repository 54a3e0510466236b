#include <set>

#include "ir/ranges.h"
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
    auto both = function.match<Binary>(mask, Code::bit_and);
    if (both) pending.insert(pending.end(), {both->a, both->b});
    if (!both) terms.insert(mask);
  }
  // Among the terms `base + c < bound` with the same base and bound, the one with the largest c implies the others.
  // Among their negations, the one with the smallest c does. Keep only those.
  std::map<std::tuple<Value, Value, bool>, std::pair<int64_t, Value>> tightest;
  Value all = builder.truth(true);
  for (Value term : terms) {
    auto negation = function.match<Unary>(term, Code::bit_not);
    auto less = function.match<Binary>(negation ? negation->x : term, Code::less);
    Sum index = less && is_signed(function.dtype(less->a)) ? split_offset(function, less->a) : Sum{};
    if (!less || !index.base || (index.offset != 0 && may_wrap(function, *function[less->a].definition))) {
      all = builder.both(all, term);
      continue;
    }
    std::pair candidate(negation ? ~index.offset : index.offset, term);
    auto& best = tightest.try_emplace({index.base, less->b, negation.has_value()}, candidate).first->second;
    best = std::max(best, candidate);
  }
  for (const auto& [key, best] : tightest) all = builder.both(all, best.second);
  return all;
}

}  // namespace tegula::passes
