// The part of the CUDA driver's interface that Tegula uses. It is written out so that building needs no toolkit.
// Each row gives cuda.h's name, by which a test compares the two.
// Ahead-of-time libraries hold a copy of this file, so it keeps to C++17 and uses nothing of the standard library.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Our name, cuda.h's, and the value.
#define TEGULA_DRIVER_CONSTANTS(X)                                                              \
  X(error_not_initialised, CUDA_ERROR_NOT_INITIALIZED, 3)                                       \
  X(error_invalid_handle, CUDA_ERROR_INVALID_HANDLE, 400)                                       \
  X(error_not_found, CUDA_ERROR_NOT_FOUND, 500)                                                 \
  X(device_multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                       \
  X(device_l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                                     \
  X(device_resident_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)            \
  X(device_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                  \
  X(device_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                  \
  X(device_resident_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81) \
  X(device_resident_registers, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 82)        \
  X(device_block_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)       \
  X(function_dynamic_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)          \
  X(launch_overlaps, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                  \
  X(pointer_memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                   \
  X(pointer_is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                     \
  X(pointer_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                    \
  X(memory_type_device, CU_MEMORYTYPE_DEVICE, 2)                                                \
  X(memory_type_array, CU_MEMORYTYPE_ARRAY, 3)                                                  \
  X(texels_u8, CU_AD_FORMAT_UNSIGNED_INT8, 1)                                                   \
  X(texels_f16, CU_AD_FORMAT_HALF, 16)                                                          \
  X(texels_f32, CU_AD_FORMAT_FLOAT, 32)                                                         \
  X(texture_of_array, CU_RESOURCE_TYPE_ARRAY, 0)                                                \
  X(texture_wraps, CU_TR_ADDRESS_MODE_WRAP, 0)                                                  \
  X(texture_clamps, CU_TR_ADDRESS_MODE_CLAMP, 1)                                                \
  X(texture_mirrors, CU_TR_ADDRESS_MODE_MIRROR, 2)                                              \
  X(texture_has_border, CU_TR_ADDRESS_MODE_BORDER, 3)                                           \
  X(texture_nearest, CU_TR_FILTER_MODE_POINT, 0)                                                \
  X(texture_linear, CU_TR_FILTER_MODE_LINEAR, 1)                                                \
  X(texture_normalised, CU_TRSF_NORMALIZED_COORDINATES, 2)                                      \
  X(pinned_for_every_context, CU_MEMHOSTALLOC_PORTABLE, 1)                                      \
  X(pool_pinned, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                              \
  X(pool_on_device, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                             \
  X(pool_release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                               \
  X(stream_non_blocking, CU_STREAM_NON_BLOCKING, 1)                                             \
  X(stream_legacy, CU_STREAM_LEGACY, 1)                                                         \
  X(stream_per_thread, CU_STREAM_PER_THREAD, 2)                                                 \
  X(capture_thread_local, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                               \
  X(capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                         \
  X(map_type_u8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                              \
  X(map_type_u16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                            \
  X(map_type_u32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                            \
  X(map_type_f16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                           \
  X(map_type_f32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                           \
  X(map_type_bf16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                         \
  X(map_no_interleave, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                        \
  X(map_no_swizzle, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                              \
  X(map_swizzle_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                               \
  X(map_swizzle_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                               \
  X(map_swizzle_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                             \
  X(map_promote_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                     \
  X(map_promote_256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 3)                                     \
  X(map_fill_with_zeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

// Our name, the symbol, and the parameters. Each function returns a CUresult, which is 0 for success.
#define TEGULA_DRIVER_FUNCTIONS(X)                                                                                 \
  X(initialise, cuInit, unsigned)                                                                                  \
  X(version, cuDriverGetVersion, int*)                                                                             \
  X(error_string, cuGetErrorString, int, const char**)                                                             \
  X(device_count, cuDeviceGetCount, int*)                                                                          \
  X(device, cuDeviceGet, int*, int)                                                                                \
  X(device_name, cuDeviceGetName, char*, int, int)                                                                 \
  X(device_attribute, cuDeviceGetAttribute, int*, int, int)                                                        \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Handle*, int)                                                \
  X(current_context, cuCtxGetCurrent, Handle*)                                                                     \
  X(set_context, cuCtxSetCurrent, Handle)                                                                          \
  X(context_device, cuCtxGetDevice, int*)                                                                          \
  X(synchronize, cuCtxSynchronize, void)                                                                           \
  X(allocate, cuMemAlloc_v2, void**, size_t)                                                                       \
  X(free, cuMemFree_v2, void*)                                                                                     \
  X(allocate_pinned, cuMemHostAlloc, void**, size_t, unsigned)                                                     \
  X(free_pinned, cuMemFreeHost, void*)                                                                             \
  X(memory_info, cuMemGetInfo_v2, size_t*, size_t*)                                                                \
  X(pointer_attributes, cuPointerGetAttributes, unsigned, int*, void**, void*)                                     \
  X(copy_async, cuMemcpyAsync, void*, const void*, size_t, Handle)                                                 \
  X(create_array, cuArray3DCreate_v2, Handle*, const ArrayDescription*)                                            \
  X(destroy_array, cuArrayDestroy, Handle)                                                                         \
  X(copy_box, cuMemcpy3D_v2, const BoxCopy*)                                                                       \
  X(create_texture, cuTexObjectCreate, uint64_t*, const TextureSource*, const TextureDescription*, const void*)    \
  X(destroy_texture, cuTexObjectDestroy, uint64_t)                                                                 \
  X(load_module, cuModuleLoadData, Handle*, const void*)                                                           \
  X(unload_module, cuModuleUnload, Handle)                                                                         \
  X(module_function, cuModuleGetFunction, Handle*, Handle, const char*)                                            \
  X(set_function_attribute, cuFuncSetAttribute, Handle, int, int)                                                  \
  X(load_library, cuLibraryLoadData, Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned)         \
  X(library_kernel, cuLibraryGetKernel, Handle*, Handle, const char*)                                              \
  X(set_kernel_attribute, cuKernelSetAttribute, int, int, Handle, int)                                             \
  X(resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, Handle, int, size_t)                       \
  X(launch, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,  \
    void**, void**)                                                                                                \
  X(launch_with, cuLaunchKernelEx, const LaunchOptions*, Handle, void**, void**)                                   \
  X(encode_tensor_map, cuTensorMapEncodeTiled, TensorMap*, int, unsigned, void*, const uint64_t*, const uint64_t*, \
    const unsigned*, const unsigned*, int, int, int, int)                                                          \
  X(create_pool, cuMemPoolCreate, Handle*, const PoolProperties*)                                                  \
  X(set_pool_attribute, cuMemPoolSetAttribute, Handle, int, void*)                                                 \
  X(allocate_on_stream, cuMemAllocFromPoolAsync, void**, size_t, Handle, Handle)                                   \
  X(free_on_stream, cuMemFreeAsync, void*, Handle)                                                                 \
  X(create_stream, cuStreamCreate, Handle*, unsigned)                                                              \
  X(destroy_stream, cuStreamDestroy_v2, Handle)                                                                    \
  X(stream_context, cuStreamGetCtx, Handle, Handle*)                                                               \
  X(synchronize_stream, cuStreamSynchronize, Handle)                                                               \
  X(wait_for_event, cuStreamWaitEvent, Handle, Handle, unsigned)                                                   \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                                                \
  X(capture_status, cuStreamIsCapturing, Handle, int*)                                                             \
  X(begin_capture, cuStreamBeginCapture_v2, Handle, int)                                                           \
  X(end_capture, cuStreamEndCapture, Handle, Handle*)                                                              \
  X(instantiate_graph, cuGraphInstantiateWithFlags, Handle*, Handle, uint64_t)                                     \
  X(destroy_graph, cuGraphDestroy, Handle)                                                                         \
  X(launch_graph, cuGraphLaunch, Handle, Handle)                                                                   \
  X(destroy_graph_instance, cuGraphExecDestroy, Handle)                                                            \
  X(create_event, cuEventCreate, Handle*, unsigned)                                                                \
  X(destroy_event, cuEventDestroy_v2, Handle)                                                                      \
  X(record_event, cuEventRecord, Handle, Handle)                                                                   \
  X(synchronize_event, cuEventSynchronize, Handle)                                                                 \
  X(elapsed_time, cuEventElapsedTime, float*, Handle, Handle)

namespace tegula::cuda {

/// CUDA 12.0, as cuDriverGetVersion writes it. Earlier drivers have no tensor maps.
inline constexpr int least_driver_version = 12000;

#define TEGULA_DEFINE_CONSTANT(name, cuda_name, value) inline constexpr int name = value;
TEGULA_DRIVER_CONSTANTS(TEGULA_DEFINE_CONSTANT)
#undef TEGULA_DEFINE_CONSTANT

/// CUcontext, CUmodule, CUfunction, CUstream, CUevent and the like.
using Handle = void*;

/// CUtensorMap.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

/// CUlaunchAttribute.
struct LaunchAttribute {
  int kind = 0;
  alignas(8) int value[16] = {};
};

/// CUlaunchConfig.
struct LaunchOptions {
  unsigned blocks[3] = {}, threads[3] = {}, shared_bytes = 0;
  Handle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// CUmemPoolProps.
struct PoolProperties {
  int allocation_type = pool_pinned, handle_types = 0, location_type = pool_on_device, ordinal = 0;
  uint64_t rest[9] = {};
};

/// CUDA_ARRAY3D_DESCRIPTOR. An axis that the array lacks has the size 0.
struct ArrayDescription {
  size_t width = 0, height = 0, depth = 0;
  int format = 0;
  unsigned channels = 0, flags = 0;
};

/// CUDA_MEMCPY3D.
struct BoxCopy {
  struct Side {
    size_t origin[3] = {}, level = 0;
    int memory_type = 0;
    const void *host = nullptr, *device = nullptr;
    Handle array = nullptr, reserved = nullptr;
    size_t pitch = 0, height = 0;
  };
  Side from, to;
  size_t row_bytes = 0, height = 0, depth = 0;
};

/// CUDA_RESOURCE_DESC.
struct TextureSource {
  int type = texture_of_array;
  Handle array = nullptr;
  uint64_t rest[16] = {};
};

/// CUDA_TEXTURE_DESC.
struct TextureDescription {
  int outside[3] = {}, filter = 0;
  unsigned flags = 0, rest[21] = {};
};

/// These three handles name a default stream of whichever context is current. Any other has a context of its own.
inline bool is_default_stream(Handle stream) {
  auto number = reinterpret_cast<intptr_t>(stream);
  return number == 0 || number == stream_legacy || number == stream_per_thread;
}

struct DriverFunctions {
#define TEGULA_DECLARE_FUNCTION(name, symbol, ...) int (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-parentheses)
  TEGULA_DRIVER_FUNCTIONS(TEGULA_DECLARE_FUNCTION)
#undef TEGULA_DECLARE_FUNCTION

  /// `find` gives a symbol's address, or null. A function that the library lacks is an error only when it is called.
  template <class Find>
  void bind(Find find) {
#define TEGULA_BIND_FUNCTION(name, symbol, ...) bind_one(name, find(#symbol));
    TEGULA_DRIVER_FUNCTIONS(TEGULA_BIND_FUNCTION)
#undef TEGULA_BIND_FUNCTION
  }

 private:
  template <class... Parameters>
  static void bind_one(int (*&function)(Parameters...), void* address) {
    function = reinterpret_cast<int (*)(Parameters...)>(address);
    if (address == nullptr) function = [](Parameters...) { return error_not_found; };
  }
};

}  // namespace tegula::cuda
