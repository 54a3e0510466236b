// For libFuzzer: any file is either refused, or gives an array whose elements it holds.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "tegula/array.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace tegula;
  // A file in memory, since a disk would set the pace.
  static const int file = memfd_create("npy", 0);
  std::string_view bytes(data, size);
  // A fuzzer would rarely get a header's length right, so text alone is given the start of a file.
  std::string content = bytes.starts_with('{')
                            ? std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(bytes.rfind('}') + 1) + '\0'
                            : "";
  content += bytes;
  if (ftruncate(file, 0) != 0 || pwrite(file, content.data(), content.size(), 0) < 0) std::abort();
  try {
    Array array = Array::read_npy("/proc/self/fd/" + std::to_string(file), Device::cpu());
    if (array.to_vector<double>().size() > size) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
