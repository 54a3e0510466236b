#include "products.h"

#include <algorithm>
#include <cmath>

#include "../examples/linear_gelu.h"
#include "cublas.h"
#include "measure.h"
#include "reference.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

enum class Form : uint8_t { plain, linear, linear_gelu };

struct Operands {
  Array a, b, bias, c;
};

void bias_gelu(Tensor y, Tensor bias) {
  require(bias.size(0) == y.size(1));
  auto Y = y.tiles({4, 1024});
  auto [i, j] = grid(Y);
  store(Y(i, j), gelu(load(Y(i, j)).to(f32) + load(bias.tile({1024}, {j}))));
}

void run_tegula(Form form, const Operands& x, const Stream& stream) {
  static const Kernel fused(linear_gelu, "linear_gelu");
  form == Form::linear_gelu ? fused.on(stream)(x.a, x.b.permute({1, 0}), x.bias, x.c)
                            : ops::matmul(x.a, x.b, {}, x.c, stream);
}

void run_peer(Form form, const Operands& x, const Stream& stream) {
  static const Kernel epilogue(bias_gelu, "bias_gelu");
  cublas_matmul(x.a, x.b, x.c, stream);
  if (form == Form::linear_gelu) epilogue.on(stream)(x.c, x.bias);
}

void check_corners(Form form, const Operands& x, const std::string& who) {
  int64_t rows = std::min<int64_t>(x.c.size(0), 24), columns = 24;
  for (int64_t third : {0, 1, 3}) {
    int64_t top = (x.c.size(0) - rows) * third / 3, left = (x.c.size(1) - columns) * third / 3;
    std::optional<Array> bias =
        form == Form::linear_gelu ? std::optional(x.bias.narrow(0, left, columns)) : std::nullopt;
    std::vector<double> expected = reference::matmul(x.a.narrow(0, top, rows), x.b.narrow(1, left, columns), bias);
    for (double& v : expected) v *= bias ? (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2 : 1;
    double error = reference::error_of(x.c.narrow(0, top, rows).narrow(1, left, columns), expected);
    if (error > 2 * reference::tolerance(bf16)) fail(who, " is wrong: its error is ", fixed(error, 6));
  }
}

ProductCase product(Form form, DType dtype, int64_t m, int64_t n, int64_t k) {
  static constexpr std::array forms{"a@b", "x@W.T", "gelu"};
  std::string name = cat("matmul ", dtype, ' ', m, 'x', n, 'x', k, ' ', forms[static_cast<size_t>(form)]);
  auto measure = [=] {
    // Successive calls take different operands, which together are larger than L2.
    std::vector<Operands> sets;
    for (int64_t bytes = 0; bytes < 128 << 20; bytes += (m + n) * k * size_of(dtype) + 2 * m * n) {
      auto seed = static_cast<uint32_t>(3 * sets.size());
      Array b =
          form == Form::plain ? random_array({k, n}, dtype, seed) : random_array({n, k}, dtype, seed).permute({1, 0});
      sets.push_back({random_array({m, k}, dtype, seed + 1), b, random_array({n}, bf16, seed + 2),
                      Array::empty({m, n}, bf16, Device::cuda())});
    }
    int64_t calls = std::max<int64_t>(std::ssize(sets), std::min<int64_t>(400'000'000'000 / (m * n * k), 32));
    std::vector<Graph> graphs;
    for (auto run : {run_tegula, run_peer}) {
      run(form, sets[graphs.size() % sets.size()], {});
      check_corners(form, sets[graphs.size() % sets.size()], cat(graphs.empty() ? "Tegula's " : "cuBLAS's ", name));
      graphs.emplace_back(Device::cuda(), [&](const Stream& stream) {
        for (int64_t i = 0; i < calls; ++i) run(form, sets[i % sets.size()], stream);
      });
    }
    std::vector<double> times = time_rested({[&] { graphs[0].launch(); }, [&] { graphs[1].launch(); }});
    return ProductSpeed{name, 2 * m * n * k, times[0] / static_cast<double>(calls),
                        times[1] / static_cast<double>(calls)};
  };
  return {name, measure};
}

}  // namespace

std::vector<ProductCase> product_cases() {
  std::vector<ProductCase> cases;
  for (Form form : {Form::plain, Form::linear}) {
    for (auto [m, n, k] : {std::array{2048, 2048, 2048},
                           {4096, 4096, 4096},
                           {8192, 8192, 8192},
                           {4096, 14336, 4096},
                           {3000, 5000, 1000},
                           {1024, 1024, 1024},
                           {16, 14336, 4096}})
      cases.push_back(product(form, bf16, m, n, k));
  }
  cases.push_back(product(Form::linear, bf16, 128, 512, 16384));
  cases.push_back(product(Form::linear, bf16, 4096, 4096, 4092));
  cases.push_back(product(Form::linear, e4m3, 8192, 8192, 8192));
  cases.push_back(product(Form::linear_gelu, bf16, 4096, 14336, 4096));
  return cases;
}

}  // namespace tegula::bench
