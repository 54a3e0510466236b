// The few functions of the CUDA driver that Tegula calls, loaded at first use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tegula::cuda {

/// CUcontext, CUmodule, CUfunction, CUstream and CUevent.
using Handle = void*;

/// Each function returns a CUresult, for `check`.
struct Driver {
  /// Loads and initialises the driver, or says why it cannot.
  static const Driver& get();

  int (*error_string)(int, const char**);
  int (*device_count)(int*);
  int (*device)(int*, int);
  int (*device_name)(char*, int, int);
  int (*device_attribute)(int*, int, int);
  int (*retain_primary_context)(Handle*, int);
  int (*current_context)(Handle*);
  int (*set_context)(Handle);
  int (*synchronize)();
  int (*allocate)(void**, size_t);
  int (*free)(void*);
  int (*allocate_pinned)(void**, size_t, unsigned);
  int (*free_pinned)(void*);
  int (*memory_info)(size_t*, size_t*);
  int (*copy_async)(void*, const void*, size_t, Handle);
  int (*load_module)(Handle*, const void*);
  int (*unload_module)(Handle);
  int (*module_function)(Handle*, Handle, const char*);
  int (*set_function_attribute)(Handle, int, int);
  int (*resident_blocks)(int*, Handle, int, size_t);
  int (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**);
  int (*encode_tensor_map)(void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const unsigned*,
                           const unsigned*, int, int, int, int);
  int (*create_pool)(Handle*, const void*);
  int (*set_pool_attribute)(Handle, int, void*);
  int (*allocate_on_stream)(void**, size_t, Handle, Handle);
  int (*free_on_stream)(void*, Handle);
  int (*create_stream)(Handle*, unsigned);
  int (*destroy_stream)(Handle);
  int (*synchronize_stream)(Handle);
  int (*wait_for_event)(Handle, Handle, unsigned);
  int (*exchange_capture_mode)(int*);
  int (*capture_status)(Handle, int*);
  int (*begin_capture)(Handle, int);
  int (*end_capture)(Handle, Handle*);
  int (*instantiate_graph)(Handle*, Handle, uint64_t);
  int (*destroy_graph)(Handle);
  int (*launch_graph)(Handle, Handle);
  int (*destroy_graph_instance)(Handle);
  int (*create_event)(Handle*, unsigned);
  int (*destroy_event)(Handle);
  int (*record_event)(Handle, Handle);
  int (*synchronize_event)(Handle);
  int (*elapsed_time)(float*, Handle, Handle);
};

/// Throws, naming the action, unless `status` is success.
void check(int status, const char* action);

/// Whether there is a GPU, found without initialising CUDA, which would leave a forked child unable to use it.
bool has_gpu();

}  // namespace tegula::cuda
