#include "ahead_kernels.h"

#include "tegula/export.h"

using namespace tegula;

namespace {

Array matrix(DType dtype) { return Array::empty({64, 64}, dtype, Device::meta()); }

}  // namespace

TEGULA_AHEAD_OF_TIME(multiply_bf16, mock::multiply, matrix(bf16), matrix(bf16), matrix(bf16));
TEGULA_AHEAD_OF_TIME(assign_f32, mock::assign, matrix(f32), matrix(f32));
TEGULA_AHEAD_OF_TIME(transpose_much_f32, mock::transpose_much, matrix(f32), matrix(f32));
