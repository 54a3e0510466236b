#include "passes/simplify/approximate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ir/control.h"
#include "ir/formula.h"
#include "ir/rewriter.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether a small relative error in an operand stays small in the result, and decides nothing.
bool is_smooth(const Function& function, const Op& op) {
  if (op.code == Code::scan) return Formula::of(function, op.as<Scan>()).only_operation().has_value();
  if (op.code == Code::reduce || op.code == Code::dot || is_movement(op.code)) return true;
  return is_elementwise(op.code) && function.dtype(op.result()) == f32 && !is_discontinuous(op.code);
}

/// For each value that a loop or a branch passes on or that `is_smooth`, the values that it is made from.
std::vector<Values> find_sources(const Function& function) {
  std::vector<Values> sources(function.value_count());
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::loop) {
      for (const Carried& variable : carried_by(op)) {
        sources[variable.result.id] = sources[variable.argument.id] = {variable.initial, variable.next};
      }
    } else if (op.code == Code::branch) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        sources[op.results[i].id] = {op.arm(true).yields[i], op.arm(false).yields[i]};
      }
    } else if (is_smooth(function, op)) {
      bool has_tree = op.code == Code::reduce && op.as<Reduce>().is_own();
      sources[op.result().id] = has_tree ? Values{op.as<Reduce>().tree} : op.operands;
    }
  });
  return sources;
}

/// Whether it is made of powers by sums and products, as a softmax's total is, so that no terms can cancel.
bool is_sum_of_powers(const Function& function, const std::vector<Values>& sources, Value value) {
  constexpr std::array keep_the_sign{Code::add, Code::multiply, Code::select, Code::reduce, Code::loop, Code::branch};
  std::set<Value> seen;
  for (Values pending{value}; !pending.empty();) {
    Value next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second || function.dtype(next) == boolean) continue;
    if (std::optional<Number> number = function.constant(next); number && number->real() >= 0) continue;
    const Op* op = function[next].definition;
    if (op != nullptr && (op->code == Code::exp || op->code == Code::exp2)) continue;
    bool keeps_sign = op == nullptr || is_movement(op->code) || std::ranges::count(keep_the_sign, op->code) > 0;
    if (!keeps_sign || sources[next.id].empty()) return false;
    pending.insert(pending.end(), sources[next.id].begin(), sources[next.id].end());
  }
  return true;
}

/// A relative error cannot change such a comparison, with which authors guard against a row that has no weights.
bool compares_powers_with_zero(const Function& function, const std::vector<Values>& sources, const Op& op) {
  if (!is_comparison(op.code)) return false;
  auto [a, b] = op.as<Binary>();
  if (function.constant(a)) std::swap(a, b);
  return function.dtype(a) == f32 && function.constant(b) == Number{} && is_sum_of_powers(function, sources, a);
}

/// For each value, an operation that depends on its full precision, such as a store of f32. Null if the value only ever
/// ends up rounded to 16 bits.
std::vector<const Op*> find_exact_users(const Function& function) {
  std::vector<Values> sources = find_sources(function);
  std::vector<std::pair<Value, const Op*>> pending;
  walk(function.body, [&](const Op& op) {
    bool passes_on = op.code == Code::loop || op.code == Code::branch || is_smooth(function, op);
    bool rounds = op.code == Code::cast && is_half(function.dtype(op.result()));
    if (passes_on || rounds || compares_powers_with_zero(function, sources, op)) return;
    for (Value operand : op.operands) pending.emplace_back(operand, &op);
  });
  std::vector<const Op*> users(function.value_count());
  while (!pending.empty()) {
    auto [value, user] = pending.back();
    pending.pop_back();
    if (users[value.id] != nullptr) continue;
    users[value.id] = user;
    for (Value source : sources[value.id]) pending.emplace_back(source, user);
  }
  return users;
}

bool has_fast_form(Code code, DType dtype) {
  return dtype == f32 && (code == Code::exp || code == Code::exp2 || code == Code::divide);
}

class Approximator : public Rewriter {
 public:
  explicit Approximator(const Function& function) : Rewriter(function), exact_users_(find_exact_users(function)) {
    for (const Op* cast : find_all(function.body, Code::cast))
      rounds_to_half_ = rounds_to_half_ || is_half(function.dtype(cast->result()));
    for (const Op* op : find_all(function.body, Code::reduce)) {
      if (op->as<Reduce>().is_own() && has_exact_step(op->as<Reduce>()))
        exact_reductions_.insert(op->as<Reduce>().tiles);
    }
  }

 private:
  /// Whether the tree of the author's own reduction has a step that could be fast, but must stay exact.
  bool has_exact_step(const Reduce& reduce) const {
    std::set<Value> seen(reduce.tiles.begin(), reduce.tiles.end());
    seen.insert(reduce.captured.begin(), reduce.captured.end());
    for (Values pending{reduce.tree}; !pending.empty();) {
      Value value = pending.back();
      pending.pop_back();
      const Op* op = source[value].definition;
      if (op == nullptr || !seen.insert(value).second) continue;
      if (has_fast_form(op->code, source.dtype(value)) && exact_users_[value.id] != nullptr) return true;
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    return false;
  }

  Reduce with_fast_formula(Reduce reduce) {
    Formula exact = Formula::of(output, reduce), fast{exact.inputs};
    std::vector<int> inputs(exact.inputs.size());
    std::iota(inputs.begin(), inputs.end(), 0);
    int factor = static_cast<int>(inputs.size());
    fast.inputs.push_back(f32);
    reduce.captured.push_back(log2_of_e());
    auto add = [&](const Formula::Step& step) {
      fast.steps.push_back(step);
      return factor + static_cast<int>(fast.steps.size());
    };
    fast.results = exact.run(inputs, [&](const Formula::Step& step, const std::vector<int>& operands) {
      if (!has_fast_form(step.code, step.dtype)) return add({step.code, step.dtype, operands});
      if (step.code == Code::divide) return add({Code::fast_divide, f32, operands});
      int power = step.code == Code::exp ? add({Code::multiply, f32, {operands[0], factor}}) : operands[0];
      return add({Code::fast_exp2, f32, {power}});
    });
    reduce.formula = fast.text();
    return reduce;
  }

  Value log2_of_e() { return builder.constant(f32, Number::of_real(std::numbers::log2e_v<float>)); }

  void rewrite(const Op& op) override {
    if (op.code == Code::multiply && may_regroup(op.result()))
      return map(op.result(), gathered_product(mapped(op).as<Binary>()));
    if (op.code == Code::reduce && op.as<Reduce>().is_own() && !exact_reductions_.contains(op.as<Reduce>().tiles))
      return replace(op, {Code::reduce, with_fast_formula(mapped(op).as<Reduce>())});
    if (!is_elementwise(op.code) || !has_fast_form(op.code, source.dtype(op.result()))) return Rewriter::rewrite(op);
    if (const Op* user = exact_users_[op.result().id]) {
      // In a kernel that is f32 throughout, nobody expects an approximation.
      if (rounds_to_half_) {
        output.remark(op.where, "this ", op.code, " is not approximated, since its result reaches the ", user->code,
                      " at ", user->where, " without being rounded to 16 bits");
      }
      return Rewriter::rewrite(op);
    }
    map(op.result(), op.code == Code::divide ? fast_quotient(mapped(op).as<Binary>()) : fast_power(mapped(op)));
  }

  /// The author's own products keep their order, in which they may have been kept from overflowing. The exception is
  /// an exponent: see `fast_power`.
  bool may_regroup(Value product) const {
    return source.is_derived && source.dtype(product) == f32 && !source.shape(product).empty() &&
           (is_fast_math_ || exact_users_[product.id] == nullptr);
  }

  /// exp(x * s) becomes exp2(x * (s * log2(e))) in any kernel, which saves a softmax a product for each score.
  Value fast_power(const OpData& op) {
    Value x = op.as<Unary>().x;
    if (op.code == Code::exp2) return builder.apply(Code::fast_exp2, {x});
    Value factor = log2_of_e();
    return builder.apply(Code::fast_exp2,
                         {has_huge_factor(x) ? builder.multiply(x, factor) : gathered_product({x, factor})});
  }

  /// Whether it is a product with a constant that log2(e) would make infinite, as a mask times the lowest float is.
  bool has_huge_factor(Value x) const {
    const Op* product = output.defined_by(x, Code::multiply);
    return product != nullptr && std::ranges::any_of(product->operands, [&](Value operand) {
             std::optional<Number> number = output.constant(operand);
             return number && std::isinf(static_cast<float>(number->real()) * std::numbers::log2e_v<float>);
           });
  }

  /// The product, with any scalar factors of its operands taken together at the end. The chain rule makes long runs of
  /// those.
  Value gathered_product(Binary operands) {
    Value tile, scalar;
    auto times = [&](Value& product, Value factor) { product = product ? builder.multiply(product, factor) : factor; };
    for (Value operand : {operands.a, operands.b}) {
      std::optional<Binary> inner = output.match<Binary>(operand, Code::multiply);
      bool is_scaled = inner && output.shape(inner->a).empty() != output.shape(inner->b).empty();
      for (Value factor : is_scaled ? Values{inner->a, inner->b} : Values{operand})
        times(output.shape(factor).empty() ? scalar : tile, factor);
    }
    if (scalar) times(tile, scalar);
    return tile;
  }

  Value fast_quotient(const Binary& division) {
    auto [a, b] = division;
    bool is_shared =
        output.shape(b) != output.shape(a) ? output.shape(b).empty() : output.defined_by(b, Code::broadcast) != nullptr;
    if (is_shared) return builder.multiply(a, builder.apply(Code::fast_reciprocal, {b}));
    return builder.apply(Code::fast_divide, {a, b});
  }

  std::vector<const Op*> exact_users_;
  /// The tiles of those reductions by the author's own function whose formulas must stay as they are.
  std::set<Values> exact_reductions_;
  bool rounds_to_half_ = false, is_fast_math_ = grid_options(source).fast_math;
};

}  // namespace

void approximate(Function& function) { function = Approximator(function).run(); }

}  // namespace tegula::passes
