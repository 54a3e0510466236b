/* Plain C that calls two kernels, checks them and times them. It needs the CUDA driver, and nothing else of CUDA's. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

/* With cuda.h and -lcuda you would call these directly. This way, it also builds where there is no toolkit. */
static void* driver;
#define CU(name, types, ...) demand(((int(*) types)dlsym(driver, #name))(__VA_ARGS__) == 0, #name " failed")

static void demand(bool holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1);
}

/* A row-major array of numbers in [-1, 1) that bf16 can hold, on both sides. */
typedef struct {
  tegula_tensor view;
  void* host;
  size_t bytes;
} Array;

static double element(const Array* x, int64_t index) {
  if (x->view.dtype == TEGULA_F32) return ((const float*)x->host)[index];
  union {
    uint32_t bits;
    float real;
  } widened = {(uint32_t)((const uint16_t*)x->host)[index] << 16};
  return widened.real;
}

static Array random_array(int dtype, int rank, const int64_t* sizes) {
  Array x = {{NULL, dtype, rank}};
  size_t count = 1, width = dtype == TEGULA_F32 ? 4 : 2;
  for (int axis = rank - 1; axis >= 0; count *= sizes[axis--]) {
    x.view.sizes[axis] = sizes[axis];
    x.view.strides[axis] = (int64_t)count;
  }
  x.host = malloc(x.bytes = count * width);
  demand(x.host != NULL, "out of memory");
  static uint32_t state = 1;
  for (size_t i = 0; i < count; ++i) {
    float real = (float)((int)((state = state * 1664525 + 1013904223) >> 24) - 128) / 128;
    memcpy((char*)x.host + i * width, (char*)&real + 4 - width, width);
  }
  CU(cuMemAlloc_v2, (void**, size_t), &x.view.data, x.bytes);
  CU(cuMemcpy, (void*, void*, size_t), x.view.data, x.host, x.bytes);
  return x;
}

static Array feats, points, mixed, a, b, c;

static void interpolate(void) {
  demand(trilinear_f32(&feats.view, &points.view, &mixed.view, NULL) == 0, kernels_last_error());
}

static void multiply(void) {
  int code = matmul_bf16(&a.view, &b.view, &c.view, 0.5F, NULL);
  demand(code == TEGULA_SUCCESS, kernels_last_error());
}

static double interpolated(int64_t n, int64_t f) {
  double sum = 0;
  for (int corner = 0; corner < 8; ++corner) {
    double term = element(&feats, n * feats.view.strides[0] + corner * feats.view.strides[1] + f);
    for (int axis = 0; axis < 3; ++axis)
      term *= (1 + (corner >> (2 - axis) & 1 ? 1 : -1) * element(&points, 3 * n + axis)) / 2;
    sum += term;
  }
  return sum;
}

static double multiplied(int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t k = 0; k < a.view.sizes[1]; ++k)
    sum += element(&a, i * a.view.strides[0] + k) * element(&b, k * b.view.strides[0] + j);
  return sum / 2;
}

static void check_and_time(const char* name, void (*run)(void), Array* result, double (*expected)(int64_t, int64_t),
                           double tolerance) {
  run();
  CU(cuMemcpy, (void*, void*, size_t), result->host, result->view.data, result->bytes);
  int64_t rows = result->view.sizes[0], columns = result->view.sizes[1];
  for (int64_t sample = 1; sample <= 500; ++sample) {
    int64_t i = (rows * sample - 1) / 500, j = (sample * 37 * columns / 500 - 1) % columns;
    double wanted = expected(i, j), error = element(result, i * result->view.strides[0] + j) - wanted;
    demand(error * error <= tolerance * tolerance * (1 + wanted * wanted), "a result is wrong");
  }
  void* events[2];
  float milliseconds = 0;
  for (int i = 0; i < 2; ++i) {
    for (int call = 0; call < 10; ++call) run();
    CU(cuEventCreate, (void**, unsigned), &events[i], 0);
    CU(cuEventRecord, (void*, void*), events[i], NULL);
  }
  CU(cuEventSynchronize, (void*), events[1]);
  CU(cuEventElapsedTime, (float*, void*, void*), &milliseconds, events[0], events[1]);
  printf("%s %ldx%ld: right, %.1f us\n", name, (long)rows, (long)columns, 100 * milliseconds);
}

int main(void) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) return puts("there is no NVIDIA driver") < 0;
  void* context = NULL;
  CU(cuInit, (unsigned), 0);
  CU(cuDevicePrimaryCtxRetain, (void**, int), &context, 0);
  CU(cuCtxSetCurrent, (void*), context);

  /* The odd sizes take the program that assumes nothing. */
  for (int odd = 0; odd < 2; ++odd) {
    int64_t n = odd ? 1001 : 65536, f = odd ? 19 : 256, side = odd ? 333 : 4096;
    feats = random_array(TEGULA_F32, 3, (int64_t[]){n, 8, f});
    points = random_array(TEGULA_F32, 2, (int64_t[]){n, 3});
    mixed = random_array(TEGULA_F32, 2, (int64_t[]){n, f});
    check_and_time("trilinear", interpolate, &mixed, interpolated, 1e-6);
    for (int i = 0; i < 3; ++i) *(Array*[]){&a, &b, &c}[i] = random_array(TEGULA_BF16, 2, (int64_t[]){side, side});
    check_and_time("matmul", multiply, &c, multiplied, 4e-3);
  }
  demand(!dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD) && !dlopen("libnvrtc.so.12", RTLD_NOW | RTLD_NOLOAD),
         "NVRTC is loaded");
  return puts("NVRTC is not loaded") < 0;
}
