// Part of every ahead-of-time library: loads the driver, and finds the GPU that a call is for.

static cuda::DriverFunctions driver;
static bool has_driver;
static int start_status, gpu_count;

static void start_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return;
  driver.bind([library](const char* symbol) { return dlsym(library, symbol); });
  int version = 0;
  has_driver = driver.version(&version) == 0 && version >= cuda::least_driver_version;
  if (has_driver) start_status = driver.initialise(0);
  if (has_driver && start_status == 0) start_status = driver.device_count(&gpu_count);
}

static int checked(int status) {
  if (status != 0 && driver.error_string(status, &last_error) != 0) last_error = "an unknown CUDA error";
  return status;
}

/// Per-GPU state is cached for this many GPUs.
constexpr int remembered_gpus = 64;

/// The GPU of one call. While it lives, its context is the thread's.
class Gpu {
 public:
  Gpu() = default;
  Gpu(const Gpu&) = delete;
  ~Gpu() {
    if (restores_) driver.set_context(previous_);
  }

  int enter(const Argument* arguments, int count, void* stream) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_driver);
    if (!has_driver) return fail(TEGULA_NO_DRIVER, "no NVIDIA driver for CUDA 12 or later was found");
    int status = start_status, major = 0, minor = 0;
    if (status == 0) status = driver.current_context(&previous_);
    void* context = previous_;
    if (status == 0) status = choose_context(context, arguments, count, stream);
    if (status == 0 && context != previous_) status = driver.set_context(context);
    if (status == 0) status = driver.context_device(&device);
    // As in `cuda::UsingGpu`, a thread with no context may as well keep that of GPU 0.
    restores_ = context != previous_ && (previous_ != nullptr || device != 0);
    if (status == 0) status = driver.device_attribute(&major, cuda::device_capability_major, device);
    if (status == 0) status = driver.device_attribute(&minor, cuda::device_capability_minor, device);
    if (status == 0) status = driver.device_attribute(&multiprocessors, cuda::device_multiprocessors, device);
    if (status == 0) status = driver.device_attribute(&shared_bytes_, cuda::device_block_shared_bytes, device);
    capability_ = 10 * major + minor;
    return checked(status);
  }

  /// Whether it can run code for these capabilities that takes this much shared memory.
  bool runs(int first, int last, int shared_bytes) const {
    return capability_ >= first && capability_ <= last && shared_bytes <= shared_bytes_;
  }

  int device = 0, multiprocessors = 0;

 private:
  /// The ordinal of the GPU in whose own memory all the tensors lie, or -1. Pinned and managed memory belong to none.
  static int home_of(const Argument* arguments, int count) {
    int home = -1;
    for (const Argument* x = arguments; x != arguments + count; ++x) {
      if (x->begin == x->end) continue;
      int wanted[] = {cuda::pointer_memory_type, cuda::pointer_is_managed, cuda::pointer_ordinal};
      int type = 0, is_managed = 0, ordinal = -1;
      void* results[] = {&type, &is_managed, &ordinal};
      if (driver.pointer_attributes(3, wanted, results, x->data) != 0) return -1;
      if (type != cuda::memory_type_device || is_managed != 0) continue;
      if (home >= 0 && home != ordinal) return -1;
      home = ordinal;
    }
    return home;
  }

  /// `context` starts as the thread's. The stream's context is preferred, then that of the tensors' GPU, then the
  /// thread's, and last that of GPU 0.
  static int choose_context(void*& context, const Argument* arguments, int count, void* stream) {
    if (gpu_count > 1 && !cuda::is_default_stream(stream)) return driver.stream_context(stream, &context);
    int home = gpu_count > 1 ? home_of(arguments, count) : -1;
    if (context != nullptr && home < 0) return 0;
    int ordinal = home < 0 ? 0 : home, wanted = 0, current = 0;
    if (int status = driver.device(&wanted, ordinal)) return status;
    if (context != nullptr && driver.context_device(&current) == 0 && current == wanted) return 0;

    // Each retain adds to a reference count, so retain each GPU's context only once.
    static void* primary[remembered_gpus];
    bool is_remembered = ordinal < remembered_gpus;
    context = is_remembered ? __atomic_load_n(&primary[ordinal], __ATOMIC_ACQUIRE) : nullptr;
    if (context != nullptr) return 0;
    int status = driver.retain_primary_context(&context, wanted);
    if (status == 0 && is_remembered) __atomic_store_n(&primary[ordinal], context, __ATOMIC_RELEASE);
    return status;
  }

  void* previous_ = nullptr;
  bool restores_ = false;
  int capability_ = 0, shared_bytes_ = 0;
};
