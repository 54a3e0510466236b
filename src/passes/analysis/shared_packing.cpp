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

class BufferFinder {
 public:
  explicit BufferFinder(const Function& function) : function_(function) {}

  std::vector<Buffer> run() {
    visit(function_.body);
    for (Buffer& buffer : buffers_) {
      // The others may carry data between iterations, or be written at any time by other warps or blocks.
      Sharing sharing = buffer.op->as<SharedBuffer>().sharing;
      bool is_temporary = sharing == Sharing::scratch || sharing == Sharing::replicated || sharing == Sharing::prefetch;
      if (!is_temporary) std::tie(buffer.first, buffer.last) = std::pair(0, time_);
    }
    // With the most aligned first, no padding is needed between them.
    std::ranges::stable_sort(buffers_, std::greater(), [](const Buffer& each) {
      return std::pair(each.op->as<SharedBuffer>().alignment, each.bytes);
    });
    return buffers_;
  }

 private:
  void visit(const Region& region) {
    for (Op* op : region.ops) {
      if (op->code == Code::shared_buffer) {
        places_[op->result()] = buffers_.size();
        buffers_.push_back({op, buffer_bytes(function_, *op), time_, time_ - 1});
      }
      int start = time_;
      size_t older = buffers_.size();
      for (const Region& inner : op->regions) visit(inner);
      // A buffer from before a loop is needed again by the next iteration.
      for (size_t i = 0; op->code == Code::loop && i < older; ++i) {
        if (buffers_[i].last >= start) buffers_[i].last = time_ - 1;
      }
      touch(*op);
    }
  }

  void touch(const Op& op) {
    bool touches = false;
    for (Value memory : touched_memories(function_, op)) {
      if (!places_.contains(memory)) continue;
      buffers_[places_[memory]].last = time_;
      touches = true;
    }
    time_ += touches ? 1 : 0;
  }

  const Function& function_;
  std::vector<Buffer> buffers_;
  std::map<Value, size_t> places_;
  int time_ = 0;
};

bool is_staging(const Buffer& buffer) { return buffer.op->as<SharedBuffer>().sharing == Sharing::staging; }

}  // namespace

Values touched_memories(const Function& function, const Op& op) {
  Values memories;
  if (is_access(op.code)) memories = {accessed_memory(op)};
  if (op.code == Code::copy_in) memories = {op.as<CopyIn>().tile};
  if (op.code == Code::dot) memories = {op.as<Dot>().a, op.as<Dot>().b};
  std::erase_if(memories, [&](Value memory) { return !is_memory(function.type(memory).space); });
  for (Value& memory : memories) memory = underlying_memory(function, memory);
  return memories;
}

int64_t buffer_bytes(const Function& function, const Op& buffer) {
  return product(function.shape(buffer.result())) * size_of(function.dtype(buffer.result()));
}

int64_t shared_bytes_for_each(const Target& target, int blocks) {
  constexpr int64_t reserved_for_each_block = 1024;
  return (target.shared_bytes + reserved_for_each_block) / blocks - reserved_for_each_block;
}

// First fit.
Packing pack_shared(const Function& function, int gap) {
  std::vector<Buffer> buffers = BufferFinder(function).run();
  Packing packing;
  for (auto next = buffers.begin(); next != buffers.end(); ++next) {
    auto collides = [&](const Buffer& other) {
      if (is_staging(*next) && is_staging(other)) return false;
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
