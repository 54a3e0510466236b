#include "cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "cuda/driver.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

struct Nvrtc {
  using Program = void*;
  using SizeGetter = int (*)(Program, size_t*);
  using Getter = int (*)(Program, char*);

  Nvrtc() {
    const Library& library = nvrtc_library();
    library.bind(version, "nvrtcVersion");
    library.bind(create, "nvrtcCreateProgram");
    library.bind(destroy, "nvrtcDestroyProgram");
    library.bind(compile, "nvrtcCompileProgram");
    library.bind(log_size, "nvrtcGetProgramLogSize");
    library.bind(log, "nvrtcGetProgramLog");
    library.bind(cubin_size, "nvrtcGetCUBINSize");
    library.bind(cubin, "nvrtcGetCUBIN");
    library.bind(ptx_size, "nvrtcGetPTXSize");
    library.bind(ptx, "nvrtcGetPTX");
    version(&major, &minor);
    int (*count_chips)(int*) = nullptr, (*list_chips)(int*) = nullptr;
    library.bind(count_chips, "nvrtcGetNumSupportedArchs");
    library.bind(list_chips, "nvrtcGetSupportedArchs");
    int count = 0;
    count_chips(&count);
    chips.resize(count);
    list_chips(chips.data());
    // NVRTC opens its builtins library by name alone, which fails in a folder that the loader does not search. So load
    // that library first, by its path.
    std::string folder = library.path().substr(0, library.path().find_last_of('/') + 1);
    if (!folder.empty()) Library builtins({cat(folder, "libnvrtc-builtins.so.", major, '.', minor)});
  }

  bool knows(int capability) const { return std::find(chips.begin(), chips.end(), capability) != chips.end(); }

  static const Nvrtc& get() {
    static const Nvrtc nvrtc;
    return nvrtc;
  }

  int (*version)(int*, int*) = nullptr;
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, const char* const*) = nullptr;
  SizeGetter log_size = nullptr, cubin_size = nullptr, ptx_size = nullptr;
  Getter log = nullptr, cubin = nullptr, ptx = nullptr;
  int major = 0, minor = 0;
  /// The capabilities for which it compiles.
  std::vector<int> chips;
};

/// The target's own name or, for a chip that is newer than this NVRTC, that of the first chip of its family.
std::string architecture_for(const ir::Target& target) {
  const Nvrtc& nvrtc = Nvrtc::get();
  if (nvrtc.knows(target.capability)) return target.name;
  if (nvrtc.knows(target.family())) return cat("sm_", target.family());
  fail("NVRTC ", describe_nvrtc(), " knows no chip of the family of ", target.name, "; install a newer one");
}

std::vector<std::string> options_for(const ir::Target& target) {
  std::vector<std::string> options{"--gpu-architecture=" + architecture_for(target), "--std=c++17",
                                   "--ptxas-options=-v"};
  // From 12.9 on, NVRTC keeps a cache of its own if there is a driver. Turn it off, since a hit lacks ptxas's report.
  if (std::pair(Nvrtc::get().major, Nvrtc::get().minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

std::string fetch(Nvrtc::Program program, Nvrtc::SizeGetter size_of, Nvrtc::Getter get, bool is_text) {
  size_t size = 0;
  size_of(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(program, bytes.data());
  if (is_text && size > 0) bytes.pop_back();
  return bytes;
}

/// The number that stands before `words` in ptxas's report.
int number_before(const std::string& log, const char* words) {
  size_t end = log.find(words);
  return end == std::string::npos ? 0
                                  : static_cast<int>(std::strtol(&log[log.find_last_of(' ', end - 1)], nullptr, 10));
}

}  // namespace

bool can_compile_for(const ir::Target& target) {
  return Nvrtc::get().knows(target.capability) || Nvrtc::get().knows(target.family());
}

void check_driver_loads_nvrtc() {
  if (driver_loads_code_of(Nvrtc::get().major)) return;
  int driver = Driver::get().cuda_version;
  fail("this driver is for CUDA ", version_text(driver), ", and cannot load the code of NVRTC ", describe_nvrtc(),
       "; update the driver, or install the wheel nvidia-cuda-nvrtc-cu", driver / 1000);
}

std::string describe_nvrtc() {
  const Nvrtc& nvrtc = Nvrtc::get();
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(nvrtc.version), &found);
  return cat(nvrtc.major, '.', nvrtc.minor, " at ", found.dli_fname);
}

std::string compiler_identity(const ir::Target& target) {
  const Nvrtc& nvrtc = Nvrtc::get();
  return cat("NVRTC ", nvrtc.major, '.', nvrtc.minor, ' ', joined(options_for(target), " "));
}

Binary compile(const std::string& source, const ir::Target& target) {
  const Nvrtc& nvrtc = Nvrtc::get();
  Nvrtc::Program program = nullptr;
  if (nvrtc.create(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) != 0) fail("NVRTC could not start");
  std::unique_ptr<Nvrtc::Program, int (*)(Nvrtc::Program*)> owner(&program, nvrtc.destroy);
  std::vector<std::string> options = options_for(target);
  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());
  int status = nvrtc.compile(program, static_cast<int>(pointers.size()), pointers.data());
  std::string log = fetch(program, nvrtc.log_size, nvrtc.log, true);
  if (status != 0) fail("NVRTC ", nvrtc.major, '.', nvrtc.minor, " could not compile for ", target.name, ":\n", log);
  return {fetch(program, nvrtc.cubin_size, nvrtc.cubin, false), fetch(program, nvrtc.ptx_size, nvrtc.ptx, true), log};
}

Resources resources_of(const Binary& binary) {
  // A warning before this may speak of registers too.
  size_t summary = std::min(binary.log.find("Used "), binary.log.size());
  return {number_before(binary.log.substr(summary), " registers"), number_before(binary.log, " bytes spill stores"),
          binary.log.find("are serialized") != std::string::npos};
}

}  // namespace tegula::cuda
