// Checks the kernels of attention.h against plain loops.
#include "attention.h"

#include <iostream>
#include <random>

#include "reference.h"

using namespace tegula;

Array noise(const Shape& shape, Device device) {
  static std::mt19937 engine;
  std::normal_distribution<double> normal;
  std::vector<double> values(Array::empty(shape, f16, Device::meta()).element_count());
  for (double& value : values) value = normal(engine);
  return Array::from(values, shape, f16, device);
}

void check(const char* name, const Array& result, const std::vector<double>& expected) {
  if (reference::error_of(result, expected) > 2 * reference::tolerance(f16))
    throw Error(name + std::string(" is wrong"));
}

void run_on(Device device) {
  constexpr float scale = 0.125F, cap = 2;
  constexpr int window = 70, length = 400, page = 32;
  Array q = noise({1, 1, length, 64}, device), k = noise(q.shape(), device), v = noise(q.shape(), device);
  Array out = Array::zeros(q.shape(), f16, device);

  Kernel{plain_attention}(q, k, v, out, scale);
  check("plain_attention", out, reference::attention(q, k, v, ops::AttentionOptions{.scale = scale}));

  Kernel{sliding_window}(q, k, v, out, scale, window);
  check("sliding_window", out, reference::attention(q, k, v, [&](double product, int64_t query, int64_t key) {
          return key <= query && query - key < window ? product * scale : -INFINITY;
        }));

  Kernel{soft_capping}(q, k, v, out, scale, cap);
  check("soft_capping", out, reference::attention(q, k, v, [&](double product, int64_t /*query*/, int64_t /*key*/) {
          return cap * std::tanh(product * scale / cap);
        }));

  // Two sequences, whose keys are the pages 3, 1 and some of 4; and some of 0.
  auto pages = [](const Array& x) {
    return x.as_strided({length / page, 1, page, 64}, {int64_t{page} * 64, 0, 64, 1});
  };
  Array asked = noise({2, 1, 4, 64}, device), answers = Array::zeros(asked.shape(), f16, device);
  Kernel{paged_attention}(asked, pages(k), pages(v), answers, scale,
                          Array::from<int>({3, 1, 4, 0, -1, -1}, {2, 3}, i32, device),
                          Array::from<int>({2 * page + 9, 5}, {2}, i32, device));
  for (int b : {0, 1}) {
    auto rule = [&](double product, int64_t /*query*/, int64_t key) {
      bool is_own = b == 1 ? key < 5 : key / page == 3 || key / page == 1 || (key / page == 4 && key % page < 9);
      return is_own ? product * scale : -INFINITY;
    };
    check("paged_attention", answers.narrow(0, b, 1), reference::attention(asked.narrow(0, b, 1), k, v, rule));
  }
}

int main() try {
  for (Device device : {Device::best(), Device::sim()}) run_on(device);
  std::cout << "all four kinds of attention match the reference\n";
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
