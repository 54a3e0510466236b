// Plain CUDA for the kernels of examples/irregular, as an expert would write them for the benchmark's sizes.
#include <cuda_fp16.h>

__device__ float warp_scan(float v) {
  for (int d = 1; d < 32; d *= 2) {
    float before = __shfl_up_sync(~0u, v, d);
    if (threadIdx.x % 32 >= d) v += before;
  }
  return v;
}

__device__ float warp_sum(float v) {
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}

// A warp for each ray.
extern "C" __global__ void composite(const float* __restrict__ sigma, const float* __restrict__ delta,
                                     const float* __restrict__ rgb, const int2* rays, float4* out) {
  int r = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  float depth = 0, c[4] = {};
  for (int base = rays[r].x, end = base + rays[r].y; base < end && __expf(-depth) > 1e-4f; base += 32) {
    int s = base + lane;
    float tau = s < end ? sigma[s] * delta[s] : 0, upto = warp_scan(tau), light = __expf(-(depth + upto - tau));
    float w = light > 1e-4f ? light * (1 - __expf(-tau)) : 0;
    for (int k = 0; k < 3; ++k) c[k] += s < end ? w * rgb[3 * s + k] : 0;
    c[3] += w;
    depth += __shfl_sync(~0u, upto, 31);
  }
  for (float& each : c) each = warp_sum(each);
  if (lane == 0) out[r] = {c[0], c[1], c[2], c[3]};
}

extern "C" __global__ void composite_gradients(const float* __restrict__ sigma, const float* __restrict__ delta,
                                               const float* __restrict__ rgb, const int2* rays, const float4* out,
                                               const float4* dout, float* __restrict__ dsigma,
                                               float* __restrict__ drgb) {
  int r = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  float4 g = dout[r], o = out[r];
  float depth = 0, rest = g.x * o.x + g.y * o.y + g.z * o.z + g.w * o.w;
  for (int base = rays[r].x, end = base + rays[r].y; base < end && __expf(-depth) > 1e-4f; base += 32) {
    int s = min(base + lane, end - 1);
    bool inside = base + lane < end;
    float tau = inside ? sigma[s] * delta[s] : 0, upto = warp_scan(tau), light = __expf(-(depth + upto - tau));
    float w = light > 1e-4f ? light * (1 - __expf(-tau)) : 0;
    float value = g.x * rgb[3 * s] + g.y * rgb[3 * s + 1] + g.z * rgb[3 * s + 2] + g.w, done = warp_scan(w * value);
    if (inside && light > 1e-4f) {
      dsigma[s] = delta[s] * ((light - w) * value - rest + done);
      drgb[3 * s] = w * g.x, drgb[3 * s + 1] = w * g.y, drgb[3 * s + 2] = w * g.z;
    }
    rest -= __shfl_sync(~0u, done, 31);
    depth += __shfl_sync(~0u, upto, 31);
  }
}

// A thread for each body, with the others staged in shared memory.
extern "C" __global__ void nbody(const float4* __restrict__ bodies, float3* out, int count) {
  __shared__ float4 others[256];
  int me = blockIdx.x * 256 + threadIdx.x;
  float4 mine = bodies[me];
  float3 total = {0, 0, 0};
  for (int j = 0; j < count; j += 256) {
    others[threadIdx.x] = bodies[j + threadIdx.x];
    __syncthreads();
#pragma unroll 16
    for (float4 o : others) {
      float x = o.x - mine.x, y = o.y - mine.y, z = o.z - mine.z, inverse = rsqrtf(x * x + y * y + z * z + 1e-2f);
      float s = o.w * inverse * inverse * inverse;
      total.x += x * s, total.y += y * s, total.z += z * s;
    }
    __syncthreads();
  }
  out[me] = total;
}

extern "C" __global__ void nearest(const float3* __restrict__ a, const float3* __restrict__ b, float* out, int count) {
  __shared__ float4 others[256];
  int me = blockIdx.x * 256 + threadIdx.x;
  float3 mine = a[me];
  float best = 3e38f;
  for (int j = 0; j < count; j += 256) {
    float3 next = b[j + threadIdx.x];
    others[threadIdx.x] = {next.x, next.y, next.z, 0};
    __syncthreads();
#pragma unroll 16
    for (float4 o : others) {
      float x = o.x - mine.x, y = o.y - mine.y, z = o.z - mine.z;
      best = fminf(best, x * x + y * y + z * z);
    }
    __syncthreads();
  }
  out[me] = best;
}

// Each of 32 x 4 threads makes 8 rows of 4 columns, from 12 rows of 8.
extern "C" __global__ void stencil(const float* __restrict__ u, const float* __restrict__ weights,
                                   float* __restrict__ out, int n) {
  int left = (blockIdx.x * 32 + threadIdx.x) * 4, top = (blockIdx.y * 4 + threadIdx.y) * 8;
  float total[8][4] = {};
#pragma unroll
  for (int r = 0; r < 12; ++r) {
    bool inside = top + r - 2 >= 0 && top + r - 2 < n;
    const float* p = u + (top + r - 2) * n + left;
    float2 a = inside && left > 0 ? *(const float2*)(p - 2) : float2{};
    float4 b = inside ? *(const float4*)p : float4{};
    float2 c = inside && left + 4 < n ? *(const float2*)(p + 4) : float2{};
    float row[8] = {a.x, a.y, b.x, b.y, b.z, b.w, c.x, c.y};
#pragma unroll
    for (int y = 0; y < 5; ++y) {
      if (r - y < 0 || r - y >= 8) continue;
      for (int k = 0; k < 4; ++k)
        for (int x = 0; x < 5; ++x) total[r - y][k] += weights[y * 5 + x] * row[k + x];
    }
  }
#pragma unroll
  for (int r = 0; r < 8; ++r)
    *(float4*)(out + (top + r) * n + left) = {total[r][0], total[r][1], total[r][2], total[r][3]};
}

// Each of 32 x 4 threads marches 4 columns through 16 planes, and keeps three planes in registers.
extern "C" __global__ void heat(const float* __restrict__ u, float* __restrict__ out, int n) {
  int x = (blockIdx.x * 32 + threadIdx.x) * 4, y = blockIdx.y * 4 + threadIdx.y, first = blockIdx.z * 16;
  auto quad = [&](int z, int row) {
    return z >= 0 && z < n && row >= 0 && row < n ? *(const float4*)(u + (z * n + row) * n + x) : float4{};
  };
  float4 below = quad(first - 1, y), c = quad(first, y);
#pragma unroll 4
  for (int z = first; z < first + 16; ++z) {
    int at = (z * n + y) * n + x;
    float4 above = quad(z + 1, y), up = quad(z, y - 1), down = quad(z, y + 1);
    float left = x > 0 ? u[at - 1] : 0, right = x + 4 < n ? u[at + 4] : 0;
    *(float4*)(out + at) = {0.4f * c.x + 0.1f * (below.x + above.x + up.x + down.x + left + c.y),
                            0.4f * c.y + 0.1f * (below.y + above.y + up.y + down.y + c.x + c.z),
                            0.4f * c.z + 0.1f * (below.z + above.z + up.z + down.z + c.y + c.w),
                            0.4f * c.w + 0.1f * (below.w + above.w + up.w + down.w + c.z + right)};
    below = c, c = above;
  }
}

// These two have persistent blocks, each with its own bins in shared memory.
extern "C" __global__ void histogram(const float4* __restrict__ values, int* counts, int quads) {
  __shared__ int local[256];
  local[threadIdx.x] = 0;
  __syncthreads();
  auto count = [&](float v) {
    unsigned bin = __float2int_rd(v * 256);
    if (bin < 256) atomicAdd(local + bin, 1);
  };
  for (int i = blockIdx.x * 256 + threadIdx.x; i < quads; i += gridDim.x * 256) {
    float4 v = values[i];
    count(v.x), count(v.y), count(v.z), count(v.w);
  }
  __syncthreads();
  atomicAdd(counts + threadIdx.x, local[threadIdx.x]);
}

extern "C" __global__ void cluster_sums(const float* __restrict__ points, const int* __restrict__ labels, float* sums,
                                        int count) {
  __shared__ float local[1024];
  for (int i = threadIdx.x; i < 1024; i += 256) local[i] = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = blockIdx.x * 256 + threadIdx.x; i < 4 * count; i += gridDim.x * 256)
    atomicAdd(local + labels[i / 4] * 4 + i % 4, points[i]);
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += 256) atomicAdd(sums + i, local[i]);
}

// A warp for each row.
extern "C" __global__ void sparse_rows(const int* __restrict__ starts, const int* __restrict__ columns,
                                       const float* __restrict__ values, const float* __restrict__ x, float* y) {
  int r = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  float total = 0;
  for (int i = starts[r] + lane; i < starts[r + 1]; i += 32) total += values[i] * x[columns[i]];
  total = warp_sum(total);
  if (lane == 0) y[r] = total;
}

// Calls `visit` with the row and the weight of each corner around a point.
template <class Visit>
__device__ void visit_corners(const float* x, float scale, int rows, Visit visit) {
  unsigned side = (unsigned)ceilf(scale) + 2, cell[3];
  bool is_dense = (float)side * side * side <= rows;
  float f[3];
  for (int a = 0; a < 3; ++a) {
    float p = x[a] * scale + 0.5f;
    cell[a] = floorf(p), f[a] = p - floorf(p);
  }
#pragma unroll
  for (int c = 0; c < 8; ++c) {
    unsigned i = cell[0] + (c & 1), j = cell[1] + (c >> 1 & 1), k = cell[2] + (c >> 2);
    unsigned row = is_dense ? (k * side + j) * side + i : i ^ j * 2654435761u ^ k * 805459861u;
    visit(row & (rows - 1), (c & 1 ? f[0] : 1 - f[0]) * (c & 2 ? f[1] : 1 - f[1]) * (c & 4 ? f[2] : 1 - f[2]));
  }
}

// A thread for each point and level. The features are stored as (L,N,2).
extern "C" __global__ void hash_grid(const float* __restrict__ x, const __half2* __restrict__ table,
                                     const float* scales, __half2* features, int count, int rows) {
  int n = blockIdx.x * 256 + threadIdx.x, level = blockIdx.y;
  float2 total = {0, 0};
  visit_corners(x + 3 * n, scales[level], rows, [&](unsigned row, float w) {
    float2 v = __half22float2(table[level * rows + row]);
    total.x += w * v.x, total.y += w * v.y;
  });
  features[level * count + n] = __float22half2_rn(total);
}

extern "C" __global__ void hash_grid_gradients(const float* __restrict__ x, const float2* __restrict__ dfeatures,
                                               const float* scales, float2* dtable, int count, int rows) {
  int n = blockIdx.x * 256 + threadIdx.x, level = blockIdx.y;
  float2 g = dfeatures[level * count + n];
  visit_corners(x + 3 * n, scales[level], rows,
                [&](unsigned row, float w) { atomicAdd(dtable + level * rows + row, make_float2(w * g.x, w * g.y)); });
}

extern "C" __global__ void mandelbrot(int* out, int size, int most) {
  int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y, n = 0;
  float cy = row * (3.f / size) - 1.5f, cx = column * (3.f / size) - 2, x = 0, y = 0;
  for (; n < most && x * x + y * y <= 4; ++n) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy, x = next;
  }
  out[row * size + column] = n;
}
