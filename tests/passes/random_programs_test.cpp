// Seeded programs over movements, reductions, edges and control. The simulator and the GPU must give exactly what the
// reference interpreter gives. The elements are small whole numbers, so that floats are exact in any order.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "support/numbers.h"
#include "testing.h"

namespace tegula {
namespace {

constexpr int64_t max_elements = 3000, rank = 3, side = 40;

class Generator {
 public:
  Generator(uint32_t seed, Tensor x, Tile i) : engine_(seed), x_(std::move(x)), i_(i) {}

  Tile tile(const Shape& shape, int depth) {
    if (depth == 0) return below(8) == 0 ? indices(shape) : loaded(shape);
    int axis = below(rank);
    switch (below(13)) {
      case 11:
        return small(below(2) == 0 ? cumsum(tile(shape, depth - 1), axis) : cummax(tile(shape, depth - 1), axis));
      case 12: return gathered(shape, axis, depth);
      case 0: return binary(tile(shape, depth - 1), shape, depth);
      case 1: return permuted_from(shape, depth);
      case 2: return sliced_from(shape, axis, depth);
      case 3: return joined_from(shape, axis, depth);
      case 4: return reshaped_from(shape, depth);
      case 5:
      case 6: return reduced_from(shape, axis, depth);
      case 7: return tile(with(shape, axis, 1), depth - 1).broadcast_to(shape);
      case 8: return tile(shape, depth - 1).fill(below(3));
      case 9: return looped(shape, depth);
      default: return branched(shape, depth);
    }
  }

  Shape any_shape() {
    Shape shape(rank, 1);
    for (int tries = 0; tries < 5; ++tries) {
      int axis = below(rank);
      shape[axis] = extent_for(shape, axis);
    }
    return shape;
  }

  int below(int64_t count) { return static_cast<int>(engine_() % count); }

 private:
  static Shape with(Shape shape, int axis, int64_t extent) {
    shape[axis] = extent;
    return shape;
  }

  int64_t extent_for(const Shape& shape, int axis) {
    constexpr std::array extents{1, 2, 3, 4, 5, 6, 8, 8, 12, 16, 16, 24, 32, 33, 64};
    return std::min<int64_t>(extents[below(extents.size())],
                             std::max<int64_t>(max_elements / product(with(shape, axis, 1)), 1));
  }

  Tile small(const Tile& value) const { return (value.to(i32) % 7).to(x_.dtype()); }

  Tile indices(const Shape& shape) { return small(arange(product(shape)).reshape(shape) + i_); }

  Tile loaded(const Shape& shape) {
    std::vector<int> order = any_order();
    if (below(2) == 0) std::sort(order.begin(), order.end());
    std::vector<Operand> origin;
    origin.reserve(rank);
    for (int axis = 0; axis < rank; ++axis) origin.emplace_back(below(4) == 0 ? i_ * 5 - 2 : i_ * (8 * below(2)));
    return load(x_.permute(order).window(shape, origin));
  }

  Tile gathered(const Shape& shape, int axis, int depth) {
    std::vector<Operand> at;
    for (int each = 0; each < rank; ++each) {
      Shape line = with({1, 1, 1}, each, shape[each]);
      at.emplace_back(each == axis ? tile(below(2) == 0 ? line : shape, depth - 1).to(i32) * 3 - 1
                                   : arange(shape[each]).reshape(line));
    }
    return load(x_.at(at));
  }

  std::vector<int> any_order() {
    std::vector<int> order{0, 1, 2};
    for (int i = 1; i < rank; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  Tile binary(const Tile& a, const Shape& shape, int depth) {
    Tile b = tile(shape, depth - 1);
    switch (below(4)) {
      case 0: return small(a + b);
      case 1: return small(a * b);
      case 2: return maximum(a, b);
      default: return where(a < b, a, 1);
    }
  }

  Tile permuted_from(const Shape& shape, int depth) {
    std::vector<int> order = any_order();
    return tile(permuted(shape, inverse_permutation({order.begin(), order.end()})), depth - 1).permute(order);
  }

  Tile sliced_from(const Shape& shape, int axis, int depth) {
    int64_t extra = product(shape) > max_elements ? 0
                    : below(2) == 0               ? shape[axis]
                                                  : below(4),
            start = below(2) * extra;
    return tile(with(shape, axis, shape[axis] + extra), depth - 1).slice(axis, start, start + shape[axis]);
  }

  Tile joined_from(const Shape& shape, int axis, int depth) {
    if (shape[axis] == 1) return tile(shape, depth - 1);
    int64_t seam = below(2) == 0 ? shape[axis] / 2 : 1 + below(shape[axis] - 1);
    Tile first = tile(with(shape, axis, seam), depth - 1);
    return join({first, tile(with(shape, axis, shape[axis] - seam), depth - 1)}, axis);
  }

  Tile reshaped_from(const Shape& shape, int depth) {
    Shape from = shape;
    int giver = below(rank), taker = below(rank);
    int64_t factor = std::gcd(from[giver], int64_t{1} + below(12));
    from[giver] /= factor;
    from[taker] *= factor;
    return tile(from, depth - 1).reshape(shape);
  }

  Tile reduced_from(const Shape& shape, int axis, int depth) {
    Tile source = tile(with(shape, axis, extent_for(shape, axis)), depth - 1);
    int kind = below(3);
    Tile result = kind == 0 ? sum(source, axis) : kind == 1 ? amax(source, axis) : amin(source, axis);
    return small(result).broadcast_to(shape);
  }

  Tile looped(const Shape& shape, int depth) {
    Tile carried = tile(shape, depth - 1), other = carried;
    for (Tile k : range(i_)) {
      std::swap(carried, other);
      carried = small(carried + k + tile(shape, depth - 1));
    }
    return below(2) == 0 ? carried : other;
  }

  Tile branched(const Shape& shape, int depth) {
    Tile result = tile(shape, depth - 1);
    when(i_ != below(3), [&] { result = tile(shape, depth - 1); }).otherwise([&] {
      if (below(2) == 0) result = small(result + 1);
    });
    return result;
  }

  std::mt19937 engine_;
  Tensor x_;
  Tile i_;
};

void random_kernel(Tensor x, Tensor out, uint32_t seed) {
  constexpr std::array thread_counts{0, 0, 32, 64, 96, 256};
  auto index = grid({out.size(0)}, {.threads = thread_counts[seed % thread_counts.size()]});
  Generator generator(seed, x, index[0]);
  Shape shape = generator.any_shape();
  store(out[index[0]].window(shape, {0, 0, 0}), generator.tile(shape, 1 + generator.below(4)));
}

TEGULA_SUITE_ON(RandomPrograms, Device::cpu(), Device::sim(), Device::cuda());

TEST_P(RandomPrograms, AgreeWithTheReferenceInterpreter) {
  const char* wanted = std::getenv("TEGULA_RANDOM_PROGRAMS");
  uint32_t count = wanted != nullptr ? std::stoi(wanted) : device() == Device::cpu() ? 25 : 150, refused = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    constexpr std::array types{f32, i32, bf16, u8, f64, f16, i64};
    DType dtype = types[seed % types.size()];
    Shape shape{seed % 2 == 0 ? 9 : 16, seed % 3 == 0 ? 21 : 24, seed % 5 < 2 ? side - 3 : side};
    Integers values = random(shape, i64).to_vector<int64_t>();
    for (int64_t& value : values) value %= 7;
    Kernel kernel(random_kernel);
    auto run_on = [&](Device where) {
      Array out = Array::from(Integers(3 * product(shape), 99), {3, shape[0], shape[1], shape[2]}, dtype, where);
      kernel(Array::from(values, shape, dtype, where), out, seed);
      return values_of(out);
    };
    try {
      EXPECT_TRUE(run_on(device()) == run_on(Device::reference())) << "seed " << seed;
    } catch (const Error& error) {
      ++refused;
      EXPECT_TRUE(count_of(error.what(), "fill") + count_of(error.what(), "smaller tiles") > 0)
          << "seed " << seed << ": " << error.what();
    } catch (const std::logic_error& error) {
      ADD_FAILURE() << "seed " << seed << ": " << std::string(error.what()).substr(0, 300);
    }
  }
  EXPECT_LT(refused, count / 5);
}

}  // namespace
}  // namespace tegula
