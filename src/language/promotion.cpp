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

/// Only the terms of the highest priority decide the type: floats before integers before bool, and then a float tile
/// with axes before other tiles before a number.
std::pair<int, int> priority(const Term& term) {
  return {kind_of(term.dtype), !term.value ? 0 : is_float(term.dtype) && !term.shape.empty() ? 2 : 1};
}

DType wider(const Recorder& recorder, DType a, DType b) {
  if (a == b) return a;
  if (size_of(a) == size_of(b) && is_narrow_float(a)) return f32;
  if (is_signed(a) == is_signed(b)) return std::max(a, b);
  DType with_sign = is_signed(a) ? a : b, without = is_signed(a) ? b : a;
  if (without == u64)
    fail_at(recorder.where(), "no integer type holds both u64 and ", with_sign, "; convert one with to()");
  return std::max(with_sign, without == u8 ? i16 : without == u16 ? i32 : i64);
}

}  // namespace

DType common_type(const Recorder& recorder, const std::vector<Term>& terms) {
  const Term& leader = *std::max_element(terms.begin(), terms.end(),
                                         [](const Term& a, const Term& b) { return priority(a) < priority(b); });
  if (!leader.value && is_float(leader.dtype)) return f32;
  DType dtype = leader.dtype;
  for (const Term& term : terms) {
    if (priority(term) == priority(leader)) dtype = wider(recorder, dtype, term.dtype);
  }
  return dtype;
}

DType combined_type(ir::Code combiner, DType dtype) {
  if (combiner != ir::Code::add && combiner != ir::Code::multiply) return dtype;
  return is_narrow_float(dtype) ? f32 : is_float(dtype) ? dtype : is_unsigned(dtype) ? u64 : i64;
}

Shape common_shape(const Recorder& recorder, const std::vector<Term>& terms) {
  Shape shape;
  for (const Term& term : terms) {
    std::optional<Shape> both = broadcast_shapes(shape, term.shape);
    if (!both) {
      fail_at(recorder.where(), "the shapes ", shape, " and ", term.shape,
              " do not broadcast: from the last axis back, extents must be equal or 1");
    }
    shape = *both;
  }
  check_tile_shape(recorder, shape);
  return shape;
}

Value converted(Recorder& recorder, Value value, DType dtype) {
  if (recorder.function.dtype(value) == dtype) return value;
  return recorder.emit({Code::cast, ir::Cast{value}}, {dtype, recorder.function.shape(value)});
}

Value converted(Recorder& recorder, const Term& term, DType dtype) {
  if (term.value) return converted(recorder, term.value, dtype);
  if (is_integer(term.dtype) && is_integer(dtype)) {
    int64_t bits = term.literal.bits;
    bool fits = term.dtype == u64 && bits < 0 ? dtype == u64 : bits >= lowest(dtype) && bits <= highest(dtype);
    if (!fits) {
      fail_at(recorder.where(), "the number ", to_string(term.literal, term.dtype), " does not fit the tile's type, ",
              dtype, "; widen the tile with to()");
    }
  }
  warn_unless_it_fits(recorder, term, dtype);
  return recorder.constant(dtype, ir::convert(term.literal, term.dtype, dtype));
}

Value broadcast(Recorder& recorder, Value value, const Shape& shape) {
  ir::Type type = recorder.function.type(value);
  if (type.shape == shape) return value;
  if (broadcast_shapes(type.shape, shape) != shape) {
    fail_at(recorder.where(), "a tile of shape ", type.shape, " does not broadcast to ", shape,
            type.shape.size() > shape.size() && product(type.shape) == product(shape)
                ? "; a reduction keeps its axis, which squeeze() drops"
                : "");
  }
  if (!type.shape.empty() && type.shape.size() < shape.size()) {
    type.shape.insert(type.shape.begin(), shape.size() - type.shape.size(), 1);
    value = recorder.emit(ir::Reshape{value}, type);
  }
  return recorder.emit(ir::Broadcast{value}, {type.dtype, shape});
}

Value tile_value(Recorder& recorder, const Term& term) {
  return converted(recorder, term, common_type(recorder, {term}));
}

Value index_value(Recorder& recorder, const Term& term, const char* role) {
  if (!is_integer(term.dtype) || !term.shape.empty()) {
    fail_at(recorder.where(), role, " must be an integer scalar, not ", describe(term.dtype, term.shape));
  }
  return converted(recorder, term, i64);
}

int checked_axis(const Recorder& recorder, int axis, size_t rank) {
  auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count) fail_at(recorder.where(), "there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Shape checked_permutation(const Recorder& recorder, const std::vector<int>& axes, size_t rank) {
  Shape order;
  for (int axis : axes) order.push_back(checked_axis(recorder, axis, rank));
  if (!is_permutation(order, rank)) fail_at(recorder.where(), order, " does not name each of ", rank, " axes once");
  return order;
}

void check_tile_shape(const Recorder& recorder, const Shape& shape) {
  if (shape.size() > ir::max_rank) fail_at(recorder.where(), "a tile has at most ", ir::max_rank, " axes, not ", shape);
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 1) fail_at(recorder.where(), "a tile's extents must be positive, not ", shape);
    if (extent > max_tile_elements / count) {
      fail_at(recorder.where(), "a tile of shape ", shape, " is past the limit of ", max_tile_elements, " elements");
    }
    count *= extent;
  }
}

ir::Value condition_value(Recorder& recorder, const Term& term, const char* function) {
  if (term.dtype != boolean || !term.shape.empty()) {
    fail_at(recorder.where(), function, " takes a bool scalar, not ", describe(term.dtype, term.shape),
            "; to choose by element, use where()");
  }
  return converted(recorder, term, boolean);
}

}  // namespace tegula::detail
