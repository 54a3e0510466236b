// CUDA C++ to machine code, through NVRTC. It needs no GPU and no driver.
#pragma once

#include <string>

#include "cuda/nvrtc_search.h"
#include "ir/target.h"

namespace tegula::cuda {

struct Binary {
  std::string cubin, ptx;
  /// What NVRTC and ptxas said.
  std::string log;
};

/// Whether NVRTC knows this chip, or at least its family.
bool can_compile_for(const ir::Target& target);
/// Throws if NVRTC is too new for the driver.
void check_driver_loads_nvrtc();
/// "13.0 at /usr/lib/libnvrtc.so.13"
std::string describe_nvrtc();
/// Everything but the source on which a binary depends: NVRTC's version and its options.
std::string compiler_identity(const ir::Target& target);
Binary compile(const std::string& source, const ir::Target& target);

struct Resources {
  int registers = 0, spilled_bytes = 0;
  /// Whether ptxas reports that it serialised the wgmmas, so that each waits for the one before.
  bool serialises = false;
};
Resources resources_of(const Binary& binary);

}  // namespace tegula::cuda
