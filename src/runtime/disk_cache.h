// Compiled binaries and tuning results, kept between runs. The cache is disposable: an entry that is missing, damaged
// or of another version is made again, and a folder that cannot be written is not used. Entries get executed, so a
// folder that others can write is not used either, with a warning.
#pragma once

#include <vector>

#include "cuda/nvrtc.h"

namespace tegula::runtime {

/// TEGULA_CACHE_DIR, else `tegula` in XDG_CACHE_HOME or ~/.cache. Empty if none of them is set.
std::string cache_folder();
/// Where it is and how large, or why there is none.
std::string describe_cache();

/// The `count` fields that were written under `key`, or none.
std::vector<std::string> read_cached(const std::string& key, size_t count);
/// Past TEGULA_CACHE_MB, it drops the entries that have gone unused for longest.
void write_cached(const std::string& key, const std::vector<std::string>& fields);

/// Keyed by the source, the target, the options and NVRTC's version.
cuda::Binary compile_cached(const std::string& source, const ir::Target& target);

}  // namespace tegula::runtime
