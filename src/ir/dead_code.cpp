#include "ir/dead_code.h"

#include <algorithm>

#include "ir/control.h"

namespace tegula::ir {
namespace {

class Liveness {
 public:
  explicit Liveness(const Function& function) : live_(function.value_count()) {
    // A loop variable can be kept alive by one that is found later, so repeat until nothing is added.
    while (grew_) {
      grew_ = false;
      mark_region(function.body);
    }
  }

  void sweep(Region& region) const {
    std::erase_if(region.ops, [&](const Op* op) { return !is_needed(*op); });
    for (Op* op : region.ops) {
      for (Region& inner : op->regions) sweep(inner);
      for (size_t i = op->regions.empty() ? 0 : op->results.size(); i-- > 0;) {
        if (!live_[op->results[i].id]) drop_result(*op, static_cast<int>(i));
      }
    }
  }

 private:
  static void drop_result(Op& op, int index) {
    op.results.erase(op.results.begin() + index);
    for (Region& region : op.regions) region.yields.erase(region.yields.begin() + index);
    if (op.code != Code::loop) return;
    op.edit<Loop>([&](Loop& loop) { loop.initial.erase(loop.initial.begin() + index); });
    op.body().arguments.erase(op.body().arguments.begin() + 1 + index);
  }

  bool is_needed(const Op& op) const {
    return std::any_of(op.results.begin(), op.results.end(), [&](Value value) { return live_[value.id]; }) ||
           op.code == Code::last_iteration || is_needed_for_itself(op);
  }

  /// A `last_iteration` matters only to its own loop, so it does not keep that loop alive.
  static bool is_needed_for_itself(const Op& op) {
    Effect effect = effect_of(op.code);
    if (effect == Effect::writes || (effect == Effect::pinned && op.code != Code::last_iteration)) return true;
    return std::ranges::any_of(op.regions, [](const Region& region) {
      return std::ranges::any_of(region.ops, [](const Op* inner) { return is_needed_for_itself(*inner); });
    });
  }

  void mark(Value value) {
    grew_ = grew_ || !live_[value.id];
    live_[value.id] = true;
  }

  void mark_region(const Region& region) {
    for (size_t i = region.ops.size(); i-- > 0;) {
      if (is_needed(*region.ops[i])) mark_op(*region.ops[i]);
    }
  }

  void mark_op(const Op& op) {
    if (op.code != Code::loop) {
      for (Value operand : op.operands) mark(operand);
    } else {
      mark(op.as<Loop>().begin);
      mark(op.as<Loop>().end);
      for (const Carried& variable : carried_by(op)) {
        if (!live_[variable.result.id] && !live_[variable.argument.id]) continue;
        mark(variable.result);
        mark(variable.initial);
      }
    }
    for (const Region& region : op.regions) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        if (live_[op.results[i].id]) mark(region.yields[i]);
      }
      mark_region(region);
    }
  }

  std::vector<bool> live_;
  bool grew_ = true;
};

}  // namespace

void remove_dead_code(Function& function) { Liveness(function).sweep(function.body); }

}  // namespace tegula::ir
