// Part of every ahead-of-time library: loads the kernels, and launches them.

[[maybe_unused]] static int encode(cuda::TensorMap& map, cuda::TensorMapSpec spec, int64_t address,
                                   const int64_t* numbers) {
  spec.set_tensor(address, numbers);
  return checked(spec.encode(driver, map));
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
  uint64_t bit = gpu.device < remembered_gpus ? uint64_t{1} << gpu.device : 0;
  if ((__atomic_load_n(&code.ready, __ATOMIC_ACQUIRE) & bit) != 0) return 0;
  pthread_mutex_lock(&mutex);
  // Loading would otherwise spoil a graph that some stream is capturing.
  int status = 0, mode = cuda::capture_relaxed;
  driver.exchange_capture_mode(&mode);
  void* library = nullptr;
  if (code.kernel == nullptr)
    status = driver.load_library(&library, code.cubin, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (library != nullptr) status = driver.library_kernel(&code.kernel, library, code.entry);
  if (status == 0)
    status = driver.set_kernel_attribute(cuda::function_dynamic_shared_bytes, static_cast<int>(code.shared_bytes),
                                         code.kernel, gpu.device);
  driver.exchange_capture_mode(&mode);
  if (status == 0) __atomic_fetch_or(&code.ready, bit, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&mutex);
  return checked(status);
}

/// `first` is one of the `parameters`, if there can be more clusters than one launch takes.
static int launch(Code& code, const Gpu& gpu, int64_t clusters, void** parameters, int64_t& first, void* stream) {
  int status = prepare(code, gpu);
  for (int64_t most = ir::max_launch_blocks / code.cluster; status == 0 && first < clusters; first += most) {
    auto blocks = static_cast<unsigned>(clusters - first < most ? clusters - first : most) * code.cluster;
    status = checked(
        driver.launch(code.kernel, blocks, 1, 1, code.threads, 1, 1, code.shared_bytes, stream, parameters, nullptr));
  }
  return status;
}

/// Returned by a program whose 32-bit indices cannot number the grid's blocks, so that the caller tries a wide one.
constexpr int needs_wide_program = INT32_MIN;
