#include "cuda/nvrtc_search.h"

#include <optional>

#include "cuda/driver.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

/// Earlier ones lack instructions that Tegula emits: `st.async` before 12.1, and `mma` on 8-bit floats before 12.4.
constexpr std::pair least_nvrtc{12, 4};

std::vector<std::string>& preferred_folders() {
  static std::vector<std::string> folders;
  return folders;
}

/// Each ends in a slash. The empty one stands for the loader's own search.
std::vector<std::string> nvrtc_folders() {
  std::vector<std::string> folders = preferred_folders();
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (std::string root = environment(variable); !root.empty()) folders.push_back(root + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
#ifdef TEGULA_NVRTC_FOLDER
  folders.emplace_back(TEGULA_NVRTC_FOLDER "/");
#endif
  return folders;
}

/// The paths to try, best first. A file's name gives its major version, so those too new for the driver go last without
/// being loaded.
std::vector<std::string> nvrtc_candidates() {
  if (std::string chosen = environment("TEGULA_NVRTC"); !chosen.empty()) return {chosen};
  std::vector<std::string> loadable, too_new;
  for (const std::string& folder : nvrtc_folders()) {
    for (int major : {13, 12})
      (driver_loads_code_of(major) ? loadable : too_new).push_back(cat(folder, "libnvrtc.so.", major));
  }
  loadable.insert(loadable.end(), too_new.begin(), too_new.end());
  return loadable;
}

struct NvrtcSearch {
  std::optional<Library> found;
  /// Why none was found.
  std::string trouble;
};

NvrtcSearch search_for_nvrtc() {
  std::string not_found, unfit;
  for (const std::string& path : nvrtc_candidates()) {
    Library library({path});
    if (!library.is_loaded()) {
      if (not_found.empty()) not_found = cat("NVRTC was not found (", library.failure(), ')');
      continue;
    }
    auto* read_version = reinterpret_cast<int (*)(int*, int*)>(library.find("nvrtcVersion"));
    std::pair version{0, 0};
    if (read_version != nullptr) read_version(&version.first, &version.second);
    if (version >= least_nvrtc) return {library, ""};
    unfit = read_version == nullptr ? cat(path, " is not NVRTC")
                                    : cat(path, " is NVRTC ", version.first, '.', version.second, ", which is too old");
  }
  return {std::nullopt, unfit.empty() ? not_found : unfit};
}

const NvrtcSearch& nvrtc_search() {
  static const NvrtcSearch search = search_for_nvrtc();
  return search;
}

}  // namespace

void prefer_nvrtc_folder(const std::string& folder) { preferred_folders().push_back(folder + '/'); }

const Library& nvrtc_library() {
  const NvrtcSearch& search = nvrtc_search();
  if (search.found) return *search.found;
  fail(search.trouble, "; install version ", least_nvrtc.first, '.', least_nvrtc.second,
       " or later from a CUDA toolkit or the nvidia-cuda-nvrtc wheel, or set TEGULA_NVRTC to the path of libnvrtc.so");
}

bool has_nvrtc() { return nvrtc_search().found.has_value(); }

bool driver_loads_code_of(int nvrtc_major) {
  // The toolkit's stub of the driver gives no version.
  const Driver* driver = Driver::installed();
  return driver == nullptr || driver->cuda_version == 0 || nvrtc_major <= driver->cuda_version / 1000;
}

}  // namespace tegula::cuda
