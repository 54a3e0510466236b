#include "passes/analysis/lookahead.h"

#include <algorithm>

#include "ir/control.h"

namespace tegula::passes {

using namespace ir;

Lookahead::Lookahead(const Function& function)
    : function_(function), owners_(find_owners(function)), of_function_(function, function.body) {}

const Op* Lookahead::owner_of(const Op& op) const { return owners_.contains(&op) ? owners_.at(&op) : nullptr; }

const Op* Lookahead::loop_around(const Op& op) const {
  const Op* owner = owner_of(op);
  return owner == nullptr || owner->code == Code::loop ? owner : loop_around(*owner);
}

bool Lookahead::is_foreseen(const BackwardSlice& slice, const Op& op, Values needed, const Op* outermost) const {
  for (const Op* owner = owner_of(op); owner != outermost; owner = owner_of(*owner)) {
    if (owner->code == Code::branch) needed.push_back(owner->as<Branch>().condition);
    if (owner->code != Code::loop) continue;
    if (stop_condition(*owner)) return false;
    needed.insert(needed.end(), {owner->as<Loop>().begin, owner->as<Loop>().end});
  }
  return std::ranges::all_of(needed, [&](Value value) { return slice.can_rebuild(value); });
}

std::optional<Filler> Lookahead::filler_of(const Op& load) {
  if (function_.schedule.producer_warps > 0 && producers_foresee(load, load.operands)) return Filler::producers;
  const Op* loop = loop_around(load);
  if (loop == nullptr || stop_condition(*loop)) return std::nullopt;
  const BackwardSlice& slice = of_loops_.try_emplace(loop, function_, loop->body()).first->second;
  return is_foreseen(slice, load, load.operands, loop) ? std::optional(Filler::prefetch) : std::nullopt;
}

}  // namespace tegula::passes
