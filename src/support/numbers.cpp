#include "support/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tegula {

int size_of(DType dtype) {
  static constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<size_t>(dtype)];
}

bool is_float(DType dtype) { return dtype >= f16; }

std::string to_string(DType dtype) {
  static constexpr std::array names{"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                    "u32",  "u64", "f16", "bf16", "f32", "f64"};
  return names[static_cast<size_t>(dtype)];
}

int64_t lowest(DType dtype) { return is_signed(dtype) ? -highest(dtype) - 1 : 0; }

int64_t highest(DType dtype) {
  if (dtype == boolean) return 1;
  if (size_of(dtype) == 8) return INT64_MAX;
  return (int64_t{1} << (8 * size_of(dtype) - (is_signed(dtype) ? 1 : 0))) - 1;
}

uint16_t half_from_float(float value, DType dtype) {
  if (std::isnan(value)) return 0x7fff;
  auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == bf16) return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  uint32_t sign = (bits >> 16) & 0x8000;
  float magnitude = std::fabs(value);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7c00);
  // Count units in the last place. A count of 2048 carries into the exponent, as it should.
  int exponent = std::max(std::ilogb(magnitude), -14);
  auto units = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + units));
}

float float_from_half(uint16_t bits, DType dtype) {
  if (dtype == bf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  int exponent = (bits >> 10) & 31;
  auto fraction = static_cast<float>(bits & 1023);
  float magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

int64_t product(const Shape& shape) {
  int64_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return count;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& extent = shape[a.size() - b.size() + axis];
    if (extent == 1) extent = b[axis];
    if (extent != b[axis] && b[axis] != 1) return std::nullopt;
  }
  return shape;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape coordinates_of(int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinates;
}

int64_t dot_product(const Shape& coordinates, const Shape& strides) {
  int64_t sum = 0;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) sum += coordinates[axis] * strides[axis];
  return sum;
}

Shape permuted(const Shape& values, const Shape& order) {
  Shape result;
  for (int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Shape inverse_permutation(const Shape& order) {
  Shape inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

bool is_permutation(const Shape& order, size_t rank) {
  if (order.size() != rank) return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (std::count(order.begin(), order.end(), static_cast<int64_t>(axis)) != 1) return false;
  }
  return true;
}

bool advance(Shape& coordinates, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++coordinates[axis] < shape[axis]) return true;
    coordinates[axis] = 0;
  }
  return false;
}

}  // namespace tegula
