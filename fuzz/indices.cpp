// Integer arithmetic, on which the compiler reasons about ranges, bits and contiguity.
#include "generator.h"

namespace tegula::fuzz {

Tile Generator::index(const Shape& shape, int depth) {
  if (depth == 0) {
    int kind = choose_.below(6), axis = choose_.below(std::ssize(shape));
    if (kind == 4) return x_.size(axis);
    if (kind == 5) return any_scalar();
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    return arange(shape[axis]).reshape(line);
  }
  int kind = choose_.below(20);
  Tile a = index(shape, depth - 1);
  auto number =
      choose_.among<int64_t>({1, 2, 3, 4, 8, 16, 5, 31, 32, 0, -1, -4, 100, 1 << 16, INT32_MAX, int64_t{1} << 40});
  Tile b = choose_.rarely(3) ? index(shape, depth - 1) : full({}, number, i64);
  if (choose_.rarely(4)) std::swap(a, b);
  switch (kind) {
    case 0:
    case 1: return a + b;
    case 2:
    case 3: return a * b;
    case 4: return a - b;
    case 5: return a / b;
    case 6: return a % b;
    case 7: return a & b;
    case 8: return a ^ b;
    case 9: return a | b;
    case 10: return a >> b;
    case 11: return a << b;
    case 12: return minimum(a, b);
    case 13: return maximum(a, b);
    case 14: return choose_.rarely(2) ? floor_div(a, b) : ceil_div(a, b);
    case 15: return choose_.rarely(2) ? abs(a) : floor_mod(-a, b);
    case 16: return where(condition(shape, depth - 1), a, ~b);
    default: {
      DType narrow = choose_.among({i32, u32, i8, u8, i16, u16, u64});
      Tile x = a.to(narrow), y = b.to(narrow);
      return (kind == 17 ? x + y : kind == 18 ? x * y / y : maximum(x - y, y) >> 1).to(i64);
    }
  }
}

Tile Generator::condition(const Shape& shape, int depth) {
  Tile a = index(shape, depth), b = index(shape, choose_.below(2));
  switch (choose_.below(depth > 0 ? 7 : 5)) {
    case 0: return a < b;
    case 1: return a >= b;
    case 2: return a + 3 <= b;
    case 3: return a != b;
    case 4: return a == b;
    case 5: return a < b && condition(shape, depth - 1);
    default: return a > b || !condition(shape, depth - 1);
  }
}

}  // namespace tegula::fuzz
