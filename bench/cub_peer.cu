// CUB's prefix sum, for bench/scan_cases.py, which builds this with nvcc.
#include <cub/device/device_scan.cuh>

extern "C" int prefix_sums(const int* x, int* out, void* scratch, cudaStream_t stream, int count, int scratch_bytes) {
  size_t bytes = scratch_bytes;
  return cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, count, stream);
}
