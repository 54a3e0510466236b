// The ways to read and write memory.
#include "generator.h"

namespace tegula::fuzz {

std::vector<int> Generator::any_order() {
  std::vector<int> order{0, 1, 2};
  for (int i = 1; i < 3; ++i) std::swap(order[i], order[i - choose_.below(i + 1)]);
  return order;
}

Tile Generator::origin() {
  // Mostly zero, since frequent offsets would leave most tiles wholly absent.
  if (!choose_.rarely(3)) return zeros({}, i64);
  Tile steps = any_scalar() * choose_.among({0, 1, 1, 8, 4});
  return steps + choose_.among({0, 0, 0, -2, -1, 1});
}

Tensor Generator::narrowed(const Tensor& tensor) {
  if (!choose_.rarely(5)) return tensor;
  int axis = choose_.below(tensor.rank());
  Tile start = origin();
  return tensor.narrow(axis, start, tensor.size(axis) - choose_.among({0, 3, 8, -2}));
}

Tile Generator::loaded(const Shape& shape) {
  Tensor from = choose_.rarely(3) ? y_ : x_;
  if (!tile_index_.empty() && !choose_.rarely(4)) return load(own_tile(from, shape));
  if (choose_.rarely(3)) from = from.permute(any_order());
  if (choose_.rarely(10)) {
    // Splitting an axis takes any strides.
    from = from.reshape({from.size(0), from.size(1), 1, -1}).permute({2, 0, 1, 3})[0];
  }
  Tensor part = narrowed(from);
  Tile first = origin(), second = origin(), third = origin();
  if (shape[0] == 1 && choose_.rarely(2))
    return load(part[first].window({shape[1], shape[2]}, {second, third})).unsqueeze(0).to(x_.dtype());
  return load(part.window(shape, {first, second, third})).to(x_.dtype());
}

Tile Generator::shifted_windows(const Shape& shape) {
  Tensor part = narrowed(choose_.rarely(3) ? x_.permute(any_order()) : x_);
  Tile first = origin(), second = origin(), third = origin(), total = zeros(shape, exact());
  bool is_in_loop = choose_.rarely(3), fills = is_in_loop || choose_.rarely(2);
  auto tap = [&](const Operand& across) {
    int deeper = choose_.among({0, 0, 0, 1}), down = choose_.among({0, 1, -1, 2});
    Tile loaded = load(part.window(shape, {first + deeper, second + down, third + across}));
    return (fills ? loaded.fill(choose_.among({0, 0, 0, 2})) : loaded).to(exact());
  };
  for (int taps = choose_.among({2, 3, 6}); taps > 0; --taps) total += taps * tap(choose_.among({0, 1, -1, -2}));
  if (is_in_loop) {
    for (Tile across : range(-1, 2)) total += tap(across) * (across + 2).to(i32);
  }
  return small(total);
}

Tile Generator::gathered(const Shape& shape, int depth) {
  std::vector<Operand> at;
  for (int axis = 0, steered = choose_.below(3); axis < 3; ++axis) {
    Shape line{1, 1, 1};
    line[axis] = shape[axis];
    if (axis != steered) {
      at.emplace_back(arange(shape[axis]).reshape(line));
    } else if (choose_.rarely(2)) {
      at.emplace_back(tile(choose_.rarely(2) ? line : shape, depth - 1).to(i32) * 3 - 1);
    } else {
      at.emplace_back(index(shape, 2) % 23);
    }
  }
  return load(x_.at(at)).broadcast_to(shape);
}

/// At multiples of a quarter of a texel, the filter's weights are exact.
Tile Generator::sampled(const Shape& shape) {
  Tile down = (index(shape, 1) % 23).to(f32) * 0.25, across = (index(shape, 2) % 23).to(f32) * 0.25;
  Tile texels = sample(texture_, {down.broadcast_to(shape), across});
  return small(16 * sum(texels, 3).squeeze(3));
}

/// The sum of a few windows, which a producer fetches.
Tile Generator::through_ring(const Shape& shape) {
  if (loops_ > 0 || blocks_ > 0 || threads_ % 128 != 0) return loaded(shape);
  Tensor from = narrowed(choose_.rarely(3) ? x_.permute(any_order()) : x_);
  Tile count = minimum(any_scalar() + 2, 5), down = origin(), across = origin(),
       total = zeros({shape[1], shape[2]}, i32);
  Ring ring(1 + choose_.below(3));
  roles(
      [&] {
        for (Tile k : range(count)) ring.put({from[k].window({shape[1], shape[2]}, {down, across})});
      },
      [&] {
        for (Tile k : range(count)) {
          total += ring.take()[0].to(i32) * (k + 1).to(i32);
          ring.release();
        }
      });
  return small(total).broadcast_to(shape);
}

Tile Generator::through_pointer(const Shape& shape) {
  Pointer pointer = x_.data();
  Tile inside = full({}, true, boolean);
  for (int axis = 0; axis < 3; ++axis) {
    Shape line{1, 1, 1};
    line[axis] = shape[axis];
    Tile at = choose_.rarely(4) ? index(shape, 2) : arange(shape[axis]).reshape(line) + origin();
    inside = inside && at >= 0 && at < x_.size(axis);
    pointer += at * x_.stride(axis);
  }
  return load(pointer, {.mask = inside, .other = choose_.below(3)}).broadcast_to(shape);
}

void Generator::update(const Tensor& out, const Window& window, const Tile& value) {
  int kind = is_smooth_ ? choose_.among({0, 4}) : choose_.below(7);
  if (kind == 6) {
    atomic_store(window, value);
    release_fence();
    Tile seen = atomic_load(window);
    acquire_fence();
    return store(window, seen + load(window));
  }
  if (kind < 3) {
    // Many elements update a few addresses. The old values depend on the order, so they are not used.
    Window few = out.at(0, 0, floor_mod(index(value.shape(), 2), 5).broadcast_to(value.shape()));
    if (!is_float(out.dtype()) && choose_.rarely(2)) {
      std::array{atomic_and, atomic_or, atomic_xor}[kind](few, value);
      return;
    }
    if (kind == 0) atomic_add(few, value);
    if (kind == 1) atomic_min(few, value);
    if (kind == 2) atomic_max(few, value + 10);
    return;
  }
  Tile old = kind == 3   ? atomic_add(window, value)
             : kind == 4 ? atomic_exchange(window, value)
                         : atomic_compare_exchange(window, value + 10, value);
  store(window, load(window) + 2 * old);
}

/// The parts lie side by side or overlap, so that some need a barrier between them and some do not.
void Generator::write_in_parts(const Tensor& out, const Tile& value, const Tile& start) {
  Shape shape = value.shape();
  int64_t step = std::max<int64_t>(shape[2] + choose_.among({0, -1, 1, -4}), 1);
  auto part = [&](const Tile& k) { return out.window(shape, {0, 0, start + step * k}); };
  auto write_part = [&](const Tile& k) {
    store(part(k), small(value + k));
    if (choose_.rarely(3)) store(part(k), small(load(part(k - choose_.below(2))).fill(1) + 1));
  };
  if (choose_.rarely(2)) {
    for (Tile k : range(3)) write_part(k);
  } else {
    for (int k = 0; k < 3; ++k) write_part(full({}, k, i64));
  }
}

void Generator::write(const Tensor& out, const Tile& value) {
  Shape shape = value.shape();
  Tile start = origin();
  Window window = out.window(shape, {0, 0, start});
  switch (choose_.below(8)) {
    case 3: return write_in_parts(out, value, start);
    case 4: {
      // Backwards along one axis.
      Tile rows = arange(shape[0]).reshape({-1, 1, 1}), columns = arange(shape[1]).reshape({1, -1, 1});
      return store(out.at(rows, out.size(1) - 1 - columns, arange(shape[2]) + start), value);
    }
    case 5:
      store(window, value);
      // The block reads what other threads of it have written.
      return store(window, small(load(window) + load(out.window(shape, {0, 1, start + 1})).fill(1)));
    case 6:
      if (out.dtype() != i32 && out.dtype() != i64 && out.dtype() != f32 && out.dtype() != f64) break;
      return update(out, window, value);
    case 7: return store(narrowed(out).window(shape, {0, 0, 0}), value);
    default: break;
  }
  store(window, value);
}

}  // namespace tegula::fuzz
