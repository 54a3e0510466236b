// Part of every ahead-of-time library: loads the driver and the kernels, and launches them. The numbers are cuda.h's.

static struct {
  int (*initialise)(unsigned);
  int (*error_string)(int, const char**);
  int (*context_device)(int*);
  int (*device)(int*, int);
  int (*retain_primary_context)(void**, int);
  int (*set_context)(void*);
  int (*device_attribute)(int*, int, int);
  int (*exchange_capture_mode)(int*);
  int (*load_library)(void**, const void*, void*, void*, unsigned, void*, void*, unsigned);
  int (*library_kernel)(void**, void*, const char*);
  int (*set_kernel_attribute)(int, int, void*, int);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
  int (*encode_tensor_map)(void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const unsigned*,
                           const unsigned*, int, int, int, int);
  bool is_complete;
} driver;

static void load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  bool is_complete = library != nullptr;
  auto bind = [&](auto& function, const char* name) {
    void* symbol = is_complete ? dlsym(library, name) : nullptr;
    memcpy(&function, &symbol, sizeof symbol);
    is_complete = symbol != nullptr;
  };
  bind(driver.initialise, "cuInit");
  bind(driver.error_string, "cuGetErrorString");
  bind(driver.context_device, "cuCtxGetDevice");
  bind(driver.device, "cuDeviceGet");
  bind(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  bind(driver.set_context, "cuCtxSetCurrent");
  bind(driver.device_attribute, "cuDeviceGetAttribute");
  bind(driver.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  bind(driver.load_library, "cuLibraryLoadData");
  bind(driver.library_kernel, "cuLibraryGetKernel");
  bind(driver.set_kernel_attribute, "cuKernelSetAttribute");
  bind(driver.launch, "cuLaunchKernel");
  bind(driver.encode_tensor_map, "cuTensorMapEncodeTiled");
  driver.is_complete = is_complete;
}

static int checked(int status) {
  if (status != 0 && driver.error_string(status, &last_error) != 0) last_error = "an unknown CUDA error";
  return status;
}

struct Gpu {
  int device, capability, multiprocessors;
};

/// That of this thread's context. A thread that has none gets the first GPU's primary one, as under the CUDA runtime.
static int find_gpu(Gpu& gpu) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_driver);
  if (!driver.is_complete) return fail(TEGULA_NO_DRIVER, "no NVIDIA driver for CUDA 12 or later was found");
  int status = 0, major = 0, minor = 0;
  if (driver.context_device(&gpu.device) != 0) {
    void* context = nullptr;
    status = driver.initialise(0);
    if (status == 0) status = driver.device(&gpu.device, 0);
    if (status == 0) status = driver.retain_primary_context(&context, gpu.device);
    if (status == 0) status = driver.set_context(context);
  }
  if (status == 0) status = driver.device_attribute(&major, 75, gpu.device);
  if (status == 0) status = driver.device_attribute(&minor, 76, gpu.device);
  if (status == 0) status = driver.device_attribute(&gpu.multiprocessors, 16, gpu.device);
  gpu.capability = 10 * major + minor;
  return checked(status);
}

struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

/// `operands` are a `tensor_map`'s, and `attributes` its attributes.
[[maybe_unused]] static int encode(TensorMap& map, int element_bytes, int rank, const int64_t* operands,
                                   const unsigned* attributes) {
  const unsigned every_element[] = {1, 1, 1};
  uint64_t sizes[3] = {}, strides[3] = {};
  for (int axis = 0; axis < rank; ++axis) {
    int64_t size = operands[1 + axis];
    sizes[axis] = size < 1 ? 1 : size < narrow_limit ? size : narrow_limit;
    if (axis > 0) strides[axis - 1] = operands[rank + axis] * element_bytes;
  }
  // An empty tensor is never read, so any aligned address will do.
  auto* data = reinterpret_cast<void*>(operands[0] < 16 ? 16 : operands[0] & -16);
  return checked(driver.encode_tensor_map(&map, element_bytes / 2, rank, data, sizes, strides, attributes + 1,
                                          every_element, 0, __builtin_ctz(attributes[0] / 16),
                                          strides[0] % 256 == 0 ? 3 : 2, 0));
}

struct Code {
  const unsigned char* cubin;
  const char* entry;
  unsigned threads, shared_bytes, cluster;
  void* kernel;
  /// A bit for each GPU on which its shared memory is reserved.
  uint64_t ready;
};

static int prepare(Code& code, const Gpu& gpu) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  uint64_t bit = gpu.device < 64 ? uint64_t{1} << gpu.device : 0;
  if ((__atomic_load_n(&code.ready, __ATOMIC_ACQUIRE) & bit) != 0) return 0;
  pthread_mutex_lock(&mutex);
  // Loading would otherwise spoil a graph that some stream is capturing.
  int status = 0, relaxed = 2;
  driver.exchange_capture_mode(&relaxed);
  void* library = nullptr;
  if (code.kernel == nullptr)
    status = driver.load_library(&library, code.cubin, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (library != nullptr) status = driver.library_kernel(&code.kernel, library, code.entry);
  if (status == 0)
    status = driver.set_kernel_attribute(8, static_cast<int>(code.shared_bytes), code.kernel, gpu.device);
  driver.exchange_capture_mode(&relaxed);
  if (status == 0) __atomic_fetch_or(&code.ready, bit, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&mutex);
  return checked(status);
}

/// `first` is one of the `parameters`, if there can be more clusters than one launch takes.
static int launch(Code& code, const Gpu& gpu, int64_t clusters, void** parameters, int64_t& first, void* stream) {
  int status = prepare(code, gpu);
  for (int64_t most = INT32_MAX / code.cluster; status == 0 && first < clusters; first += most) {
    auto blocks = static_cast<unsigned>(clusters - first < most ? clusters - first : most) * code.cluster;
    status = checked(
        driver.launch(code.kernel, blocks, 1, 1, code.threads, 1, 1, code.shared_bytes, stream, parameters, nullptr));
  }
  return status;
}

/// From a program that cannot number so many blocks.
constexpr int needs_wide_program = INT32_MIN;
