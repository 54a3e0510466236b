#include "support/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tegula {

int size_of(DType dtype) {
  static constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return sizes[static_cast<size_t>(dtype)];
}

bool is_float(DType dtype) { return dtype >= e4m3; }

std::string to_string(DType dtype) {
  static constexpr std::array names{"bool", "i8",   "i16",  "i32", "i64",  "u8",  "u16", "u32",
                                    "u64",  "e4m3", "e5m2", "f16", "bf16", "f32", "f64"};
  return names[static_cast<size_t>(dtype)];
}

int64_t lowest(DType dtype) { return is_signed(dtype) ? -highest(dtype) - 1 : 0; }

int64_t highest(DType dtype) {
  if (dtype == boolean) return 1;
  if (size_of(dtype) == 8) return INT64_MAX;
  return (int64_t{1} << (8 * size_of(dtype) - (is_signed(dtype) ? 1 : 0))) - 1;
}

namespace {

struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : fraction_bits(dtype == f16    ? 10
                      : dtype == e4m3 ? 3
                                      : 2),
        least_exponent(dtype == e4m3 ? -6 : -14),
        sign(dtype == f16 ? 0x8000 : 0x80) {}
  int fraction_bits, least_exponent;
  uint32_t sign;
};

}  // namespace

uint16_t narrow_from_float(float value, DType dtype) {
  if (std::isnan(value)) return is_fp8(dtype) ? 0x7f : 0x7fff;
  auto bits = std::bit_cast<uint32_t>(value);
  if (dtype == bf16) return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  auto [fraction_bits, least_exponent, sign] = FloatFormat(dtype);
  // For f16, that limit has the bits of infinity.
  float magnitude = std::min(std::fabs(value), dtype == f16 ? 65536.0F : dtype == e4m3 ? 448.0F : 57344.0F);
  // Count units in the last place. A count that overflows carries into the exponent, as it should.
  int exponent = std::max(std::ilogb(magnitude), least_exponent);
  auto units = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent)));
  return static_cast<uint16_t>((std::signbit(value) ? sign : 0) |
                               (((exponent - least_exponent) << fraction_bits) + units));
}

float float_from_narrow(uint16_t bits, DType dtype) {
  if (dtype == bf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  auto [fraction_bits, least_exponent, sign] = FloatFormat(dtype);
  int rest = bits & static_cast<int>(sign - 1), field = rest >> fraction_bits,
      fraction = rest & ((1 << fraction_bits) - 1);
  int units = field == 0 ? fraction : fraction + (1 << fraction_bits);
  float magnitude = std::ldexp(static_cast<float>(units), std::max(field - 1, 0) + least_exponent - fraction_bits);
  if (dtype == e4m3 ? rest == 0x7f : field == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & sign) != 0 ? -magnitude : magnitude;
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
