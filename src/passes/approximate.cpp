#include "passes/approximate.h"

#include <numbers>

#include "ir/rewriter.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether a small relative error in an operand stays small in the result, and decides nothing.
bool is_smooth(const Function& function, const Op& op) {
  if (op.code == Code::reduce || op.code == Code::scan || op.code == Code::dot || is_movement(op.code)) return true;
  if (!is_elementwise(op.code) || function.dtype(op.result()) != f32) return false;
  return op.code != Code::floor && op.code != Code::ceil && op.code != Code::round && op.code != Code::remainder &&
         op.code != Code::bitcast;
}

/// The f32 values of which every bit can matter.
std::vector<bool> find_exact_values(const Function& function) {
  std::vector<Values> sources(function.value_count());
  Values pending;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::loop) {
      for (const Carried& variable : carried_by(op)) {
        sources[variable.result.id] = sources[variable.argument.id] = {variable.initial, variable.next};
      }
    } else if (op.code == Code::branch) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        sources[op.results[i].id] = {op.regions[0].yields[i], op.regions[1].yields[i]};
      }
    } else if (is_smooth(function, op)) {
      sources[op.result().id] = op.operands;
    } else if (op.code != Code::cast || !is_half(function.dtype(op.result()))) {
      pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    }
  });
  std::vector<bool> exact(function.value_count());
  while (!pending.empty()) {
    Value value = pending.back();
    pending.pop_back();
    if (exact[value.id]) continue;
    exact[value.id] = true;
    pending.insert(pending.end(), sources[value.id].begin(), sources[value.id].end());
  }
  return exact;
}

class Approximator : public Rewriter {
 public:
  explicit Approximator(const Function& function) : Rewriter(function), exact_(find_exact_values(function)) {}

 private:
  void rewrite(const Op& op) override {
    bool has_fast_form = op.code == Code::exp || op.code == Code::exp2 || op.code == Code::divide;
    if (!has_fast_form || source.dtype(op.result()) != f32 || exact_[op.result().id]) return Rewriter::rewrite(op);
    Value a = mapped(op.operands[0]), b = mapped(op.operands.back());
    if (op.code == Code::exp)
      a = builder.multiply(a, builder.constant(f32, Number::of_real(std::numbers::log2e_v<float>)));
    if (op.code != Code::divide) return map(op.result(), builder.apply(Code::fast_exp2, {a}));
    bool is_shared =
        target.shape(b) != target.shape(a) ? target.shape(b).empty() : target.defined_by(b, Code::broadcast) != nullptr;
    map(op.result(), is_shared ? builder.multiply(a, builder.apply(Code::fast_reciprocal, {b}))
                               : builder.apply(Code::fast_divide, {a, b}));
  }

  std::vector<bool> exact_;
};

}  // namespace

Function approximate(const Function& function) { return Approximator(function).run(); }

}  // namespace tegula::passes
