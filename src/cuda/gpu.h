// One GPU, used through its primary context, which is also the one that the CUDA runtime and PyTorch use.
#pragma once

#include <string>

#include "cuda/driver.h"
#include "ir/target.h"

namespace tegula::cuda {

struct Gpu {
  /// Says what is missing if there is no such GPU.
  static const Gpu& get(int ordinal);

  Handle context;
  std::string name;
  ir::Target target;
};

/// Makes a GPU's context this thread's. If the thread had another, it gets it back afterwards.
class UsingGpu {
 public:
  explicit UsingGpu(const Gpu& gpu);
  ~UsingGpu();
  UsingGpu(const UsingGpu&) = delete;
  UsingGpu& operator=(const UsingGpu&) = delete;

 private:
  Handle previous_ = nullptr;
};

/// The same, and allows the calls that would otherwise spoil a graph that some stream is capturing.
class ManagingGpu {
 public:
  explicit ManagingGpu(const Gpu& gpu) : using_(gpu) { Driver::get().exchange_capture_mode(&mode_); }
  ~ManagingGpu() { Driver::get().exchange_capture_mode(&mode_); }
  ManagingGpu(const ManagingGpu&) = delete;
  ManagingGpu& operator=(const ManagingGpu&) = delete;

 private:
  static constexpr int relaxed_capture = 2;
  UsingGpu using_;
  int mode_ = relaxed_capture;
};

/// A kernel that is loaded on a GPU.
class Module {
 public:
  Module(const Gpu& gpu, const std::string& cubin, const std::string& entry, int threads, int64_t shared_bytes);
  ~Module();  // NOLINT(bugprone-exception-escape)
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  void launch(int64_t blocks, void** parameters, Handle stream) const;
  Handle function() const { return function_; }

 private:
  const Gpu& gpu_;
  Handle module_ = nullptr, function_ = nullptr;
  unsigned threads_, shared_bytes_;
};

}  // namespace tegula::cuda
