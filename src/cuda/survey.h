// Which GPUs there are, found without starting CUDA, which would leave a forked child unable to use it.
#pragma once

namespace tegula::cuda {

struct Survey {
  /// The same answer for the whole life of the process.
  static const Survey& get();

  /// Whether the driver shows any GPU, of whatever age.
  bool has_gpu = false;
  /// The ordinal of the first that is new enough for Tegula, or -1.
  int first_supported = -1;
};

}  // namespace tegula::cuda
