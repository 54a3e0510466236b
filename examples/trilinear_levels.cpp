// Trilinear interpolation three times: with tiles, with offsets and masks, and with threads.
#include <iostream>

#include "reference.h"
#include "tegula/tegula.h"

using namespace tegula;

// feats (N,8,F), points (N,3) in [-1,1], out (N,F)
void trilinear_tiles(Tensor feats, Tensor points, Tensor out) {
  auto [i, j] = grid(out.tiles({4, 128}));
  Tile t = (load(points.unsqueeze(2).tile({4, 3, 1}, {i, 0, 0})) + 1) / 2;
  Tile f = load(feats.tile({4, 8, 128}, {i, 0, j}));
  for (int axis = 0; axis < 3; ++axis) {
    auto [low, high] = split<2>(f, 1);
    f = lerp(low, high, t.slice(1, axis, axis + 1));
  }
  store(out.tile({4, 128}, {i, j}), f.squeeze(1));
}

template <class Coordinate, class Corner>
Tile blend(Coordinate coordinate, Corner corner) {
  std::vector<Tile> f;
  f.reserve(8);
  for (int c = 0; c < 8; ++c) f.push_back(corner(c));
  for (int axis = 0, half = 4; axis < 3; ++axis, half /= 2) {
    Tile t = (coordinate(axis) + 1) / 2;
    for (int c = 0; c < half; ++c) f[c] = lerp(f[c], f[c + half], t);
  }
  return f[0];
}

void trilinear_offsets(Tensor feats, Tensor points, Tensor out) {
  Tile count = out.size(0), features = out.size(1);
  auto [i, j] = grid({ceil_div(count, 4), ceil_div(features, 128)});
  Tile n = (i * 4 + arange(4)).unsqueeze(1), f = j * 128 + arange(128), inside = n < count && f < features;
  Tile value = blend([&](int axis) { return load(points.data() + n * 3 + axis, {.mask = n < count}); },
                     [&](int c) { return load(feats.data() + (n * 8 + c) * features + f, {.mask = inside}); });
  store(out.data() + n * features + f, value, {.mask = inside});
}

void trilinear_threads(Tensor feats, Tensor points, Tensor out) {
  auto [i, j] = grid(out.tiles({16, 16}), {.threads = 256});
  for (Thread t : threads()) {
    auto [y, x] = t.index({16, 16});
    Tile n = i * 16 + y, f = j * 16 + x;
    exit_if(n >= out.size(0) || f >= out.size(1));
    out(n, f) = blend([&](int axis) -> Tile { return points(n, axis); }, [&](int c) -> Tile { return feats(n, c, f); });
  }
}

Array waves(const Shape& shape, Device device) {
  static const Kernel kernel([](Tensor x) {
    auto [i] = grid(x.tiles({1024}));
    store(x.tile({1024}, {i}), sin(i * 1024 + arange(1024)));
  });
  Array array = Array::empty(shape, f32, device);
  kernel(array.as_strided({array.element_count()}, {1}));
  return array;
}

int main() try {
  for (Device device : {Device::best(), Device::cpu(), Device::sim()}) {
    Array feats = waves({37, 8, 140}, device), points = waves({37, 3}, device);
    for (auto kernel : {trilinear_tiles, trilinear_offsets, trilinear_threads}) {
      Array out = Array::zeros({37, 140}, f32, device);
      Kernel{kernel}(feats, points, out);
      if (reference::error_of(out, reference::trilinear(feats, points)) > reference::tolerance(f32)) return 1;
    }
  }
  std::cout << "all three levels match the reference on every device\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
