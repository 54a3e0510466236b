// For libFuzzer: any file is either refused, or gives an array whose elements it holds.
#include <cstdlib>

#include "support/files.h"
#include "tegula/array.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace tegula;
  static const TemporaryFolder folder;
  std::string_view bytes(data, size);
  // A fuzzer would rarely get a header's length right, so text alone is given the start of a file.
  std::string start = bytes.starts_with('{')
                          ? std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(bytes.rfind('}') + 1) + '\0'
                          : "";
  replace_file(folder.path() + "/x.npy", {start, bytes});
  try {
    Array array = Array::read_npy(folder.path() + "/x.npy", Device::cpu());
    if (array.to_vector<double>().size() > size) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
