#include "passes/analysis/vectors.h"

#include <algorithm>
#include <numeric>

namespace tegula::passes {

std::vector<std::vector<int>> group_into_vectors(const std::vector<ElementAddress>& addresses, int max_width) {
  std::vector<int> order(addresses.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return std::pair(addresses[a].base, addresses[a].offset) < std::pair(addresses[b].base, addresses[b].offset);
  });
  std::vector<std::vector<int>> vectors;
  for (auto next = order.begin(); next != order.end();) {
    const ElementAddress& first = addresses[*next];
    int64_t run = 1, width = std::min<int64_t>(max_width, first.alignment);
    while (run < width && next + run != order.end() && addresses[next[run]].base == first.base &&
           addresses[next[run]].offset - first.offset == run) {
      ++run;
    }
    while (width > run) width /= 2;
    vectors.emplace_back(next, next + width);
    next += width;
  }
  // Back into register order, so that the order of the accesses does not depend on how bases are numbered.
  std::sort(vectors.begin(), vectors.end());
  return vectors;
}

}  // namespace tegula::passes
