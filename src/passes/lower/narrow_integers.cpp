#include "passes/lower/narrow_integers.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/ranges.h"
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
  bool is_small(Value value) const { return is_wide(value) && fits(source.range(value), i32); }
  Value as(Value value, DType dtype) { return builder.cast(mapped(value), dtype); }
  Value as_before(Value value) { return is_wide(value) ? as(value, i64) : mapped(value); }

  Values as_before(const Values& values) {
    Values restored;
    for (Value value : values) restored.push_back(as_before(value));
    return restored;
  }

  /// Maps `old` to `value` and carries its range over, since lowering may have known more than the operands show.
  void define(Value old, Value value) {
    KnownRange& range = output[value].range;
    range.min = std::max(range.min, source.range(old).min);
    range.max = std::min(range.max, source.range(old).max);
    map(old, value);
  }

  /// `value` modulo 2^32.
  Value truncated(Value value, int depth = max_truncation_depth) {
    const Op* op = source[value].definition;
    if (is_small(value) || op == nullptr || !is_modular(op->code) || depth == 0) return as(value, i32);
    auto [a, b] = op->as<Binary>();
    return builder.intern({op->code, Binary{truncated(a, depth - 1), truncated(b, depth - 1)}}, {i32});
  }

  bool works_in_32_bits(const Op& op) const {
    if (is_modular(op.code) || is_parameter(op.code) || op.code == Code::shared_address || op.operands.empty())
      return is_small(op.result()) && op.code != Code::scalar;
    if (!is_elementwise(op.code) || op.code == Code::cast || op.code == Code::bitcast || !is_wide(op.operands.back()))
      return false;
    auto allows = [&](Value value) { return !is_wide(value) || is_small(value); };
    return allows(op.result()) && std::all_of(op.operands.begin(), op.operands.end(), allows);
  }

  /// A mask compares many indices `x + c` with one bound. If they need 64 bits, it is cheaper to compare each constant
  /// with the distance from x to the bound, which is worked out once and saturated to 32 bits. Null for anything else.
  Value compare_distance(const Binary& less) {
    if (!is_wide(less.a) || (is_small(less.a) && is_small(less.b))) return {};
    Sum a = split_offset(source, less.a), b = split_offset(source, less.b);
    auto is_moderate = [&](const Sum& sum) {
      return sum.base && std::max(sum.offset, -(sum.offset + 1)) < narrow_limit / 2 &&
             source.range(sum.base).min > INT64_MIN / 4 && source.range(sum.base).max < INT64_MAX / 4;
    };
    if (!is_moderate(a) || !is_moderate(b) || a.offset == b.offset) return {};
    Value distance = builder.apply(Code::subtract, {as(b.base, i64), as(a.base, i64)});
    distance =
        builder.cast(builder.apply(Code::max, builder.apply(Code::min, distance, narrow_limit), -narrow_limit), i32);
    return builder.intern({Code::less, Binary{builder.constant(i32, {a.offset - b.offset}), distance}}, {boolean});
  }

  void rewrite_pure(const Op& op) {
    Type type = source.type(op.result());
    if (Value narrow = op.code == Code::less ? compare_distance(op.as<Binary>()) : Value{})
      return map(op.result(), narrow);
    if (op.code == Code::cast && is_wide(op.as<Cast>().x)) return map(op.result(), as(op.as<Cast>().x, type.dtype));
    bool narrows = works_in_32_bits(op);
    Values operands;
    for (Value operand : op.operands)
      operands.push_back(narrows && is_wide(operand) ? as(operand, i32) : as_before(operand));
    OpData data = op.with(operands);
    if (op.code == Code::shuffle)
      data.edit<Shuffle>([&](Shuffle& shuffle) { shuffle.lane = as(op.as<Shuffle>().lane, i32); });
    if (narrows && type.dtype == i64) type.dtype = i32;
    define(op.result(), builder.intern(data, type));
  }

  /// If `op` has this form, cuts its operand `offset` to 32 bits in `data`, the rewritten operation.
  template <IsForm Form>
  void truncate(const Op& op, OpData& data, Value Form::*offset) {
    if (has_form<Form>(op.code)) data.edit<Form>([&](Form& form) { form.*offset = truncated(op.as<Form>().*offset); });
  }

  /// An offset that is actually accessed lies inside its memory. If that is small, the offset can be computed modulo
  /// 2^32, however large its terms are.
  void rewrite_effect(const Op& op) {
    OpData data = op.with(as_before(op.operands));
    bool has_small_tensors = !source.signature.wide;
    if (is_access(op.code) && (has_small_tensors || source.type(accessed_memory(op)).space != Space::global)) {
      truncate(op, data, &Read::offsets);
      truncate(op, data, &Write::offsets);
      truncate(op, data, &WriteDsmem::offsets);
      truncate(op, data, &Update::offsets);
    }
    truncate(op, data, &MbarrierInit::index);
    truncate(op, data, &MbarrierArrive::index);
    truncate(op, data, &MbarrierWait::index);
    truncate(op, data, &TmaLoad::offset);
    truncate(op, data, &CpAsync::offset);
    if (has_small_tensors) truncate(op, data, &CpAsync::source_offset);
    if (op.code == Code::count) return map(op.result(), builder.define(data, {i32}));
    replace(op, data);
  }

  void rewrite_loop(const Op& op) {
    auto old = op.as<Loop>();
    auto loop = op.with(as_before(op.operands)).as<Loop>();
    if (is_small(old.begin) && is_small(old.end) && source.range(old.end).max <= INT32_MAX - old.step) {
      loop.begin = as(old.begin, i32);
      loop.end = as(old.end, i32);
    }
    Region body;
    builder.enter(body);
    builder.loop_index(loop);
    for (Value result : op.results) builder.argument(source.type(result));
    map(op.body().arguments, body.arguments);
    rewrite_ops(op.body());
    body.yields = as_before(op.body().yields);
    builder.leave();
    map(op.results, builder.append_with_body(loop, body).results);
  }

  void rewrite(const Op& op) override {
    if (effect_of(op.code) == Effect::none) return rewrite_pure(op);
    if (op.code == Code::loop) return rewrite_loop(op);
    if (op.code != Code::branch) return rewrite_effect(op);
    map(op.results, builder.branch(mapped(op.as<Branch>().condition), [&](bool taken) {
      const Region& arm = op.arm(taken);
      rewrite_ops(arm);
      return as_before(arm.yields);
    }));
  }
};

}  // namespace

void narrow_integers(Function& function) { function = Narrower(function).run(); }

}  // namespace tegula::passes
