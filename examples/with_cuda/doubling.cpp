// A Tegula kernel on the caller's memory and stream.
#include "tegula/tegula.h"

using namespace tegula;

void doubled(Tensor x) {
  auto X = x.tiles({1024});
  auto [i] = grid(X);
  store(X(i), 2 * load(X(i)));
}

void double_all(float* data, int count, int gpu, void* stream) {
  static const Kernel kernel(doubled);
  kernel.on(Stream::wrap(stream))(Array::wrap(data, f32, {count}, Device::cuda(gpu)));
}
