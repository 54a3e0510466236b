// Which of the machine's copies of NVRTC to use.
#pragma once

#include <string>

#include "cuda/library.h"

namespace tegula::cuda {

/// A folder to look in before the usual ones. It counts only before NVRTC's first use.
void prefer_nvrtc_folder(const std::string& folder);

/// The first that is new enough, and whose code the driver can load. If the driver can load none, the first that is new
/// enough, which still serves reports and ahead-of-time builds. Throws if there is none, and says why.
const Library& nvrtc_library();
/// Whether `nvrtc_library` finds one.
bool has_nvrtc();

/// A driver loads the code of every NVRTC up to its own major version. With no driver, any will do.
bool driver_loads_code_of(int nvrtc_major);

}  // namespace tegula::cuda
