#include "ir/facts.h"

#include <algorithm>
#include <bit>

#include "support/numbers.h"

namespace tegula::ir {
namespace {

__extension__ using Wide = __int128;

/// The values that an operation would give with unbounded integers.
struct Interval {
  Wide min, max;
  bool within(DType dtype) const { return min >= lowest(dtype) && max <= highest(dtype); }
};

bool is_tracked(DType dtype) { return !is_float(dtype) && dtype != u64; }
bool is_known(const Facts& facts) { return facts.min == facts.max; }
int low_zeros(const Facts& facts) { return std::min(std::countr_zero(static_cast<uint64_t>(facts.bits)), 62); }
int64_t multiples_of_bit(int bit) { return -(int64_t{1} << std::min(bit, 62)); }

/// Tightens the range and the bits by each other.
Facts normalised(Facts facts) {
  if (facts.min >= 0 && facts.max >= 0) {
    facts.bits &= static_cast<int64_t>((uint64_t{1} << std::bit_width(static_cast<uint64_t>(facts.max))) - 1);
  }
  if (facts.bits >= 0) {
    facts.min = std::max<int64_t>(facts.min, 0);
    facts.max = std::min(facts.max, facts.bits);
  }
  if (facts.max > 0) facts.max -= facts.max % divisor(facts);
  return facts;
}

Facts either(const Facts& a, const Facts& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max), a.bits | b.bits};
}

Facts truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Interval ring_interval(Code code, const Facts& a, const Facts& b) {
  if (code == Code::negate) return {-Wide{a.max}, -Wide{a.min}};
  if (code == Code::add) return {Wide{a.min} + b.min, Wide{a.max} + b.max};
  if (code == Code::subtract) return {Wide{a.min} - b.max, Wide{a.max} - b.min};
  auto [min, max] = std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return {min, max};
}

Facts ring_facts(Code code, DType dtype, const Facts& a, const Facts& b) {
  Facts facts = facts_of_type(dtype);
  facts.bits &=
      multiples_of_bit(code == Code::multiply ? low_zeros(a) + low_zeros(b) : std::min(low_zeros(a), low_zeros(b)));
  Interval exact = ring_interval(code, a, b);
  if (!exact.within(dtype)) return facts;
  facts.min = static_cast<int64_t>(exact.min);
  facts.max = static_cast<int64_t>(exact.max);
  if (code == Code::add && (a.bits & b.bits) == 0) facts.bits = a.bits | b.bits;
  if (code == Code::multiply && is_known(b) && b.min == divisor(b)) facts.bits &= a.bits << low_zeros(b);
  return facts;
}

Facts elementwise_facts(const Function& function, const Op& op) {
  DType dtype = function.dtype(op.result());
  const Facts& a = function.facts(op.operands[op.code == Code::select ? 1 : 0]);
  const Facts& b = function.facts(op.operands.back());
  Facts any = facts_of_type(dtype);
  switch (op.code) {
    case Code::negate:
    case Code::add:
    case Code::subtract:
    case Code::multiply: return ring_facts(op.code, dtype, a, b);
    case Code::divide:
      if (b.min < 0) return any;
      if (a.min < 0)
        return {a.min / std::max<int64_t>(b.min, 1), std::max<int64_t>(a.max, 0) / std::max<int64_t>(b.min, 1)};
      return {b.min > 0 ? a.min / b.max : 0, a.max / std::max<int64_t>(b.min, 1)};
    case Code::remainder:
      if (a.min < 0 || b.min < 0) return any;
      return {0, std::clamp<int64_t>(b.max - 1, 0, a.max), multiples_of_bit(std::min(low_zeros(a), low_zeros(b)))};
    case Code::min: return {std::min(a.min, b.min), std::min(a.max, b.max), a.bits | b.bits};
    case Code::max: return {std::max(a.min, b.min), std::max(a.max, b.max), a.bits | b.bits};
    case Code::bit_and: return {any.min, any.max, a.bits & b.bits};
    case Code::bit_or:
    case Code::bit_xor: return {any.min, any.max, a.bits | b.bits};
    case Code::shift_right:
      if (!is_known(b) || b.min < 0 || b.min > 63) return any;
      return {a.min >> b.min, a.max >> b.min, a.bits >> b.min};
    case Code::less: return truth(a.max < b.min || a.below == op.operands[1], a.min >= b.max);
    case Code::less_equal: return truth(a.max <= b.min, a.min > b.max);
    case Code::equal: return truth(false, a.max < b.min || b.max < a.min);
    case Code::not_equal: return truth(a.max < b.min || b.max < a.min, false);
    case Code::select: return either(a, b);
    case Code::cast:
      if (fits(a, dtype)) return a;
      return dtype == boolean ? any : Facts{any.min, any.max, multiples_of_bit(low_zeros(a))};
    default: return any;
  }
}

Facts parameter_facts(const Function& function, const Op& op) {
  const AxisTraits& axis = function.signature.arguments[op.attributes[0]].axes[op.attributes[1]];
  int64_t limit = (function.signature.wide ? wide_limit : narrow_limit) - 1;
  if (op.code == Code::size) return {0, limit, -int64_t{axis.size_divisor}};
  if (op.code == Code::extent) {
    auto row = function.least_lengths.find(op.attributes[0]);
    if (row == function.least_lengths.end()) return {-limit, limit};
    return op.attributes[1] == 0 ? facts_of_constant(0) : Facts{row->second, limit};
  }
  if (axis.stride == StrideKind::zero) return facts_of_constant(0);
  if (axis.stride == StrideKind::unit) return facts_of_constant(1);
  return {function.signature.arguments[op.attributes[0]].descends ? -limit : 0, limit, -int64_t{axis.stride_divisor}};
}

Facts derive(const Function& function, const Op& op, size_t result) {
  const Type& type = function.type(op.results[result]);
  if (is_elementwise(op.code)) {
    bool tracked = is_tracked(function.dtype(op.operands.back()));
    return tracked ? elementwise_facts(function, op) : facts_of_type(type.dtype);
  }
  if (is_movement(op.code) || op.code == Code::shuffle) {
    // Not `below`: the elements of a slice can come from outside its operand.
    Facts facts = function.facts(op.operands[0]);
    return {facts.min, facts.max, facts.bits};
  }
  switch (op.code) {
    case Code::constant: return facts_of_constant(op.attributes[0]);
    case Code::iota: return {0, type.shape[0] - 1};
    case Code::size:
    case Code::extent:
    case Code::stride: return parameter_facts(function, op);
    case Code::grid_reciprocal: return {0, op.attributes[1] == 0 ? highest(u32) : 62};
    case Code::grid: return facts_of_index(function, facts_of_constant(0), op.operands[result], 1);
    case Code::warp_index: return {0, function.launched_warps() - 1};
    case Code::block_count: return {1, max_launch_blocks};
    case Code::count: return {0, op.attributes[0] - 1};
    case Code::shared_address: return {0, INT32_MAX, -int64_t{vector_bytes}};
    case Code::block_rank: return {0, function.cluster_size() - 1};
    case Code::thread_index: return {0, function.threads() - 1};
    case Code::block_index:
      return {0, function.signature.wide && !function.is_persistent ? INT64_MAX - 1 : max_launch_blocks - 1};
    default: return facts_of_type(type.dtype);
  }
}

}  // namespace

Facts facts_of_type(DType dtype) { return is_tracked(dtype) ? normalised({lowest(dtype), highest(dtype)}) : Facts{}; }

Facts facts_of_constant(int64_t value) { return {value, value, value}; }

Facts facts_of_result(const Function& function, const Op& op, size_t result) {
  return is_tracked(function.dtype(op.results[result])) ? normalised(derive(function, op, result)) : Facts{};
}

Facts facts_of_index(const Function& function, Facts begin, Value end, int64_t step) {
  int64_t last = function.facts(end).max > begin.min ? function.facts(end).max - 1 : begin.min;
  int zeros = std::min(low_zeros(begin), low_zeros(facts_of_constant(step)));
  return normalised({begin.min, last, multiples_of_bit(zeros), end});
}

int64_t divisor(const Facts& facts) { return int64_t{1} << low_zeros(facts); }

bool fits(const Facts& facts, DType dtype) { return Interval{facts.min, facts.max}.within(dtype); }

bool may_wrap(const Function& function, const Op& op) {
  DType dtype = function.dtype(op.result());
  return dtype == u64 ||
         !ring_interval(op.code, function.facts(op.operands[0]), function.facts(op.operands.back())).within(dtype);
}

}  // namespace tegula::ir
