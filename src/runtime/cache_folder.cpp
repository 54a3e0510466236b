#include "runtime/cache_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <optional>

#include "runtime/disk_cache.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

constexpr int64_t usual_limit_mb = 1024;

struct StoredEntry {
  std::filesystem::file_time_type used;
  int64_t bytes;
  std::filesystem::path path;
  bool operator<(const StoredEntry& other) const { return used < other.used; }
};

/// Temporary files that a killed process left behind count as entries, so that they are evicted too. Any other file is
/// not the cache's to delete.
bool is_entry_name(const std::string& name) {
  return name.starts_with(".tegula-") ||
         (name.size() == 16 && name.find_first_not_of("0123456789abcdef") == std::string::npos);
}

std::vector<StoredEntry> stored_entries(const std::string& folder) {
  std::vector<StoredEntry> entries;
  std::error_code error, vanished;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end; each.increment(error)) {
    auto bytes = static_cast<int64_t>(each->file_size(vanished));
    if (!vanished && is_entry_name(each->path().filename()))
      entries.push_back({each->last_write_time(vanished), bytes, each->path()});
  }
  return entries;
}

int64_t total_bytes(const std::vector<StoredEntry>& entries) {
  int64_t total = 0;
  for (const StoredEntry& entry : entries) total += entry.bytes;
  return total;
}

int64_t limit_mb() {
  std::string text = environment("TEGULA_CACHE_MB");
  uint32_t limit = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (text.empty()) return usual_limit_mb;
  if (error != std::errc() || end != text.data() + text.size())
    fail("TEGULA_CACHE_MB must be a whole number of MiB, not '", text, '\'');
  return limit;
}

struct Trouble {
  std::string reason;
  /// Having no folder is ordinary. Having an unsafe one is worth a warning.
  bool is_unsafe = false;
};

std::optional<Trouble> prepare(const std::string& folder) {
  if (cache_folder().empty()) return Trouble{"none of TEGULA_CACHE_DIR, XDG_CACHE_HOME and HOME is set"};
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder).parent_path().parent_path(), ignored);
  for (const std::string& path : {cache_folder(), folder}) {
    mkdir(path.c_str(), S_IRWXU);
    if (!std::filesystem::is_directory(path, ignored)) return Trouble{cat(path, " cannot be made")};
    if (is_private(path)) continue;
    return Trouble{
        path +
            " belongs to another user, or others can write it; choose another with TEGULA_CACHE_DIR, or chmod go-w it",
        true};
  }
  return std::nullopt;
}

std::string entry_folder() { return cache_folder() + "/v1"; }

}  // namespace

std::string cache_folder() {
  if (std::string chosen = environment("TEGULA_CACHE_DIR"); !chosen.empty()) return chosen;
  if (std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/tegula";
  std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/tegula";
}

bool is_private(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string private_entry_folder() {
  std::optional<Trouble> trouble = prepare(entry_folder());
  if (!trouble) return entry_folder();
  static std::atomic_flag has_warned;
  if (trouble->is_unsafe && !has_warned.test_and_set())
    std::fputs(cat("tegula: the cache is not used, since ", trouble->reason, '\n').c_str(), stderr);
  return "";
}

void trim_entries(const std::string& folder) {
  std::vector<StoredEntry> entries = stored_entries(folder);
  std::sort(entries.begin(), entries.end());
  int64_t excess = total_bytes(entries) - (limit_mb() << 20);
  std::error_code ignored;
  for (auto oldest = entries.begin(); excess > 0; excess -= oldest++->bytes)
    std::filesystem::remove(oldest->path, ignored);
}

std::string describe_cache() {
  if (std::optional<Trouble> trouble = prepare(entry_folder())) return "not used: " + trouble->reason;
  return cat(cache_folder(), ", with ", total_bytes(stored_entries(entry_folder())) >> 20, " of ", limit_mb(),
             " MiB in use");
}

}  // namespace tegula::runtime
