// For libFuzzer: any text is either refused, or gives a layout that prints as itself.
#include "tegula/layout.h"

#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::optional<tegula::Layout> layout;
  try {
    layout.emplace(std::string_view(data, size));
    (*layout)(layout->size() - 1);
  } catch (const tegula::Error&) {
    return 0;
  }
  if (tegula::Layout(to_string(*layout)) != *layout) std::abort();
  return 0;
}
