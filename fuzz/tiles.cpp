// Expressions over tiles: arithmetic, movements, reductions and control.
#include <algorithm>
#include <numeric>

#include "generator.h"
#include "ir/signature.h"
#include "support/numbers.h"

namespace tegula::fuzz {

void Generator::write_tiles(const Tensor& out) {
  threads_ = choose_.among({0, 0, 32, 64, 96, 256});
  blocks_ = threads_ == 0 && choose_.rarely(8) ? choose_.among({2, 4}) : 0;
  most_elements_ = choose_.rarely(12) ? 3000 : 300;
  GridOptions options{.threads = threads_, .blocks = blocks_, .stages = choose_.among({0, 0, 0, 0, 3, 1})};
  options.fast_math = choose_.rarely(6);
  // A large grid lets several indices share a block. Most of them write past the result's end, and so nothing.
  int64_t spare_indices = most_elements_ < 1000 && choose_.rarely(200) ? ir::few_indices : 0;
  Tile i = scalars_.emplace_back(grid({out.size(0) + spare_indices}, options)[0]);
  Shape shape{1, 1, 1};
  for (int tries = 0; tries < 4; ++tries) {
    int axis = 2 - choose_.below(3);
    shape[axis] = extent_for(shape, axis);
  }
  write(out[i], tile(shape, choose_.among({1, 2, 2, 3, 3, 4})));
}

int64_t Generator::extent_for(const Shape& shape, int axis) {
  return std::min(choose_.among<int64_t>({1, 2, 3, 4, 5, 6, 8, 8, 12, 16, 16, 24, 32, 33, 64}),
                  std::max<int64_t>(most_elements_ / product(with_extent(shape, axis, 1)), 1));
}

Tile Generator::tile(const Shape& shape, int depth) {
  int kind = choose_.below(depth == 0 ? 5 : 20);
  if (kind < 3) return choose_.rarely(8) ? shifted_windows(shape) : loaded(shape);
  if (kind == 3) {
    Tile numbers = index(shape, 1 + choose_.below(3));
    return small((choose_.rarely(16) ? random_bits(any_scalar(), numbers) : numbers) % 1009).broadcast_to(shape);
  }
  if (kind == 4 && is_smooth_) return through_pointer(shape);
  if (kind == 4)
    return choose_.rarely(5) ? sampled(shape) : choose_.rarely(4) ? through_ring(shape) : through_pointer(shape);
  if (kind == 5) return gathered(shape, depth);
  if (kind < 10 && is_smooth_) return smoothly_combined(shape, depth);
  if (kind < 10) return combined(shape, depth);
  if (kind < 15) return choose_.rarely(8) ? shifted_slices(shape, depth) : moved(shape, depth);
  if (kind < 18 && is_smooth_) return smoothly_reduced(shape, depth);
  if (kind < 18) return choose_.rarely(6) ? sorted(shape, depth) : reduced(shape, depth);
  ++loops_;
  Tile result = is_smooth_ && choose_.rarely(3) ? recurrence(shape, depth) : controlled(shape, depth);
  --loops_;
  return result;
}

Tile Generator::combined(const Shape& shape, int depth) {
  Tile a = tile(shape, depth - 1);
  int kind = choose_.below(12);
  if (kind == 0) return a.fill(choose_.below(3));
  if (kind == 1) return small(a.to(choose_.among({f32, f16, bf16, i8, u8, i64, f64, boolean, e4m3, u32})));
  if (kind == 2) return where(condition(shape, choose_.below(3)), a, 1);
  if (kind == 3 || kind == 9) return through_threads(a);
  if (kind >= 10) return computed(a);
  Tile b = tile(shape, depth - 1);
  switch (kind) {
    case 4: return small(a + b);
    case 5: return small(a * b);
    case 6: return small(floor((a.to(f32) - b.to(f32)) * 0.5));
    case 7: return maximum(a, b);
    default: return where(a < b, a, 1);
  }
}

Tile Generator::moved(const Shape& shape, int depth) {
  int kind = choose_.below(5), axis = choose_.below(3);
  if (kind == 0) {
    std::vector<int> order = any_order();
    return tile(permuted(shape, inverse_permutation({order.begin(), order.end()})), depth - 1).permute(order);
  }
  if (kind == 1) {
    int64_t extra = product(shape) > most_elements_ ? 0 : choose_.among<int64_t>({1, 3, shape[axis], shape[axis]});
    int64_t start = choose_.below(2) * extra;
    return tile(with_extent(shape, axis, shape[axis] + extra), depth - 1).slice(axis, start, start + shape[axis]);
  }
  if (kind == 2 && shape[axis] > 1) {
    int64_t seam = choose_.rarely(2) ? shape[axis] / 2 : 1 + choose_.below(shape[axis] - 1);
    Tile first = tile(with_extent(shape, axis, seam), depth - 1);
    return join({first, tile(with_extent(shape, axis, shape[axis] - seam), depth - 1)}, axis);
  }
  if (kind == 3) return tile(with_extent(shape, axis, 1), depth - 1).broadcast_to(shape);
  Shape from = shape;
  int64_t factor = std::gcd(from[axis], choose_.among<int64_t>({2, 4, 3, 8, 12, 64}));
  from[axis] /= factor;
  from[choose_.below(3)] *= factor;
  return tile(from, depth - 1).reshape(shape);
}

Tile Generator::shifted_slices(const Shape& shape, int depth) {
  Shape with_halo = shape;
  for (int64_t& extent : with_halo) extent += choose_.among({0, 2, 1, 4});
  Tile source = tile(product(shape) > most_elements_ ? shape : with_halo, depth - 1), total = zeros(shape, exact());
  if (choose_.rarely(2)) source = source.fill(choose_.below(2));
  for (int taps = choose_.among({2, 4, 9}); taps > 0; --taps) {
    Tile tap = source;
    for (int axis = 0; axis < 3; ++axis) {
      int64_t start = choose_.below(source.size(axis) - shape[axis] + 1);
      tap = tap.slice(axis, start, start + shape[axis]);
    }
    total += taps * tap.to(exact());
  }
  return small(total);
}

Tile Generator::reduced(const Shape& shape, int depth) {
  int kind = choose_.below(9), axis = choose_.below(3);
  if (kind == 8 && blocks_ == 0 && shape[0] <= 3 && (is_float(x_.dtype()) || x_.dtype() == i8)) {
    int64_t inner = choose_.among({16, 3, 32, 20});
    Tile a = tile({shape[0], shape[1], inner}, depth - 1).fill(0), b = tile({1, inner, shape[2]}, depth - 1).fill(1);
    return small(dot(a, b));
  }
  Tile source = tile(kind == 6 || kind == 7 ? shape : with_extent(shape, axis, extent_for(shape, axis)), depth - 1);
  switch (kind) {
    case 1:
      return small(choose_.rarely(3) ? any(source > 4, axis) + all(source, axis) : amax(source, axis))
          .broadcast_to(shape);
    case 2: return small(choose_.rarely(3) ? prod(source.to(i32), axis) % 7 : amin(source, axis)).broadcast_to(shape);
    case 3: return small(choose_.rarely(2) ? argmin(source, axis) : argmax(source, axis)).broadcast_to(shape);
    case 4: return small(sum(source)).broadcast_to(shape);
    case 5: return reduced_by_own_function(source.to(i32), axis).broadcast_to(shape);
    case 6:
    case 7: return scanned(source, axis);
    default: return small(sum(source, axis)).broadcast_to(shape);
  }
}

Tile Generator::reduced_by_own_function(const Tile& source, int axis) {
  int kind = choose_.below(3);
  if (kind == 0) return small(reduce(source, axis, 0, [](const Tile& a, const Tile& b) { return a + b; }));
  // The largest element, and how often it occurs.
  Tile modulus = any_scalar().to(i32) * 0 + 64;
  auto merge = [&](const auto& a, const auto& b) {
    Tile top = maximum(a[0], b[0]);
    return std::vector{top, (where(a[0] == top, a[1], 0) + where(b[0] == top, b[1], 0)) & (modulus - 1)};
  };
  return small(reduce({abs(source) & 7, full(source.shape(), 1, i32)}, axis, {-1, 0}, merge)[kind - 1]);
}

Tile Generator::scanned(const Tile& source, int axis) {
  ScanOptions options{.reverse = choose_.rarely(3)};
  int kind = choose_.below(7);
  if (kind < 2) return small(cumsum(source, axis, options));
  if (kind < 4) return kind == 2 ? cummin(source, axis, options) : cummax(source, axis, options);
  if (kind == 4) return small(cumprod(source.to(i32) | 1, axis, options) % 7);
  // Integers wrap, so these steps of a recurrence compose exactly, and they do not commute.
  Tile modulus = any_scalar().to(i32) * 0 + 64;
  auto then = [&](const auto& a, const auto& b) {
    return std::vector{a[0] * b[0], (a[1] * b[0] + b[1]) & (modulus - 1)};
  };
  return small(scan({source.to(i32) | 1, abs(source.to(i32)) & 63}, axis, {1, 0}, then, options)[kind - 5]);
}

Tile Generator::sorted(const Shape& shape, int depth) {
  int kind = choose_.below(5), axis = choose_.below(3);
  if (kind < 2) {
    Tile source = tile(shape, depth - 1).to(i32);
    source = source.to(choose_.among({i32, f32, i64, bf16}));
    SortOptions options{.descending = choose_.rarely(2)};
    return small(kind == 0 ? sort(source, axis, options) : argsort(source.to(i32), axis, options));
  }
  int64_t extent = extent_for(shape, axis);
  Tile source = tile(with_extent(shape, axis, kind == 2 ? std::max(extent, shape[axis]) : extent), depth - 1).to(i32);
  if (kind == 2) {
    TopK best = top_k(source, axis, shape[axis]);
    return small(best.values + best.indices);
  }
  Tile indices = kind == 3 ? tile(shape, depth - 1).to(i32) - 1 : (index(shape, 2) % 9).broadcast_to(shape);
  return small(take_along(source, indices, axis));
}

Tile Generator::controlled(const Shape& shape, int depth) {
  Tile result = tile(shape, depth - 1), other = result;
  int kind = choose_.below(6);
  if (kind == 0) {
    Tile first = any_scalar(), differs = first != choose_.below(3);
    when(differs, [&] { result = tile(shape, depth - 1).fill(1); }).otherwise([&] {
      if (choose_.rarely(2)) result = small(result + 1);
    });
  } else if (kind == 1) {
    Tile left = small(sum(result).fill(0)).to(i32) % 3;
    loop_while([&] { return left > 0; },
               [&] {
                 result = small(result + left);
                 left -= 1;
               });
  } else if (kind == 4) {
    // A counter bounds the loop, and the data may end it sooner.
    Tile k = full({}, choose_.among({0, 1, -2}), choose_.among({i32, i64})), end = any_scalar() + 3;
    int scale = choose_.among({1, 2, 3}), step = choose_.among({1, 2});
    bool may_stop = choose_.rarely(2), reaches_end = choose_.rarely(2);
    result = result.fill(1);
    loop_while(
        [&] {
          Tile is_inside = reaches_end ? k * scale <= minimum(end, 5) : k * scale < minimum(end, 5);
          return may_stop ? is_inside && sum(result.to(i32)) % 5 != 0 : is_inside;
        },
        [&] {
          result = small(result + abs(k) + tile(shape, depth - 1).fill(0));
          k += step;
        });
    result = small(result + abs(k));
  } else if (kind == 5) {
    // Nothing in the loop reads the total, so its threads need not combine their parts until the end.
    int axis = choose_.below(3), combiner = choose_.below(3);
    Tile total = result.fill(0).to(exact(f32));
    for (Tile k : range(minimum(any_scalar() + 1, 3))) {
      scalars_.push_back(k);
      Tile terms = tile(with_extent(shape, axis, extent_for(shape, axis)), depth - 1).fill(1).to(exact(f32));
      total = combiner == 0   ? total + sum(terms, axis)
              : combiner == 1 ? maximum(total, amax(terms, axis))
                              : minimum(total, amin(terms, axis));
      scalars_.pop_back();
    }
    result = small(total);
  } else {
    Tile begin = choose_.rarely(3) ? any_scalar() - 1 : zeros({}, i64), end = any_scalar() + 1;
    int step = 1 + choose_.below(2), exit = choose_.below(8);
    // Skipping an iteration would carry its edges out of a branch.
    if (exit > 5) other = result = result.fill(1);
    for (Tile k : choose_.rarely(4) ? range(minimum(end, 3), begin, -step) : range(begin, minimum(end, 3), step)) {
      scalars_.push_back(k);
      std::swap(result, other);
      if (exit == 6) continue_if(sum(result.to(i32)) % 2 == 0);
      if (exit == 7) break_if(any_scalar() > 0);
      result = small(result + k + tile(shape, depth - 1).fill(0));
      scalars_.pop_back();
    }
  }
  return choose_.rarely(4) ? other : result;
}

}  // namespace tegula::fuzz
