// CUDA C++ to machine code, through NVRTC. It needs no GPU and no driver.
#pragma once

#include <string>

#include "ir/target.h"

namespace tegula::cuda {

struct Binary {
  std::string cubin, ptx;
  /// What NVRTC and ptxas said.
  std::string log;
};

/// A folder to look in before the usual ones. It counts only before NVRTC's first use.
void prefer_nvrtc_folder(const std::string& folder);
/// Whether NVRTC can be loaded. If not, the other functions say why.
bool has_nvrtc();
/// "13.0 at /usr/lib/libnvrtc.so.13"
std::string describe_nvrtc();
/// Everything but the source on which a binary depends: NVRTC's version and its options.
std::string compiler_identity(const ir::Target& target);
Binary compile(const std::string& source, const ir::Target& target);

struct Resources {
  int registers = 0, spilled_bytes = 0;
  /// Whether ptxas says that it waits for each warpgroup product before it starts the next.
  bool serialises = false;
};
Resources resources_of(const Binary& binary);

}  // namespace tegula::cuda
