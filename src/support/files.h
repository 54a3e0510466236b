#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tegula {

/// Writes beside `path` and renames, so that a reader finds the old file or the whole new one, and a failure leaves
/// the old. A link is followed, and a device or a pipe is written in place.
void replace_file(const std::string& path, std::initializer_list<std::string_view> parts);

/// The same for a file that only this user can read or write. Whatever was at `path` is replaced, even a link.
void replace_private_file(const std::string& path, std::initializer_list<std::string_view> parts);

/// A file that is open for reading.
class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  /// Up to `count` bytes; fewer only at the end. Memory grows with what arrives, not with `count`.
  std::string read(size_t count);

 private:
  std::string path_;
  int descriptor_;
};

/// A new, empty folder that goes away again.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// The variable's value, or "" if it is not set.
std::string environment(const char* name);

}  // namespace tegula
