#include "language/promotion.h"

#include <algorithm>

#include "language/traps.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using ir::Code;
using ir::Value;

int kind_of(DType dtype) { return is_float(dtype) ? 2 : dtype == boolean ? 0 : 1; }

/// The type and how much say it has: terms with less are ignored.
std::pair<int, int> priority(const Term& term) {
  return {kind_of(term.dtype), !term.value ? 0 : is_float(term.dtype) && !term.shape.empty() ? 2 : 1};
}

DType wider(const Trace& trace, DType a, DType b) {
  if (a == b) return a;
  if (size_of(a) == size_of(b) && is_narrow_float(a)) return f32;
  if (is_signed(a) == is_signed(b)) return std::max(a, b);
  DType with_sign = is_signed(a) ? a : b, without = is_signed(a) ? b : a;
  if (without == u64)
    fail_at(trace.where(), "no integer type holds both u64 and ", with_sign, "; convert one with to()");
  return std::max(with_sign, without == u8 ? i16 : without == u16 ? i32 : i64);
}

}  // namespace

std::vector<Term> terms_of(const Trace& trace, const std::vector<Operand>& operands) {
  std::vector<Term> terms;
  terms.reserve(operands.size());
  for (const Operand& operand : operands) terms.push_back(trace.term(operand));
  return terms;
}

DType common_type(const Trace& trace, const std::vector<Term>& terms) {
  const Term& leader = *std::max_element(terms.begin(), terms.end(),
                                         [](const Term& a, const Term& b) { return priority(a) < priority(b); });
  if (!leader.value && is_float(leader.dtype)) return f32;
  DType dtype = leader.dtype;
  for (const Term& term : terms) {
    if (priority(term) == priority(leader)) dtype = wider(trace, dtype, term.dtype);
  }
  return dtype;
}

Shape common_shape(const Trace& trace, const std::vector<Term>& terms) {
  Shape shape;
  for (const Term& term : terms) {
    std::optional<Shape> both = broadcast_shapes(shape, term.shape);
    if (!both) {
      fail_at(trace.where(), "the shapes ", shape, " and ", term.shape,
              " do not broadcast: from the last axis back, extents must be equal or 1");
    }
    shape = *both;
  }
  check_tile_shape(trace, shape);
  return shape;
}

Value converted(Trace& trace, Value value, DType dtype) {
  if (trace.function.dtype(value) == dtype) return value;
  return trace.emit(Code::cast, {dtype, trace.function.shape(value)}, {value});
}

Value converted(Trace& trace, const Term& term, DType dtype) {
  if (term.value) return converted(trace, term.value, dtype);
  if (is_integer(term.dtype) && is_integer(dtype)) {
    int64_t bits = term.literal.bits;
    bool fits = term.dtype == u64 && bits < 0 ? dtype == u64 : bits >= lowest(dtype) && bits <= highest(dtype);
    if (!fits) {
      fail_at(trace.where(), "the number ", to_string(term.literal, term.dtype), " does not fit the tile's type, ",
              dtype, "; widen the tile with to()");
    }
  }
  warn_unless_it_fits(trace, term, dtype);
  return trace.constant(dtype, ir::convert(term.literal, term.dtype, dtype));
}

Value broadcast(Trace& trace, Value value, const Shape& shape) {
  ir::Type type = trace.function.type(value);
  if (type.shape == shape) return value;
  if (broadcast_shapes(type.shape, shape) != shape) {
    fail_at(trace.where(), "a tile of shape ", type.shape, " does not broadcast to ", shape,
            type.shape.size() > shape.size() && product(type.shape) == product(shape)
                ? "; a reduction keeps its axis, which squeeze() drops"
                : "");
  }
  if (!type.shape.empty() && type.shape.size() < shape.size()) {
    type.shape.insert(type.shape.begin(), shape.size() - type.shape.size(), 1);
    value = trace.emit(Code::reshape, type, {value});
  }
  return trace.emit(Code::broadcast, {type.dtype, shape}, {value});
}

Value tile_value(Trace& trace, const Operand& operand) {
  Term term = trace.term(operand);
  return converted(trace, term, common_type(trace, {term}));
}

Value index_value(Trace& trace, const Operand& operand, const char* role) {
  Term term = trace.term(operand);
  if (!is_integer(term.dtype) || !term.shape.empty()) {
    fail_at(trace.where(), role, " must be an integer scalar, not ", describe(term.dtype, term.shape));
  }
  return converted(trace, term, i64);
}

int checked_axis(const Trace& trace, int axis, size_t rank) {
  auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count) fail_at(trace.where(), "there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Shape checked_permutation(const Trace& trace, const std::vector<int>& axes, size_t rank) {
  Shape order;
  for (int axis : axes) order.push_back(checked_axis(trace, axis, rank));
  if (!is_permutation(order, rank)) fail_at(trace.where(), order, " does not name each of ", rank, " axes once");
  return order;
}

void check_tile_shape(const Trace& trace, const Shape& shape) {
  if (shape.size() > ir::max_rank) fail_at(trace.where(), "a tile has at most ", ir::max_rank, " axes, not ", shape);
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 1) fail_at(trace.where(), "a tile's extents must be positive, not ", shape);
    if (extent > max_tile_elements / count) {
      fail_at(trace.where(), "a tile of shape ", shape, " is past the limit of ", max_tile_elements, " elements");
    }
    count *= extent;
  }
}

ir::Value condition_value(Trace& trace, const Operand& condition, const char* function) {
  Term term = trace.term(condition);
  if (term.dtype != boolean || !term.shape.empty()) {
    fail_at(trace.where(), function, " takes a bool scalar, not ", describe(term.dtype, term.shape),
            "; to choose by element, use where()");
  }
  return converted(trace, term, boolean);
}

}  // namespace tegula::detail
