#include "passes/layouts/rematerialise.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/formula.h"
#include "passes/analysis/registers.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int max_recomputed_steps = 4;

/// The reductions cut the kernel into spans, which are numbered from 0.
class Rematerialiser {
 public:
  Rematerialiser(Function& function, bool repeats_exp) : function_(function), repeats_exp_(repeats_exp) {}

  /// Returns the most words that a thread holds across any reduction, or loads before the first.
  int64_t run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      bool is_own = op.code == Code::reduce && op.as<Reduce>().is_own();
      if (builder.runs_once()) is_own ? visit_own_reduction(builder, op) : visit(builder, op);
      builder.keep(op);
    });
    int64_t most = held_after_.empty() ? 0 : first_loads_;
    for (const auto& [span, values] : held_after_) {
      int64_t words = 0;
      for (Value value : values) words += words_of(value);
      most = std::max(most, words);
    }
    return most;
  }

 private:
  int64_t words_of(Value tile) const {
    return function_.distribution(tile).registers() * size_of(function_.dtype(tile)) / 4;
  }

  /// Whether it takes few registers or none.
  bool is_small(Value value) const {
    return function_[value].recomputable || function_.defined_by(value, Code::broadcast) != nullptr;
  }

  /// The operand through which `value` comes from 16-bit elements in a few cheap steps, or null.
  Value path_to_halves(Value value, int steps) const {
    const Op* op = function_[value].definition;
    if (op == nullptr || steps == 0 || function_[value].recomputable) return {};
    if (op->code == Code::cast) return is_half(function_.dtype(op->as<Cast>().x)) ? op->as<Cast>().x : Value{};
    if (op->code == Code::fast_exp2 && repeats_exp_)
      return path_to_halves(op->as<Unary>().x, steps - 1) ? op->as<Unary>().x : Value{};
    if (op->code != Code::add && op->code != Code::subtract && op->code != Code::multiply) return {};
    auto [large, small] = op->as<Binary>();
    if (is_small(large)) std::swap(large, small);
    return is_small(small) && path_to_halves(large, steps - 1) ? large : Value{};
  }

  Value add_like(Builder& builder, OpData data, Value model) {
    Value value = builder.define(std::move(data), function_.dtype(model), function_.distribution(model));
    made_in_[value] = span_;
    return value;
  }

  Value recomputed(Builder& builder, Value value) {
    if (auto found = fresh_.find(value); found != fresh_.end()) return found->second;
    Value source = path_to_halves(value, max_recomputed_steps);
    if (!source) {
      // The chain ends at the 16-bit elements, which stay live. They pass through `opaque`, or ptxas would merge the
      // recomputation with the original and keep the f32 tile after all.
      hold(value);
      return fresh_[value] = add_like(builder, Opaque{value, span_}, value);
    }
    OpData again = *function_[value].definition;
    std::replace(again.operands.begin(), again.operands.end(), source, recomputed(builder, source));
    return fresh_[value] = add_like(builder, again, value);
  }

  void hold(Value value) {
    for (int span = made_in_[value]; span < span_; ++span) held_after_[span].insert(value);
  }

  /// The reductions that give the tiles of one result are done together, so they must keep the same operands.
  void visit_own_reduction(Builder& builder, Op& op) {
    OpData first = giving_the_first(op);
    auto earlier = std::ranges::find(own_reductions_, first, &std::pair<OpData, const Op*>::first);
    if (earlier == own_reductions_.end()) {
      own_reductions_.emplace_back(first, &op);
      return visit(builder, op);
    }
    op.operands = earlier->second->operands;
    made_in_[op.result()] = span_;
  }

  void visit(Builder& builder, Op& op) {
    for (Value& operand : op.operands) {
      if (!function_[operand].distribution || is_small(operand) || made_in_[operand] == span_) continue;
      if (path_to_halves(operand, max_recomputed_steps)) {
        operand = recomputed(builder, operand);
      } else {
        hold(operand);
      }
    }
    if (op.code == Code::load && span_ == 0) first_loads_ += words_of(op.result());
    if (op.code == Code::reduce) {
      ++span_;
      fresh_.clear();
    }
    for (Value result : op.results) made_in_[result] = span_;
  }

  Function& function_;
  bool repeats_exp_;
  int span_ = 0;
  /// The words that are loaded before the first reduction, and so are all in flight at once.
  int64_t first_loads_ = 0;
  std::map<Value, int> made_in_;
  /// What has been recomputed in this span.
  std::map<Value, Value> fresh_;
  /// For each span: the tiles that are alive at the reduction that ends it.
  std::map<int, std::set<Value>> held_after_;
  /// The first of each such group, as it was written.
  std::vector<std::pair<OpData, const Op*>> own_reductions_;
};

}  // namespace

void rematerialise(Function& function, const Target& target) {
  RegisterPressure pressure = register_pressure(function, target);
  if (const Op* uncounted = pressure.uncounted; uncounted != nullptr && pressure.wants_cap)
    function.remark(uncounted->where, "registers are not capped for more resident blocks, because of this ",
                    uncounted->code);
  if (!pressure.is_high) return;
  function.schedule.resident_blocks = 1;
  int64_t held = Rematerialiser(function, false).run();
  if (held == 0 || pressure.uncounted != nullptr) return;
  const Thresholds& limits = target.thresholds;
  // ptxas issues a few of the late loads ahead, and would spill to make room for them.
  bool loads_late =
      held + limits.late_load_registers >= limits.least_register_cap && 2 * pressure.late_words > 3 * held;
  int64_t working = limits.working_registers + (loads_late ? limits.late_load_registers : 0);
  auto blocks_holding = [&](int64_t words, int64_t least_cap) {
    int64_t registers = std::max(words + working, least_cap);
    return static_cast<int>(std::max<int64_t>(target.block_registers / function.threads() / registers, 1));
  };
  function.schedule.resident_blocks = blocks_holding(held, limits.least_register_cap);
  if (function.schedule.resident_blocks >= limits.overlapping_blocks) return;
  if (int64_t fewer = Rematerialiser(function, true).run(); fewer < held)
    function.schedule.resident_blocks = blocks_holding(fewer, limits.tight_register_cap);
}

}  // namespace tegula::passes
