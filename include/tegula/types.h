#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace tegula {

/// Extents, outermost axis first.
using Shape = std::vector<int64_t>;

/// The type of an element. e4m3 and e5m2 are the 8-bit floats.
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64 };
using enum DType;

/// Bytes that one element takes in memory.
int size_of(DType dtype);
bool is_float(DType dtype);
/// "f32", "bool" and so on.
std::string to_string(DType dtype);

/// "(3,4)"
std::string to_string(const Shape& shape);
/// The shape to which both broadcast by NumPy's rules, if there is one.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// The element type that matches a C++ number type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "this C++ type matches no element type");
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

/// The quotient rounded down, for any signs. Tiles have the same three functions.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
/// The quotient rounded up, for any signs.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }
/// The remainder that has the sign of `b`.
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }

}  // namespace tegula
