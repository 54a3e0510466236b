#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <random>

#include "support/text.h"

namespace tegula {
namespace {

/// Closes `descriptor`. Returns 0 or an errno.
int write_and_close(int descriptor, std::initializer_list<std::string_view> parts) {
  if (descriptor < 0) return errno;
  int error = 0;
  for (std::string_view part : parts) {
    while (!part.empty() && error == 0) {
      ssize_t written = write(descriptor, part.data(), part.size());
      if (written < 0 && errno != EINTR) error = errno;
      part.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }
  return close(descriptor) != 0 && error == 0 ? errno : error;
}

/// With no `mode`, the umask decides.
int write_beside_and_rename(const std::filesystem::path& place, std::optional<mode_t> mode,
                            std::initializer_list<std::string_view> parts) {
  std::string temporary = place.parent_path() / cat(".tegula-", getpid(), '-', std::random_device()());
  int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode.value_or(0666));
  if (descriptor >= 0 && mode) fchmod(descriptor, *mode);
  int error = write_and_close(descriptor, parts);
  if (error == 0 && rename(temporary.c_str(), place.c_str()) != 0) error = errno;
  if (error != 0 && descriptor >= 0) unlink(temporary.c_str());
  return error;
}

int write_over(const std::string& path, const struct stat& old, std::initializer_list<std::string_view> parts) {
  if (!S_ISREG(old.st_mode)) return write_and_close(open(path.c_str(), O_WRONLY | O_CLOEXEC), parts);
  if (access(path.c_str(), W_OK) != 0) return errno;
  std::error_code ignored;
  return write_beside_and_rename(std::filesystem::canonical(path, ignored), old.st_mode & 0777, parts);
}

}  // namespace

void replace_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  struct stat old {};
  int error = stat(path.c_str(), &old) == 0 ? write_over(path, old, parts) : write_beside_and_rename(path, {}, parts);
  if (error != 0) fail("cannot write ", path, ": ", std::strerror(error));
}

void replace_private_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  if (int error = write_beside_and_rename(path, S_IRUSR | S_IWUSR, parts))
    fail("cannot write ", path, ": ", std::strerror(error));
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot read ", path_, ": ", std::strerror(errno));
}

InputFile::~InputFile() { close(descriptor_); }

std::string InputFile::read(size_t count) {
  constexpr size_t chunk = size_t{1} << 20;
  std::string bytes;
  struct stat status {};
  if (fstat(descriptor_, &status) == 0) bytes.reserve(std::min(count, static_cast<size_t>(status.st_size) + chunk));
  while (bytes.size() < count) {
    size_t have = bytes.size();
    bytes.resize(have + std::min(chunk, count - have));
    ssize_t got = ::read(descriptor_, &bytes[have], bytes.size() - have);
    if (got < 0 && errno != EINTR) fail("cannot read ", path_, ": ", std::strerror(errno));
    bytes.resize(have + std::max<ssize_t>(got, 0));
    if (got == 0) break;
  }
  return bytes;
}

TemporaryFolder::TemporaryFolder()
    : path_((environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR")) + "/tegula-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr)
    fail("cannot make the temporary folder ", path_, "; set TMPDIR to a folder that can be written");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace tegula
