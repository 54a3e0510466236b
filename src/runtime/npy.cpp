// NumPy's .npy files: a magic string, a version, the header's length, the header, and the elements.
#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/npy_header.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/array.h"

namespace tegula {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr uint32_t max_header_bytes = 1 << 20;
constexpr int64_t data_alignment = 64;

runtime::NpyHeader read_header(InputFile& file, const std::string& path) {
  std::string start = file.read(magic.size());
  if (start.empty()) fail(path, " is empty");
  if (start.starts_with("PK")) fail(path, " is a zip archive, such as .npz or .pt; save one array with numpy.save");
  if (start.starts_with("\x1f\x8b")) fail(path, " is compressed with gzip; unpack it first");
  if (start != magic) fail(path, " is not a .npy file; save the array with numpy.save");
  auto read_exactly = [&](size_t count) {
    std::string bytes = file.read(count);
    if (bytes.size() < count) fail(path, " is cut short inside its header");
    return bytes;
  };
  int version = static_cast<unsigned char>(read_exactly(2)[0]);
  if (version < 1 || version > 3) fail(path, " has .npy format ", version, "; Tegula reads 1 to 3");
  std::string length_bytes = read_exactly(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > max_header_bytes) fail(path, " has a damaged header: it claims to be ", length, " bytes long");
  return runtime::parse_npy_header(read_exactly(length), path);
}

}  // namespace

Array Array::read_npy(const std::string& path, Device device) {
  InputFile file(path);
  runtime::NpyHeader header = read_header(file, path);
  int64_t count = 0, element_bytes = size_of(header.dtype);
  try {
    count = empty(header.shape, header.dtype, Device::meta()).element_count();
  } catch (const Error& error) {
    fail(path, ": ", error.what());
  }
  std::string data = file.read(count * element_bytes);
  if (std::ssize(data) < count * element_bytes) {
    fail(path, " is cut short: ", describe(header.dtype, header.shape), " takes ", count * element_bytes,
         " bytes, and it holds ", data.size());
  }
  for (auto element = data.begin(); header.big_endian && element != data.end(); element += element_bytes) {
    std::reverse(element, element + element_bytes);
  }
  if (header.fortran_order) std::reverse(header.shape.begin(), header.shape.end());
  Array array = from_host(data.data(), count, header.dtype, header.shape, header.dtype, device);
  if (!header.fortran_order) return array;
  return array.as_strided({array.shape_.rbegin(), array.shape_.rend()},
                          {array.strides_.rbegin(), array.strides_.rend()});
}

void Array::write_npy(const std::string& path) const {
  std::string data(element_count() * size_of(dtype_), '\0'), header = runtime::format_npy_header(dtype_, shape_);
  to_host(data.data(), dtype_);
  int64_t before = std::ssize(magic) + 4;
  header = padded(header, round_up(before + std::ssize(header) + 1, data_alignment) - before - 1) + '\n';
  std::string version_and_length{1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  replace_file(path, {magic, version_and_length, header, data});
}

}  // namespace tegula
