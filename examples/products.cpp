// Four matrix products: a plain one, one with a fused epilogue, one with 4-bit weights, and a grouped one.
#include <cmath>
#include <iostream>

#include "linear_gelu.h"
#include "reference.h"

using namespace tegula;

struct Tiling {
  int64_t m, n, k;
  bool operator==(const Tiling&) const = default;
};

void matmul(Tensor a, Tensor b, Tensor c, Tiling t) {
  require(a.size(1) == b.size(0) && c.size(0) == a.size(0) && c.size(1) == b.size(1));
  auto A = a.tiles({t.m, t.k}), B = b.tiles({t.k, t.n}), C = c.tiles({t.m, t.n});
  auto [i, j] = grid(C);
  Tile acc = zeros({t.m, t.n}, f32);
  for (Tile k : range(A.count(1))) acc += dot(load(A(i, k)), load(B(k, j)));
  store(C(i, j), acc);
}

// y = x @ w.T, where each byte of `packed` (N,K/2) holds two weights plus 8, the first in its low half.
// The weights are the first operand, which goes to the tensor cores straight from registers.
void linear_int4(Tensor x, Tensor packed, Tensor scales, Tensor y) {
  auto X = x.tiles({64, 128}), W = packed.tiles({128, 64}), Y = y.tiles({64, 128});
  auto [i, j] = grid(Y);
  Tile acc = zeros({128, 64}, f32);
  for (Tile k : range(X.count(1))) {
    Tile bytes = load(W(j, k)).fill(0x88).unsqueeze(2);
    Tile weights = ((bytes >> (4 * arange(2)).to(u8) & 15).to(f32) - 8).reshape({128, 128}).to(x.dtype());
    acc += dot(weights, transpose(load(X(i, k))));
  }
  store(Y(i, j), transpose(acc) * load(scales.tile({128}, {j})));
}

// The rows of x from starts[g] up to starts[g + 1] are multiplied by w[g].
void grouped(Tensor x, Tensor w, Tensor starts, Tensor y) {
  auto [g, j] = grid({w.size(0), ceil_div(y.size(1), 128)});
  Tile start = starts(g), count = starts(g + 1) - start;
  auto X = x.narrow(0, start, count).tiles({128, 64}), W = w[g].tiles({64, 128});
  auto Y = y.narrow(0, start, count).tiles({128, 128});
  for (Tile i : range(X.count(0))) {
    Tile acc = zeros({128, 128}, f32);
    for (Tile k : range(X.count(1))) acc += dot(load(X(i, k)), load(W(k, j)));
    store(Y(i, j), acc);
  }
}

template <class Element>
Array tabulated(const Shape& shape, DType dtype, Device device, Element element) {
  std::vector<double> values(Array::empty(shape, dtype, Device::meta()).element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = element(static_cast<int>(i));
  return Array::from(values, shape, dtype, device);
}

void check(const char* name, const Array& result, const std::vector<double>& expected) {
  if (reference::error_of(result, expected) > reference::tolerance(result.dtype()))
    throw Error(name + std::string(" is wrong"));
}

void run_on(Device device) {
  constexpr int rows = 200, columns = 136, depth = 192;
  auto wave = [](int i) { return std::sin(0.37 * i * i) / 2; };
  Array x = tabulated({rows, depth}, bf16, device, wave), w = tabulated({3, depth, columns}, bf16, device, wave);
  Array y = Array::zeros({rows, columns}, bf16, device), bias = tabulated({columns}, f32, device, wave);
  auto matrix = [&](int64_t g) { return w.as_strided({depth, columns}, {columns, 1}, g * depth * columns); };

  Kernel{matmul}(x, matrix(0), y, Tiling{128, 256, 64});
  check("matmul", y, reference::matmul(x, matrix(0)));

  Kernel{linear_gelu}(x, matrix(0).permute({1, 0}), bias, y);
  std::vector<double> expected = reference::matmul(x, matrix(0), bias);
  for (double& v : expected) v *= (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2;
  check("linear_gelu", y, expected);

  auto nibble = [](int i) { return i * i / 7 % 16; };
  Array packed =
      tabulated({columns, depth / 2}, u8, device, [&](int i) { return nibble(2 * i) + 16 * nibble(2 * i + 1); });
  std::vector<double> scales = bias.to_vector<double>();
  Array weights = tabulated({columns, depth}, f64, device, [&](int i) { return (nibble(i) - 8) * scales[i / depth]; });
  Kernel{linear_int4}(x, packed, bias, y);
  check("linear_int4", y, reference::matmul(x, weights.permute({1, 0})));

  std::vector<int> starts{0, 150, 150, rows};
  Kernel{grouped}(x, w, Array::from(starts, {4}, i32, device), y);
  for (int g : {0, 2}) {
    auto own = [&](const Array& all) { return all.narrow(0, starts[g], starts[g + 1] - starts[g]); };
    check("grouped", own(y), reference::matmul(own(x), matrix(g)));
  }
}

int main() try {
  for (Device device : {Device::best(), Device::sim()}) run_on(device);
  std::cout << "all four products match the reference\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
