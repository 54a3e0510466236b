#pragma once

#include <memory>
#include <set>

#include "cuda/gpu.h"

namespace tegula::cuda {

/// A kernel that is loaded on a GPU.
class Module {
 public:
  Module(const Gpu& gpu, const std::string& cubin, const std::string& entry, int threads, int64_t shared_bytes);

  /// If it `is_early`, the kernel itself must wait for the stream's last one.
  void launch(int64_t blocks, void** parameters, Handle stream, bool is_early = false) const;
  Handle function() const { return function_; }

 private:
  const Gpu& gpu_;
  std::shared_ptr<void> module_;
  Handle function_ = nullptr;
  unsigned threads_, shared_bytes_;
};

/// While one of these lives, it keeps a reference to each module that is launched. A CUDA graph only points to its
/// kernels' code, so whoever captures one must keep the modules loaded. It watches all threads, since any may queue
/// work on a captured stream.
class LaunchedModules {
 public:
  using Shares = std::set<std::shared_ptr<void>>;

  LaunchedModules();
  ~LaunchedModules();
  LaunchedModules(const LaunchedModules&) = delete;
  LaunchedModules& operator=(const LaunchedModules&) = delete;

  Shares so_far() const;

 private:
  friend class Module;
  static void add_to_all(const std::shared_ptr<void>& module);

  Shares shares_;
};

}  // namespace tegula::cuda
