#include "cublas.h"

#include <array>

#include "cuda/library.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

using Handle = void*;

// From cublas_api.h, cublasLt.h and library_types.h.
constexpr int as_stored = 0, transposed = 1, type_f32 = 0, type_bf16 = 14, type_e4m3 = 28, compute_f32 = 68,
              any_algorithm = -1;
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
void cublas_matmul(const Array& a, const Array& b, const Array& c, const Stream& stream) {
  static const cuda::Library lt = load("cublasLt"), blas = load("cublas");
  static const Array workspace = Array::empty({workspace_bytes}, u8, Device::cuda());
  static Handle handle = nullptr;
  if (handle == nullptr) call(blas, "cublasCreate_v2", &handle);
  static constexpr float one = 1, zero = 0;
  auto m = static_cast<int>(a.size(0)), n = static_cast<int>(b.size(1)), k = static_cast<int>(a.size(1));
  int order = b.strides()[0] == 1 ? transposed : as_stored;
  if (a.dtype() == bf16) {
    call(blas, "cublasSetStream_v2", handle, stream.handle());
    call(blas, "cublasSetWorkspace_v2", handle, workspace.data(), workspace_bytes);
    return call(blas, "cublasGemmEx", handle, order, as_stored, n, m, k, &one, b.data(), type_bf16,
                order == transposed ? k : n, a.data(), type_bf16, k, &zero, c.data(), type_bf16, n, compute_f32,
                any_algorithm);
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
