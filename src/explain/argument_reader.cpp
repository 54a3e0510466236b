#include "explain/argument_reader.h"

#include <algorithm>
#include <cstring>

#include "runtime/storage.h"

namespace tegula::detail {

simulator::ArgumentReader reader_of(const runtime::Call& call) {
  if (call.device == Device::meta()) return {};
  // Each copy from a GPU is slow, so whole pages are fetched and kept.
  constexpr int64_t page_bytes = 4096;
  std::map<std::pair<int, int64_t>, std::vector<char>> pages;
  return [&call, pages](int argument, const char* address, int bytes, void* to) mutable {
    const Storage& storage = ArrayAccess::storage(*static_cast<const Array*>(call.given[argument].object));
    int64_t position = address - storage.begin(), start = position / page_bytes * page_bytes;
    std::vector<char>& page = pages[{argument, start}];
    if (page.empty()) {
      // Pages overlap by one vector, so that no access needs two.
      page.resize(std::min(page_bytes + ir::vector_bytes, storage.bytes() - start));
      storage.download(page.data(), storage.begin() + start, std::ssize(page));
    }
    std::memcpy(to, &page[position - start], bytes);
  };
}

}  // namespace tegula::detail
