#include "cuda/nvrtc.h"

#include <dlfcn.h>
#include <cstdlib>
#include <memory>

#include "cuda/library.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

std::vector<std::string>& preferred_folders() {
  static std::vector<std::string> folders;
  return folders;
}

std::vector<std::string> nvrtc_candidates() {
  if (std::string chosen = environment("TEGULA_NVRTC"); !chosen.empty()) return {chosen};
  std::vector<std::string> folders = preferred_folders(), candidates;
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (std::string root = environment(variable); !root.empty()) folders.push_back(root + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
#ifdef TEGULA_NVRTC_FOLDER
  folders.emplace_back(TEGULA_NVRTC_FOLDER "/");
#endif
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) candidates.push_back(folder + name);
  }
  return candidates;
}

const Library& nvrtc_library() {
  static const Library library(nvrtc_candidates());
  return library;
}

struct Nvrtc {
  using Program = void*;
  using SizeGetter = int (*)(Program, size_t*);
  using Getter = int (*)(Program, char*);

  Nvrtc() {
    const Library& library = nvrtc_library();
    if (!library.is_loaded()) {
      fail("NVRTC was not found (", library.failure(), "); install a CUDA toolkit or the nvidia-cuda-nvrtc wheel, ",
           "or set TEGULA_NVRTC to the path of libnvrtc.so");
    }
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
    // NVRTC opens this by name alone, which fails in a folder that the loader does not search.
    std::string folder = library.path().substr(0, library.path().find_last_of('/') + 1);
    if (!folder.empty()) Library builtins({cat(folder, "libnvrtc-builtins.so.", major, '.', minor)});
  }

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
};

std::vector<std::string> options_for(const ir::Target& target) {
  std::vector<std::string> options{"--gpu-architecture=" + target.name, "--std=c++17", "--ptxas-options=-v"};
  // From 12.9 on, NVRTC has a cache of its own where there is a driver. What comes from it lacks ptxas's report.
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

void prefer_nvrtc_folder(const std::string& folder) { preferred_folders().push_back(folder + '/'); }

bool has_nvrtc() { return nvrtc_library().is_loaded(); }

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
  return {number_before(binary.log, " registers"), number_before(binary.log, " bytes spill stores"),
          binary.log.find("are serialized") != std::string::npos};
}

}  // namespace tegula::cuda
