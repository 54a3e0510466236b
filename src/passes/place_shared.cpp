#include "passes/place_shared.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

struct Buffer {
  Op* op;
  int64_t bytes;
  /// Its life, counted in accesses to shared memory.
  int first, last;
  int64_t offset = 0;
};

std::vector<Buffer> find_buffers(const Function& function) {
  std::vector<Buffer> buffers;
  int time = 0;
  walk(function.body, [&](Op& op) {
    if (op.code == Code::shared_buffer) buffers.push_back({&op, buffer_bytes(function, op), time, time});
    if (!is_access(op.code)) return;
    for (Buffer& buffer : buffers) {
      if (buffer.op->result() == Access(op).memory) buffer.last = time++;
    }
  });
  // The author may use a buffer across the trips of a loop.
  for (Buffer& buffer : buffers) {
    if (sharing_of(function, buffer.op->result()) >= Sharing::sent)
      std::tie(buffer.first, buffer.last) = std::pair(0, time);
  }
  std::stable_sort(buffers.begin(), buffers.end(), [](const Buffer& a, const Buffer& b) { return a.bytes > b.bytes; });
  return buffers;
}

/// First fit, largest first. Lives are lengthened by `slack`. Returns the bytes in all.
int64_t pack(std::vector<Buffer>& buffers, int slack) {
  int64_t total = 0;
  for (auto next = buffers.begin(); next != buffers.end(); ++next) {
    next->offset = 0;
    auto collides = [&](const Buffer& other) {
      return next->first <= other.last + slack && other.first <= next->last + slack &&
             next->offset < other.offset + other.bytes && other.offset < next->offset + next->bytes;
    };
    for (auto other = buffers.begin(); (other = std::find_if(buffers.begin(), next, collides)) != next;) {
      next->offset = round_up(other->offset + other->bytes,
                              next->op->attributes.size() > 2 ? next->op->attributes[2] : vector_bytes);
    }
    total = std::max(total, next->offset + next->bytes);
  }
  return total;
}

}  // namespace

int64_t buffer_bytes(const Function& function, const Op& buffer) {
  return product(function.shape(buffer.result())) * size_of(function.dtype(buffer.result()));
}

int64_t least_shared_bytes(const Function& function) {
  std::vector<Buffer> buffers = find_buffers(function);
  return pack(buffers, 0);
}

void place_shared(Function& function, const Target& target) {
  std::vector<Buffer> buffers = find_buffers(function);
  // Writing a buffer straight after another was read from the same place needs one more barrier. Keep such
  // neighbours apart if that takes little room.
  int64_t tight = pack(buffers, 0), roomy = pack(buffers, 1);
  function.shared_bytes = roomy <= std::min(tight + tight / 4 + 1024, target.shared_bytes) ? roomy : pack(buffers, 0);
  if (function.shared_bytes > target.shared_bytes) {
    throw OutOfSharedMemory(cat(buffers[0].op->where, ": the kernel's largest shared buffer is here; in all it takes ",
                                function.shared_bytes, " bytes of shared memory, and ", target.name, " has ",
                                target.shared_bytes, "; use smaller tiles"));
  }
  for (const Buffer& buffer : buffers) buffer.op->attributes[0] = buffer.offset;
}

}  // namespace tegula::passes
