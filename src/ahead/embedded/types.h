#ifndef TEGULA_TENSOR_DEFINED
#define TEGULA_TENSOR_DEFINED

#include <stdbool.h>
#include <stdint.h>

enum {
  TEGULA_BOOL,
  TEGULA_I8,
  TEGULA_I16,
  TEGULA_I32,
  TEGULA_I64,
  TEGULA_U8,
  TEGULA_U16,
  TEGULA_U32,
  TEGULA_U64,
  TEGULA_E4M3,
  TEGULA_E5M2,
  TEGULA_F16,
  TEGULA_BF16,
  TEGULA_F32,
  TEGULA_F64
};

/* A view of a GPU's memory. Strides count elements. */
typedef struct {
  void* data;
  int32_t dtype, rank;
  int64_t sizes[8], strides[8];
} tegula_tensor;

/* What a kernel's function returns. A positive code is the driver's CUresult. */
enum {
  TEGULA_SUCCESS = 0,
  TEGULA_BAD_ARGUMENT = -1,
  TEGULA_UNMET_REQUIREMENT = -2,
  TEGULA_NO_DRIVER = -3,
  TEGULA_NO_CODE_FOR_GPU = -4
};

#endif
