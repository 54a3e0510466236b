#include "passes/lower/narrow_integers.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/linear.h"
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
  Value compare_distance(Code code, const Binary& less) {
    if (!is_wide(less.a) || (is_small(less.a) && is_small(less.b))) return {};
    Sum a = split_offset(source, less.a), b = split_offset(source, less.b);
    auto is_moderate = [&](const Sum& sum) {
      return sum.base && std::max(sum.offset, -(sum.offset + 1)) < narrow_limit / 2 &&
             (code == Code::equal || is_far_from_overflow(sum.base));
    };
    if (!is_moderate(a) || !is_moderate(b) || a.offset == b.offset) return {};
    Value distance = builder.apply(Code::subtract, {as(b.base, i64), as(a.base, i64)});
    distance =
        builder.cast(builder.apply(Code::max, builder.apply(Code::min, distance, narrow_limit), -narrow_limit), i32);
    return builder.intern({code, Binary{builder.constant(i32, {a.offset - b.offset}), distance}}, {boolean});
  }

  /// In a loop, most of a wide comparison is the same in each iteration. That part goes to one side, where it is
  /// saturated to 32 bits, and NVRTC hoists it. Null unless what varies fits in 32 bits.
  Value compare_with_invariant(const Binary& less) {
    if (variants_.empty() || !is_wide(less.a) || (is_small(less.a) && is_small(less.b))) return {};
    Linear difference = linear_difference(source, less.a, less.b);
    Value varying = builder.integer(0), bound = builder.integer(-difference.constant);
    for (auto [value, factor] : difference.terms) {
      Value& side = variants_.back().contains(value) ? varying : bound;
      side = builder.add(side, builder.apply(Code::multiply, as(value, i64), &side == &bound ? -factor : factor));
    }
    // The terms may change sides only if no sum wraps. A term that stands alone, such as a scalar argument, cannot.
    bool is_lone = source[less.b].definition == nullptr || !is_modular(source[less.b].definition->code);
    bool is_exact =
        (is_far_from_overflow(less.a) && is_far_from_overflow(less.b)) || (is_lone && bound == as(less.b, i64));
    if (!is_exact || output.constant(varying) || !fits(output.range(varying), i32)) return {};
    Value narrow = builder.constant(i32, {});
    for (auto [value, factor] : difference.terms) {
      if (variants_.back().contains(value))
        narrow = builder.add(narrow, builder.apply(Code::multiply, as(value, i32), factor));
    }
    // v < bound is v <= bound - 1, and no i32 exceeds the saturated form of that, unless the bound is below them all.
    Value last = builder.apply(Code::add,
                               builder.apply(Code::max, builder.apply(Code::min, bound, int64_t{INT32_MAX} + 1),
                                             int64_t{INT32_MIN} + (output.range(varying).min > INT32_MIN ? 1 : 0)),
                               -1);
    Value holds = builder.intern({Code::less_equal, Binary{narrow, builder.cast(last, i32)}}, {boolean});
    if (output.range(varying).min > INT32_MIN) return holds;
    return builder.both(holds, builder.apply(Code::less, {builder.integer(INT32_MIN), bound}));
  }

  /// 0 <= x && x < n is one unsigned comparison, if n is not negative. Null for any other conjunction.
  Value compare_unsigned(const Binary& both) {
    std::optional<Unary> is_above = source.match<Unary>(both.a, Code::bit_not);
    std::optional<Binary> low = is_above ? source.match<Binary>(is_above->x, Code::less) : std::nullopt;
    std::optional<Binary> high = source.match<Binary>(both.b, Code::less);
    if (!low || !high || low->a != high->a || source.constant(low->b) != Number{} || !is_small(low->a) ||
        !is_small(high->b) || source.range(high->b).min < 0)
      return {};
    return builder.intern({Code::less, Binary{as(low->a, u32), as(high->b, u32)}}, {boolean});
  }

  bool is_far_from_overflow(Value value) const {
    return source.range(value).min > INT64_MIN / 4 && source.range(value).max < INT64_MAX / 4;
  }

  void rewrite_pure(const Op& op) {
    Type type = source.type(op.result());
    Value narrow =
        op.code == Code::less || op.code == Code::equal ? compare_distance(op.code, op.as<Binary>()) : Value{};
    if (!narrow && op.code == Code::less) narrow = compare_with_invariant(op.as<Binary>());
    if (op.code == Code::bit_and) narrow = compare_unsigned(op.as<Binary>());
    if (narrow) return map(op.result(), narrow);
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
    variants_.push_back(variants_of(op));
    rewrite_ops(op.body());
    variants_.pop_back();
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

  /// For each loop around the operation that is being rewritten.
  std::vector<std::set<Value>> variants_;
};

}  // namespace

void narrow_integers(Function& function) { function = Narrower(function).run(); }

}  // namespace tegula::passes
