// The CUDA driver, loaded at first use.
#pragma once

#include <string>

#include "cuda/driver_api.h"

namespace tegula::cuda {

struct Driver : DriverFunctions {
  /// Loads and starts the driver, or says why it cannot.
  static const Driver& get();
  /// Loads it without starting it, which would leave a forked child unable to use CUDA. Null if there is none.
  static const Driver* installed();

  /// 12040 for a driver for CUDA 12.4.
  int cuda_version = 0;
};

/// "12.4" for 12040.
std::string version_text(int cuda_version);

/// Throws, naming the action, unless `status` is success.
void check(int status, const char* action);

/// One of the `device_` constants, for the GPU with this ordinal. It makes no context.
int device_attribute(int ordinal, int which);
/// 90 for sm_90.
int capability_of(int ordinal);

}  // namespace tegula::cuda
