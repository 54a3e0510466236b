#include "passes/simplify/simplify_loops.h"

#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "ir/uses.h"
#include "ir/views.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether no element of `value` can be absent.
bool is_always_present(const Function& function, Value value) {
  return std::ranges::all_of(with_ingredients(function, {value}), [&](Value each) {
    const Op* op = function[each].definition;
    if (op == nullptr) return function.shape(each).empty() && function.range(each).below;
    if (op->code == Code::load_view) return function.defined_by(op->as<LoadView>().view, Code::element) != nullptr;
    return is_elementwise(op->code) || is_movement(op->code) || is_parameter(op->code) || op->code == Code::constant ||
           op->code == Code::iota || op->code == Code::fill;
  });
}

/// What the whole kernel does with its tensors and tiles.
struct TraceFacts {
  explicit TraceFacts(const Function& function)
      : per_thread(thread_level_ops(function)), written(written_memories(function)) {
    Values in_views;
    walk(function.body, [&](const Op& op) {
      if (has_form<View>(op.code) || op.code == Code::pointers)
        in_views.insert(in_views.end(), op.operands.begin(), op.operands.end());
      for (Value operand : op.code == Code::dot ? op.operands : Values{}) add_dot_operand(function, operand);
    });
    addresses = with_ingredients(function, in_views);
    for (const Op* fill : find_all(function.body, Code::fill)) {
      if (addresses.contains(fill->result())) addresses.insert(fill->as<Fill>().tile);
    }
  }

  void add_dot_operand(const Function& function, Value tile) {
    dot_operands.insert(tile);
    const Op* op = function[tile].definition;
    if (op != nullptr && (is_movement(op->code) || op->code == Code::fill))
      add_dot_operand(function, op->operands.front());
  }

  std::set<const Op*> per_thread;
  std::set<Value> written, addresses, dot_operands;
};

class LoopSimplifier {
 public:
  /// `builder` stands just before the loop.
  LoopSimplifier(Builder& builder, Op& loop, const TraceFacts& facts)
      : builder_(builder), function_(builder.function), loop_(loop), body_(loop.body()), facts_(facts) {}

  void run(bool replaces_inductions) {
    find_variants();
    for (const Carried& variable : replaces_inductions ? carried_by(loop_) : std::vector<Carried>{})
      replace_if_induction(variable);
    merge_equal_loads();
    for (Op* op : std::vector(body_.ops)) {
      if (reads_input(*op) && is_invariant(op->result()) && is_worth_hoisting(*op)) hoist(op->result());
    }
  }

 private:
  bool reads_input(const Op& op) const {
    if (op.code != Code::load_view) return false;
    Value memory = memory_of_view(function_, op.as<LoadView>().view);
    return function_.type(memory).space == Space::global && !facts_.written.contains(memory);
  }

  /// A load through pointers has no bounds, so it must not run for a loop that has no iterations.
  bool can_run_early(const Op& op) const {
    return effect_of(op.code) == Effect::none ||
           (reads_input(op) && function_.defined_by(op.as<LoadView>().view, Code::pointers) == nullptr);
  }

  bool is_invariant(Value value) const { return !variants_.contains(value); }

  void find_variants() {
    variants_.insert(body_.arguments.begin(), body_.arguments.end());
    for (const Op* op : body_.ops) {
      if (!can_run_early(*op) || !std::ranges::all_of(op->operands, [&](Value each) { return is_invariant(each); }))
        variants_.insert(op->results.begin(), op->results.end());
    }
  }

  bool is_worth_hoisting(const Op& load) const {
    Value tile = load.result();
    return function_.shape(tile).empty() || facts_.addresses.contains(tile) || facts_.dot_operands.contains(tile);
  }

  /// Moves an invariant out of the loop, after all that it needs.
  void hoist(Value value) {
    auto place = std::ranges::find(body_.ops, function_[value].definition);
    if (place == body_.ops.end()) return;
    Op& op = **place;
    body_.ops.erase(place);
    for (Value operand : op.operands) hoist(operand);
    if (op.code == Code::load_view) bound_if_element(op);
    builder_.keep(op);
  }

  /// An element's index is in bounds only if the loop runs, so outside the loop it gets a mask, as a gather has.
  void bound_if_element(Op& load) {
    Value view = load.as<LoadView>().view;
    std::optional<View> element = function_.match<View>(view, Code::element);
    if (!element) return;
    builder_.where = load.where;
    Type type = function_.type(load.result());
    Value loaded = builder_.define(LoadView{builder_.define({Code::gather, *element}, function_.type(view))}, type);
    load.become(Fill{loaded, builder_.constant(type.dtype, {})});
  }

  void merge_equal_loads() {
    std::map<Value, Value> loaded;
    for (Op* op : body_.ops) {
      if (!reads_input(*op)) continue;
      auto [first, is_new] = loaded.try_emplace(op->as<LoadView>().view, op->result());
      if (!is_new) op->become(Convert{first->second});
    }
  }

  /// One thing that each iteration adds to a variable, or subtracts from it.
  struct Step {
    Code code;
    Value amount;
  };

  /// Empty unless `value` is `argument` plus or minus invariants.
  std::optional<std::vector<Step>> steps_from(Value argument, Value value) const {
    if (value == argument) return std::vector<Step>{};
    const Op* op = function_[value].definition;
    if (op == nullptr || (op->code != Code::add && op->code != Code::subtract)) return std::nullopt;
    auto [rest, amount] = op->as<Binary>();
    if (op->code == Code::add && is_invariant(rest)) std::swap(rest, amount);
    // An absent step would make the variable absent only from the second iteration on.
    if (!is_invariant(amount) || !is_always_present(function_, amount)) return std::nullopt;
    std::optional<std::vector<Step>> steps = steps_from(argument, rest);
    if (steps) steps->push_back({op->code, amount});
    return steps;
  }

  /// The operations are not simplified: until edges are resolved, folding could lose a tile's absent elements.
  Value plain(Code code, Value a, Value b) {
    return builder_.define({code, Binary{a, b}}, elementwise_type(function_, code, {a, b}));
  }

  /// The loop still carries the variable, for its result. That costs nothing if the result is unused.
  void replace_if_induction(const Carried& variable) {
    Type type = function_.type(variable.argument);
    if (!is_integer(type.dtype) || !facts_.addresses.contains(variable.argument)) return;
    std::optional<std::vector<Step>> steps = steps_from(variable.argument, variable.next);
    if (!steps || steps->empty()) return;
    for (const Step& step : *steps) hoist(step.amount);

    auto loop = loop_.as<Loop>();
    DType index_type = function_.dtype(loop.begin);
    builder_.where = loop_.where;
    std::vector<Op*> rest = std::exchange(body_.ops, {});
    builder_.enter(body_);
    Value distance =
        plain(Code::max, plain(Code::subtract, index_of(loop_), loop.begin), builder_.constant(index_type, {}));
    Value iteration = plain(Code::divide, distance, builder_.constant(index_type, {loop.step}));
    iteration = builder_.define({Code::cast, Cast{iteration}}, {type.dtype});
    Value value = variable.initial;
    for (const Step& step : *steps) value = plain(step.code, value, plain(Code::multiply, iteration, step.amount));
    builder_.redefine(variable.argument, Convert{value});
    builder_.leave();
    for (const Op* op : body_.ops) variants_.insert(op->result());
    std::ranges::replace(body_.arguments, variable.argument, function_.new_value(type));
    body_.ops.insert(body_.ops.end(), rest.begin(), rest.end());
  }

  Builder& builder_;
  Function& function_;
  Op& loop_;
  Region& body_;
  const TraceFacts& facts_;
  /// The values that may differ between iterations.
  std::set<Value> variants_;
};

void simplify(Function& function, bool has_while_loops) {
  const TraceFacts facts(function);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::loop && !facts.per_thread.contains(&op))
      LoopSimplifier(builder, op, facts).run(has_while_loops || !stop_condition(op));
    builder.keep(op);
  });
}

}  // namespace

void simplify_loops(Function& function) { simplify(function, false); }

void simplify_while_loops_too(Function& function) { simplify(function, true); }

}  // namespace tegula::passes
