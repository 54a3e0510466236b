#include "ir/ranges.h"

#include <algorithm>
#include <bit>

#include "ir/movement.h"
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
bool is_known(const KnownRange& range) { return range.min == range.max; }
int low_zeros(const KnownRange& range) { return std::min(std::countr_zero(static_cast<uint64_t>(range.bits)), 62); }
int64_t multiples_of_bit(int bit) { return -(int64_t{1} << std::min(bit, 62)); }

/// Tightens the range and the bits by each other.
KnownRange normalised(KnownRange range) {
  if (range.min >= 0 && range.max >= 0) {
    range.bits &= static_cast<int64_t>((uint64_t{1} << std::bit_width(static_cast<uint64_t>(range.max))) - 1);
  }
  if (range.bits >= 0) {
    range.min = std::max<int64_t>(range.min, 0);
    range.max = std::min(range.max, range.bits);
  }
  if (range.max > 0) range.max -= range.max % divisor(range);
  return range;
}

KnownRange either(const KnownRange& a, const KnownRange& b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max), a.bits | b.bits};
}

KnownRange truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Interval ring_interval(Code code, const KnownRange& a, const KnownRange& b) {
  if (code == Code::negate) return {-Wide{a.max}, -Wide{a.min}};
  if (code == Code::add) return {Wide{a.min} + b.min, Wide{a.max} + b.max};
  if (code == Code::subtract) return {Wide{a.min} - b.max, Wide{a.max} - b.min};
  auto [min, max] = std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return {min, max};
}

KnownRange ring_range(Code code, DType dtype, const KnownRange& a, const KnownRange& b) {
  KnownRange range = range_of_type(dtype);
  range.bits &=
      multiples_of_bit(code == Code::multiply ? low_zeros(a) + low_zeros(b) : std::min(low_zeros(a), low_zeros(b)));
  Interval exact = ring_interval(code, a, b);
  if (!exact.within(dtype)) return range;
  range.min = static_cast<int64_t>(exact.min);
  range.max = static_cast<int64_t>(exact.max);
  if (code == Code::add && (a.bits & b.bits) == 0) range.bits = a.bits | b.bits;
  if (code == Code::multiply && is_known(b) && b.min == divisor(b)) range.bits &= a.bits << low_zeros(b);
  return range;
}

KnownRange elementwise_range(const Function& function, const Op& op) {
  DType dtype = function.dtype(op.result());
  // The two values that the result is made from. A unary operation's one operand stands for both.
  const KnownRange& a = function.range(op.code == Code::select ? op.as<Select>().then : op.operands.front());
  const KnownRange& b = function.range(op.operands.back());
  KnownRange any = range_of_type(dtype);
  switch (op.code) {
    case Code::negate:
    case Code::add:
    case Code::subtract:
    case Code::multiply: return ring_range(op.code, dtype, a, b);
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
    case Code::less: return truth(a.max < b.min || a.below == op.as<Binary>().b, a.min >= b.max);
    case Code::less_equal: return truth(a.max <= b.min, a.min > b.max);
    case Code::equal: return truth(false, a.max < b.min || b.max < a.min);
    case Code::not_equal: return truth(a.max < b.min || b.max < a.min, false);
    case Code::select: return either(a, b);
    case Code::cast:
      if (fits(a, dtype)) return a;
      return dtype == boolean ? any : KnownRange{any.min, any.max, multiples_of_bit(low_zeros(a))};
    default: return any;
  }
}

int64_t largest_size(const Function& function) { return (function.signature.wide ? wide_limit : narrow_limit) - 1; }

/// Of a size or a stride.
KnownRange axis_range(const Function& function, const Op& op) {
  auto [argument, which] = op.as<ArgumentAxis>();
  const ArgumentTraits& tensor = function.signature.arguments.at(argument);
  const AxisTraits& axis = tensor.axes.at(which);
  int64_t limit = largest_size(function);
  if (op.code == Code::size) return {0, limit, -int64_t{axis.size_divisor}};
  if (axis.stride == StrideKind::zero) return range_of_constant(0);
  if (axis.stride == StrideKind::unit) return range_of_constant(1);
  return {tensor.descends ? -limit : 0, limit, -int64_t{axis.stride_divisor}};
}

KnownRange extent_range(const Function& function, const Extent& extent) {
  int64_t limit = largest_size(function);
  auto row = function.least_lengths.find(extent.argument);
  if (row == function.least_lengths.end()) return {-limit, limit};
  return extent.is_end ? KnownRange{row->second, limit} : range_of_constant(0);
}

KnownRange derive(const Function& function, const Op& op, Value result) {
  const Type& type = function.type(result);
  if (is_elementwise(op.code)) {
    bool tracked = is_tracked(function.dtype(op.operands.back()));
    return tracked ? elementwise_range(function, op) : range_of_type(type.dtype);
  }
  if (is_movement(op.code) || op.code == Code::shuffle) {
    // `below` is dropped, since a slice can have elements from outside its operand.
    KnownRange range = function.range(is_movement(op.code) ? source_of(op) : op.as<Shuffle>().value);
    return {range.min, range.max, range.bits};
  }
  switch (op.code) {
    case Code::constant: return range_of_constant(op.as<Constant>().bits);
    case Code::iota: return {0, type.shape[0] - 1};
    case Code::size:
    case Code::stride: return axis_range(function, op);
    case Code::extent: return extent_range(function, op.as<Extent>());
    case Code::grid_reciprocal: return {0, op.as<GridReciprocal>().is_shift ? 62 : highest(u32)};
    case Code::warp_index: return {0, function.launched_warps() - 1};
    case Code::block_count: return {1, max_launch_blocks};
    case Code::count: return {0, op.as<Count>().period - 1};
    case Code::take: {
      Value ring = op.as<Take>().ring;
      std::optional<DeclareRing> own = function.match<DeclareRing>(ring);
      return {0, (own ? own->stages : function.definition<RingOfStages>(ring).stages) - 1};
    }
    case Code::shared_address: return {0, INT32_MAX, -int64_t{vector_bytes}};
    case Code::block_rank: return {0, function.cluster_size() - 1};
    case Code::thread_index: return {0, function.threads() - 1};
    case Code::block_index:
      return {0, function.signature.wide && !function.schedule.is_persistent ? INT64_MAX - 1 : max_launch_blocks - 1};
    default: return range_of_type(type.dtype);
  }
}

}  // namespace

KnownRange range_of_type(DType dtype) {
  return is_tracked(dtype) ? normalised({lowest(dtype), highest(dtype)}) : KnownRange{};
}

KnownRange range_of_constant(int64_t value) { return {value, value, value}; }

KnownRange range_of_result(const Function& function, const Op& op, Value result) {
  return is_tracked(function.dtype(result)) ? normalised(derive(function, op, result)) : KnownRange{};
}

KnownRange range_of_index(const Function& function, KnownRange begin, Value end, int64_t step) {
  int64_t last = function.range(end).max > begin.min ? function.range(end).max - 1 : begin.min;
  int zeros = std::min(low_zeros(begin), low_zeros(range_of_constant(step)));
  return normalised({begin.min, last, multiples_of_bit(zeros), end});
}

int64_t divisor(const KnownRange& range) { return int64_t{1} << low_zeros(range); }

bool fits(const KnownRange& range, DType dtype) { return Interval{range.min, range.max}.within(dtype); }

bool may_wrap(const Function& function, const Op& op) {
  DType dtype = function.dtype(op.result());
  return dtype == u64 ||
         !ring_interval(op.code, function.range(op.operands.front()), function.range(op.operands.back())).within(dtype);
}

}  // namespace tegula::ir
