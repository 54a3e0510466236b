#include "passes/memory/place_shared.h"

#include <algorithm>

#include "passes/analysis/shared_packing.h"

namespace tegula::passes {

using namespace ir;

void place_shared(Function& function, const Target& target) {
  // Reusing a buffer's memory right after its last read costs an extra barrier. Prefer a packing that keeps such
  // buffers apart, if it takes little more room.
  Packing tight = pack_shared(function, 0), roomy = pack_shared(function, 1);
  bool has_room = roomy.bytes <= std::min(tight.bytes + tight.bytes / 4 + 1024,
                                          shared_bytes_for_each(target, function.schedule.persistent_blocks));
  const Packing& chosen = has_room ? roomy : tight;
  if (chosen.bytes > target.shared_bytes) {
    auto largest = std::ranges::max_element(chosen.offsets, {},
                                            [&](const auto& placed) { return buffer_bytes(function, *placed.first); });
    throw OutOfSharedMemory(cat(largest->first->where, ": the kernel's largest shared buffer is here; in all it takes ",
                                chosen.bytes, " bytes of shared memory, and ", target.name, " has ",
                                target.shared_bytes, "; use smaller tiles"));
  }
  function.schedule.shared_bytes = chosen.bytes;
  for (const auto& placed : chosen.offsets)
    placed.first->edit<SharedBuffer>([&](SharedBuffer& buffer) { buffer.offset = placed.second; });
}

}  // namespace tegula::passes
