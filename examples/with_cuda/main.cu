// CUDA's kernels and Tegula's in turn, on one stream and one buffer, with no wait between them.
#include <cstdio>
#include <stdexcept>
#include <vector>

void double_all(float* data, int count, int gpu, void* stream);

__global__ void add_index(float* data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] += i;
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

int main() try {
  constexpr int count = 1000003, gpu = 0;
  cudaStream_t stream = nullptr;
  float* data = nullptr;
  std::vector<float> host(count);
  check(cudaSetDevice(gpu));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMallocAsync(&data, count * sizeof(float), stream));
  check(cudaMemsetAsync(data, 0, count * sizeof(float), stream));
  for (int round = 0; round < 2; ++round) {
    add_index<<<count / 256 + 1, 256, 0, stream>>>(data, count);
    double_all(data, count, gpu, stream);
  }
  check(cudaMemcpyAsync(host.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost, stream));
  check(cudaFreeAsync(data, stream));
  check(cudaStreamSynchronize(stream));
  for (int i = 0; i < count; ++i) {
    if (host[i] != 6.0F * i) throw std::runtime_error("a result is wrong");
  }
  std::puts("the four kernels ran in order");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
