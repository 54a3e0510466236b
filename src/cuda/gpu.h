// One GPU, used through its primary context, which is also the one that the CUDA runtime and PyTorch use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cuda/driver.h"
#include "ir/target.h"

namespace tegula::cuda {

struct Gpu {
  /// Says what is missing if there is no such GPU.
  static const Gpu& get(int ordinal);
  /// `stream` is not a default stream.
  static const Gpu& of_stream(Handle stream);
  /// Those that Tegula has used so far, and the thread's current one.
  static std::vector<const Gpu*> in_use();

  int ordinal;
  Handle context;
  std::string name;
  ir::Target target;
};

/// Makes a GPU's context this thread's. Afterwards, the thread's current device is what it was.
class UsingGpu {
 public:
  explicit UsingGpu(const Gpu& gpu);
  ~UsingGpu();
  UsingGpu(const UsingGpu&) = delete;
  UsingGpu& operator=(const UsingGpu&) = delete;

 private:
  Handle previous_ = nullptr;
  bool restores_ = false;
};

/// Like `UsingGpu`, and also relaxes the capture mode, so that calls such as allocations do not invalidate a graph that
/// some stream is capturing.
class ManagingGpu {
 public:
  explicit ManagingGpu(const Gpu& gpu) : using_(gpu) { Driver::get().exchange_capture_mode(&mode_); }
  ~ManagingGpu() { Driver::get().exchange_capture_mode(&mode_); }
  ManagingGpu(const ManagingGpu&) = delete;
  ManagingGpu& operator=(const ManagingGpu&) = delete;

 private:
  UsingGpu using_;
  int mode_ = capture_relaxed;
};

/// The last copy calls `destroy` in the GPU's context.
std::shared_ptr<void> owned(Handle handle, int (*destroy)(Handle), const Gpu& gpu);

/// `check` for work that was queued for `gpu`. If the stream is another GPU's, it says so.
void check_queued(int status, const char* action, const Gpu& gpu, Handle stream);

}  // namespace tegula::cuda
