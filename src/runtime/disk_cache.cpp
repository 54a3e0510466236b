// An entry is a checksum line, then the key and the fields, each after a line with its length.
// It holds its whole key, so a collision of file names is only a miss.
#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

#include "runtime/cache_folder.h"
#include "support/files.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

/// FNV-1a, as 16 hexadecimal digits.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  std::string text(16, '0');
  for (auto digit = text.rbegin(); hash != 0; hash >>= 4) *digit++ = "0123456789abcdef"[hash & 15];
  return text;
}

std::string_view take_line(std::string_view& rest) {
  std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

std::string take_field(std::string_view& rest) {
  std::string_view line = take_line(rest);
  size_t length = 0;
  std::from_chars(line.begin(), line.end(), length);
  std::string field(rest.substr(0, length));
  rest.remove_prefix(field.size());
  return field;
}

}  // namespace

std::vector<std::string> read_cached(const std::string& key, size_t count) {
  std::string folder = private_entry_folder(), path = cat(folder, '/', digest(key));
  if (folder.empty() || !is_private(path)) return {};
  try {
    std::string bytes = InputFile(path).read(SIZE_MAX);
    std::string_view rest = bytes, checksum = take_line(rest);
    if (checksum != digest(rest) || take_field(rest) != key) return {};
    std::vector<std::string> fields(count);
    for (std::string& field : fields) field = take_field(rest);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return fields;
  } catch (const Error&) {
    return {};
  }
}

void write_cached(const std::string& key, const std::vector<std::string>& fields) {
  std::string folder = private_entry_folder(), path = cat(folder, '/', digest(key));
  if (folder.empty()) return;
  std::string body = cat(key.size(), '\n', key);
  for (const std::string& field : fields) body += cat(field.size(), '\n', field);
  try {
    replace_private_file(path, {digest(body), "\n", body});
  } catch (const Error&) {
    return;  // The next run does the work again.
  }
  trim_entries(folder);
}

cuda::Binary compile_cached(const std::string& source, const ir::Target& target) {
  std::string key = cat(cuda::compiler_identity(target), '\n', source);
  if (std::vector<std::string> cached = read_cached(key, 3); !cached.empty()) return {cached[0], cached[1], cached[2]};
  cuda::Binary binary = cuda::compile(source, target);
  write_cached(key, {binary.cubin, binary.ptx, binary.log});
  return binary;
}

}  // namespace tegula::runtime
