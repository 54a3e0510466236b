#include "cublas.h"

#include <algorithm>
#include <array>

#include "cuda/library.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

using Handle = void*;

// From cublas_api.h, cublasLt.h and library_types.h.
constexpr int as_stored = 0, transposed = 1, type_f32 = 0, type_f64 = 1, type_f16 = 2, type_bf16 = 14, type_e4m3 = 28,
              compute_f32 = 68, compute_f64 = 70, compute_tf32 = 77, any_algorithm = -1;
constexpr int transpose_first = 3;
constexpr size_t workspace_bytes = 32 << 20;

cuda::Library load(const std::string& name) {
  std::vector<std::string> candidates;
  for (const std::string& folder :
       {std::string(), environment("CUDA_HOME") + "/lib64/", std::string("/usr/local/cuda/lib64/")}) {
    for (const char* version : {"13", "12"}) candidates.push_back(cat(folder, "lib", name, ".so.", version));
  }
  cuda::Library library(candidates);
  if (!library.is_loaded()) fail("this benchmark needs ", name, " on the loader's path (", library.failure(), ')');
  return library;
}

template <class... Arguments>
void call(const cuda::Library& library, const char* name, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  library.bind(function, name);
  if (int status = function(arguments...); status != 0) fail(name, " failed with status ", status);
}

}  // namespace

// cuBLAS is column-major, so it computes the transpose, b.T @ a.T.
void cublas_matmul(const Array& a, const Array& b, const Array& c, const Stream& stream, bool tf32) {
  static const cuda::Library lt = load("cublasLt"), blas = load("cublas");
  static const Array workspace = Array::empty({workspace_bytes}, u8, Device::cuda());
  static Handle handle = nullptr;
  if (handle == nullptr) call(blas, "cublasCreate_v2", &handle);
  static constexpr float one = 1, zero = 0;
  static constexpr double wide_one = 1, wide_zero = 0;
  auto batches = static_cast<int>(b.rank() == 3 ? b.size(0) : 1), n = static_cast<int>(b.size(-1)),
       k = static_cast<int>(a.size(-1)), m = static_cast<int>(c.element_count() / n / batches);
  auto order_of = [](const Array& x) { return x.strides().back() == 1 ? as_stored : transposed; };
  auto pitch_of = [](const Array& x) { return static_cast<int>(std::max(x.strides().back(), x.strides().end()[-2])); };
  int order = order_of(b);
  if (a.dtype() != e4m3) {
    bool is_wide = a.dtype() == f64;
    int type = is_wide ? type_f64 : a.dtype() == f32 ? type_f32 : a.dtype() == f16 ? type_f16 : type_bf16;
    int compute = is_wide ? compute_f64 : tf32 ? compute_tf32 : compute_f32;
    const void *alpha = is_wide ? static_cast<const void*>(&wide_one) : &one,
               *beta = is_wide ? static_cast<const void*>(&wide_zero) : &zero;
    call(blas, "cublasSetStream_v2", handle, stream.handle());
    call(blas, "cublasSetWorkspace_v2", handle, workspace.data(), workspace_bytes);
    if (batches == 1) {
      return call(blas, "cublasGemmEx", handle, order, order_of(a), n, m, k, alpha, b.data(), type, pitch_of(b),
                  a.data(), type, pitch_of(a), beta, c.data(), type, n, compute, any_algorithm);
    }
    return call(blas, "cublasGemmStridedBatchedEx", handle, order, order_of(a), n, m, k, alpha, b.data(), type,
                pitch_of(b), b.strides()[0], a.data(), type, pitch_of(a), a.strides()[0], beta, c.data(), type, n,
                c.strides()[0], batches, compute, any_algorithm);
  }
  Handle operation = nullptr;
  call(lt, "cublasLtMatmulDescCreate", &operation, compute_f32, type_f32);
  call(lt, "cublasLtMatmulDescSetAttribute", operation, transpose_first, &order, sizeof order);
  auto layout = [](int type, int64_t rows, int64_t columns) {
    Handle made = nullptr;
    call(lt, "cublasLtMatrixLayoutCreate", &made, type, rows, columns, rows);
    return made;
  };
  std::array layouts{layout(type_e4m3, k, n), layout(type_e4m3, k, m), layout(type_bf16, n, m)};
  call(lt, "cublasLtMatmul", handle, operation, &one, b.data(), layouts[0], a.data(), layouts[1], &zero, c.data(),
       layouts[2], c.data(), layouts[2], Handle{}, workspace.data(), workspace_bytes, stream.handle());
  for (Handle each : layouts) call(lt, "cublasLtMatrixLayoutDestroy", each);
  call(lt, "cublasLtMatmulDescDestroy", operation);
}

}  // namespace tegula::bench
