#include "compile_time.h"

#include <algorithm>
#include <chrono>

#include "../examples/attention.h"
#include "cuda/emitter.h"
#include "runtime/observers.h"

namespace tegula::bench {
namespace {

void repeated_attention(Tensor q, Tensor k, Tensor v, Tensor out, Tile scale, int steps) {
  require(v.size(0) == k.size(0) && k.size(1) == 32 && v.size(1) == 32 && q.size(1) == 32);
  auto [i] = grid({ceil_div(q.size(0), 128)});
  Tile queries = load(q.tile({128, 32}, {i, 0})), position = i * 128 + arange(128).unsqueeze(1);
  OnlineSoftmax softmax(128, 32, scale);
  for (Tile first : range(0, k.size(0), int64_t{steps} * 64)) {
    for (int step = 0; step < steps; ++step) {
      Tile start = first + step * 64, scores = dot(queries, transpose(load(k.window({64, 32}, {start, 0}))));
      softmax.add(where(start + arange(64) <= position, scores, -INFINITY), load(v.window({64, 32}, {start, 0})));
    }
  }
  store(out.tile({128, 32}, {i, 0}), softmax.result());
}

}  // namespace

double compile_milliseconds(int steps) {
  auto array = [] { return Array::empty({4096, 32}, bf16, Device::meta()); };
  runtime::CallObserver observer([](const runtime::Program& program, const runtime::Call& /*call*/) {
    cuda::emit(passes::compile(program.masked(), ir::Target::hopper()).threads);
  });
  double least = INFINITY;
  for (int round = 0; round < 5; ++round) {
    auto start = std::chrono::steady_clock::now();
    Kernel{repeated_attention}(array(), array(), array(), array(), 0.1F, steps);
    least =
        std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

}  // namespace tegula::bench
