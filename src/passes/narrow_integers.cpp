#include "passes/narrow_integers.h"

#include <algorithm>

#include "ir/facts.h"
#include "ir/rewriter.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// How far back from an offset to look for arithmetic that can be cut to 32 bits.
constexpr int max_truncation_depth = 8;

/// The low bits of these results depend only on the low bits of their operands.
bool is_modular(Code code) {
  return code == Code::add || code == Code::subtract || code == Code::multiply || code == Code::bit_and;
}

class Narrower : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  bool is_wide(Value value) const { return source.type(value) == Type{i64}; }
  bool is_small(Value value) const { return is_wide(value) && fits(source.facts(value), i32); }
  Value as(Value value, DType dtype) { return builder.cast(mapped(value), dtype); }
  Value as_before(Value value) { return is_wide(value) ? as(value, i64) : mapped(value); }

  Values as_before(const Values& values) {
    Values restored;
    for (Value value : values) restored.push_back(as_before(value));
    return restored;
  }

  /// Keeps the facts that lowering knew and the operands do not show.
  void define(Value old, Value value) {
    Facts& facts = target[value].facts;
    facts.min = std::max(facts.min, source.facts(old).min);
    facts.max = std::min(facts.max, source.facts(old).max);
    map(old, value);
  }

  /// `value` modulo 2^32.
  Value truncated(Value value, int depth) {
    const Op* op = source[value].definition;
    if (is_small(value) || op == nullptr || !is_modular(op->code) || depth == 0) return as(value, i32);
    return builder.intern(op->code, {i32},
                          {truncated(op->operands[0], depth - 1), truncated(op->operands[1], depth - 1)});
  }

  bool works_in_32_bits(const Op& op) const {
    if (is_modular(op.code) || is_parameter(op.code) || op.code == Code::shared_address || op.operands.empty())
      return is_small(op.result()) && op.code != Code::scalar;
    if (!is_elementwise(op.code) || op.code == Code::cast || op.code == Code::bitcast || !is_wide(op.operands.back()))
      return false;
    auto allows = [&](Value value) { return !is_wide(value) || is_small(value); };
    return allows(op.result()) && std::all_of(op.operands.begin(), op.operands.end(), allows);
  }

  void rewrite_pure(const Op& op) {
    Type type = source.type(op.result());
    if (op.code == Code::cast && is_wide(op.operands[0])) return map(op.result(), as(op.operands[0], type.dtype));
    bool narrows = works_in_32_bits(op);
    Values operands;
    for (Value operand : op.operands)
      operands.push_back(narrows && is_wide(operand) ? as(operand, i32) : as_before(operand));
    if (op.code == Code::shuffle) operands[1] = as(op.operands[1], i32);
    if (narrows && type.dtype == i64) type.dtype = i32;
    define(op.result(), builder.intern(op.code, type, operands, op.attributes));
  }

  void rewrite_access(const Op& op) {
    Access access(op);
    Values operands = as_before(op.operands);
    // An offset that is used lies inside its memory, however large its terms.
    if (!source.signature.wide || source.type(access.memory).space != Space::global) {
      operands[1] = truncated(access.offsets, max_truncation_depth);
    }
    std::vector<Type> types(op.results.size(), source.type(access.data));
    map(op.results, builder.append(op.code, operands, op.attributes, types).results);
  }

  void rewrite_effect(const Op& op) {
    Values operands = as_before(op.operands);
    // Places in shared memory, and then the offset of an element that is copied.
    bool names_shared = op.code == Code::copy_async || op.code == Code::copy_box_in ||
                        (op.code >= Code::mbarrier_init && op.code <= Code::mbarrier_wait);
    if (names_shared) operands[1] = truncated(op.operands[1], max_truncation_depth);
    if (op.code == Code::copy_async && !source.signature.wide)
      operands[4] = truncated(op.operands[4], max_truncation_depth);
    if (op.code != Code::count) return copy(op, operands);
    map(op.results, builder.append(op.code, operands, op.attributes, {{i32}}).results);
  }

  void rewrite_loop(const Op& op) {
    const Region& old_body = op.regions[0];
    Value begin = op.operands[0], end = op.operands[1];
    bool counts_in_32_bits = is_small(begin) && is_small(end) && source.facts(end).max <= INT32_MAX - op.attributes[0];
    Values operands = as_before(op.operands);
    if (counts_in_32_bits) {
      operands[0] = as(begin, i32);
      operands[1] = as(end, i32);
    }
    Region body;
    builder.enter(body);
    builder.loop_index(operands[0], operands[1], op.attributes[0]);
    for (Value result : op.results) builder.argument(source.type(result));
    map(old_body.arguments, body.arguments);
    rewrite_ops(old_body);
    body.yields = as_before(old_body.yields);
    builder.leave();
    map(op.results, builder.append_loop(operands, op.attributes[0], body).results);
  }

  void rewrite(const Op& op) override {
    if (effect_of(op.code) == Effect::none) return rewrite_pure(op);
    if (is_access(op.code)) return rewrite_access(op);
    if (op.code == Code::loop) return rewrite_loop(op);
    if (op.code != Code::branch) return rewrite_effect(op);
    map(op.results, builder.branch(mapped(op.operands[0]), [&](bool taken) {
      const Region& arm = op.regions[taken ? 0 : 1];
      rewrite_ops(arm);
      return as_before(arm.yields);
    }));
  }
};

}  // namespace

Function narrow_integers(const Function& function) { return Narrower(function).run(); }

}  // namespace tegula::passes
