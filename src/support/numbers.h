// Element types' properties, the 16-bit floats, and arithmetic on shapes.
#pragma once

#include <array>
#include <cstdint>

#include "tegula/types.h"

namespace tegula {

inline constexpr std::array all_dtypes{boolean, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64};

constexpr bool is_signed(DType dtype) { return dtype >= i8 && dtype <= i64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= u8 && dtype <= u64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }

constexpr bool is_fp8(DType dtype) { return dtype == e4m3 || dtype == e5m2; }
/// The floats that compute in f32.
constexpr bool is_narrow_float(DType dtype) { return is_fp8(dtype) || is_half(dtype); }

/// The limits of an integer type or bool. For u64, `highest` stops at the largest i64.
int64_t lowest(DType dtype);
int64_t highest(DType dtype);

/// `dtype` is a narrow float. Rounds to the nearest, ties to even. The 8-bit floats saturate.
uint16_t narrow_from_float(float value, DType dtype);
float float_from_narrow(uint16_t bits, DType dtype);

int64_t product(const Shape& shape);
/// The strides of a dense row-major array.
Shape dense_strides(const Shape& shape);
/// The coordinates of the element at a row-major index.
Shape coordinates_of(int64_t index, const Shape& shape);
int64_t dot_product(const Shape& coordinates, const Shape& strides);
/// The entries of `values` in the given order.
Shape permuted(const Shape& values, const Shape& order);
Shape inverse_permutation(const Shape& order);
bool is_permutation(const Shape& order, size_t rank);
/// Steps `coordinates` on in row-major order. Returns false after the last.
bool advance(Shape& coordinates, const Shape& shape);

constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// The largest power of two, up to `limit`, that divides `value`.
constexpr int64_t power_of_two_in(int64_t value, int64_t limit) {
  auto bits = static_cast<uint64_t>(value | limit);
  return static_cast<int64_t>(bits & (~bits + 1));
}

inline Shape with_extent(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

}  // namespace tegula
