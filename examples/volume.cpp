// Renders a volume by marching rays through it, with a texture and again with gathers, and times both on a GPU.
// With a path as its argument, it also writes the picture there, as PPM.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>

#include "tegula/tegula.h"

using namespace tegula;

/// One ray for each pixel of image (H,W,3), from a corner of the unit cube. `density_at` takes a point in that cube.
void march(const Tensor& image, int steps, const std::function<Tile(const std::array<Tile, 3>&)>& density_at) {
  auto [i, j] = grid({ceil_div(image.size(0), 16), ceil_div(image.size(1), 8)}, {.fast_math = true});
  Tile up = 0.5 - (i * 16 + arange(16)).to(f32).unsqueeze(1) / image.size(0).to(f32);
  Tile right = (j * 8 + arange(8)).to(f32) / image.size(1).to(f32) - 0.5;
  Tile colour = zeros({16, 8, 3}, f32), light = full({16, 8}, 1, f32), channel = arange(3).to(f32);
  for (Tile step : range(steps)) {
    Tile depth = (step.to(f32) + 0.5) / steps - 0.5;
    Tile density = density_at({0.5 + 0.8 * depth - 0.6 * right, 0.5 + 0.866 * up + 0.5 * (0.6 * depth + 0.8 * right),
                               0.5 - 0.5 * up + 0.866 * (0.6 * depth + 0.8 * right)});
    Tile absorbed = light * (1 - exp(density * (-60.0 / steps)));
    colour += absorbed.unsqueeze(2) * (0.3 - 1.1 * depth + 0.5 * (density.unsqueeze(2) - 0.3) * (1 - channel));
    light -= absorbed;
  }
  store(image.tile({16, 8, 3}, {i, j, 0}), colour);
}

void by_texture(Texture volume, Tensor image, int steps) {
  march(image, steps, [&](const auto& at) { return sample(volume, {at[0], at[1], at[2]}).squeeze(2); });
}

void by_gathers(Tensor volume, Tensor image, int steps) {
  march(image, steps, [&](const auto& at) {
    std::array<Tile, 3> low, share;
    for (int axis = 0; axis < 3; ++axis) {
      Tile position = at[axis] * volume.size(axis).to(f32) - 0.5;
      low[axis] = floor(position).to(i32);
      share[axis] = position - floor(position);
    }
    auto texel = [&](int z, int y, int x) { return load(volume.at(low[0] + z, low[1] + y, low[2] + x, 0)).fill(0); };
    auto row = [&](int z, int y) { return lerp(texel(z, y, 0), texel(z, y, 1), share[2]); };
    auto plane = [&](int z) { return lerp(row(z, 0), row(z, 1), share[1]); };
    return lerp(plane(0), plane(1), share[0]);
  });
}

/// A gyroid's surface inside a ball, denser towards its centre.
Array gyroid(int64_t size, Device device) {
  Array volume = Array::empty({size, size, size, 1}, f32, device);
  Kernel([](Tensor volume) {
    auto [k, j, i] = grid({volume.size(0), volume.size(1), ceil_div(volume.size(2), 128)});
    auto centred = [&](const Tile& index) { return (index.to(f32) + 0.5) / volume.size(0).to(f32) - 0.5; };
    Tile z = centred(k), y = centred(j), x = centred(i * 128 + arange(128)), radius = sqrt(x * x + y * y + z * z);
    Tile level = sin(26 * x) * cos(26 * y) + sin(26 * y) * cos(26 * z) + sin(26 * z) * cos(26 * x);
    Tile density = sigmoid(12 - 40 * abs(level)) * sigmoid(200 * (0.45 - radius)) * (1.6 - 2 * radius);
    store(volume[k][j].tile({128, 1}, {i, 0}), density.unsqueeze(1));
  })(volume);
  return volume;
}

double median_microseconds(const std::function<void()>& work) {
  std::vector<double> times;
  for (int run = 0; run < 9; ++run) {
    Event start = Stream().record();
    work();
    times.push_back(1e6 * Stream().record().seconds_since(start));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

int main(int count, char** arguments) {
  Device device = Device::best();
  bool is_gpu = device.kind() == Device::Kind::cuda;
  int size = is_gpu ? 512 : 32, pixels = is_gpu ? 1024 : 32;
  Array volume = gyroid(size, device);
  Texels texels(volume, {.outside = TextureOptions::Outside::zeros, .normalised = true});
  Array first = Array::empty({pixels, pixels, 3}, f32, device), second = Array::empty(first.shape(), f32, device);
  Kernel textured(by_texture), gathered(by_gathers);
  textured(texels, first, size);
  gathered(volume, second, size);

  std::vector<float> picture = first.to_vector<float>(), other = second.to_vector<float>();
  float difference = 0;
  for (size_t i = 0; i < picture.size(); ++i) difference = std::max(difference, std::abs(picture[i] - other[i]));
  std::printf("the two pictures differ by at most %.4f\n", difference);
  if (is_gpu) {
    std::printf("by texture: %.0f us\n", median_microseconds([&] { textured(texels, first, size); }));
    std::printf("by gathers: %.0f us\n", median_microseconds([&] { gathered(volume, second, size); }));
  }
  if (count > 1) {
    std::ofstream file(arguments[1], std::ios::binary);
    file << "P6 " << pixels << ' ' << pixels << " 255\n";
    for (float value : picture) file.put(static_cast<char>(std::lround(255 * std::clamp(value, 0.F, 1.F))));
  }
  return difference < 0.02 && std::ranges::max(picture) > 0.3 ? 0 : 1;
}
