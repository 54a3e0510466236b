#include "passes/analysis/shared_packing.h"

#include <algorithm>

#include "ir/access.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

struct Buffer {
  Op* op;
  int64_t bytes;
  /// The live range, on a clock that counts accesses to shared memory.
  int first, last;
  int64_t offset = 0;
};

std::vector<Buffer> find_buffers(const Function& function) {
  std::vector<Buffer> buffers;
  std::map<Value, size_t> places;
  int time = 0;
  walk(function.body, [&](Op& op) {
    if (op.code == Code::shared_buffer) {
      places[op.result()] = buffers.size();
      buffers.push_back({&op, buffer_bytes(function, op), time, time});
    }
    if (is_access(op.code) && places.contains(accessed_memory(op))) buffers[places[accessed_memory(op)]].last = time++;
  });
  // A `declared` buffer may carry data between iterations, and other blocks write an `st_async` buffer at any time, so
  // both kinds are live throughout.
  for (Buffer& buffer : buffers) {
    Sharing sharing = buffer.op->as<SharedBuffer>().sharing;
    if (sharing == Sharing::st_async || sharing == Sharing::declared)
      std::tie(buffer.first, buffer.last) = std::pair(0, time);
  }
  std::stable_sort(buffers.begin(), buffers.end(), [](const Buffer& a, const Buffer& b) { return a.bytes > b.bytes; });
  return buffers;
}

}  // namespace

int64_t buffer_bytes(const Function& function, const Op& buffer) {
  return product(function.shape(buffer.result())) * size_of(function.dtype(buffer.result()));
}

// First fit, largest first.
Packing pack_shared(const Function& function, int gap) {
  std::vector<Buffer> buffers = find_buffers(function);
  Packing packing;
  for (auto next = buffers.begin(); next != buffers.end(); ++next) {
    auto collides = [&](const Buffer& other) {
      return next->first <= other.last + gap && other.first <= next->last + gap &&
             next->offset < other.offset + other.bytes && other.offset < next->offset + next->bytes;
    };
    for (auto other = buffers.begin(); (other = std::find_if(buffers.begin(), next, collides)) != next;)
      next->offset = round_up(other->offset + other->bytes, next->op->as<SharedBuffer>().alignment);
    packing.offsets.emplace_back(next->op, next->offset);
    packing.bytes = std::max(packing.bytes, next->offset + next->bytes);
  }
  return packing;
}

}  // namespace tegula::passes
