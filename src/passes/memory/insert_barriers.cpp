#include "passes/memory/insert_barriers.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/fragments.h"
#include "ir/parameters.h"
#include "passes/analysis/shared_packing.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// An access since the last barrier.
struct Pending {
  const Op* op;
  Value memory;
  /// Whether equal offsets no longer mean the same thread and element: the access is from an earlier iteration, or from
  /// inside `threads`.
  bool has_unknown_owner = false;
  /// Whether it is a wgmma that has not been waited for. It goes on reading after any barrier.
  bool is_running = false;
  bool operator==(const Pending&) const = default;
};
using PendingList = std::vector<Pending>;

void merge_into(PendingList& list, const PendingList& more) {
  for (const Pending& pending : more) {
    if (std::find(list.begin(), list.end(), pending) == list.end()) list.push_back(pending);
  }
}

void pass_barrier(PendingList& list) {
  std::erase_if(list, [](const Pending& each) { return !each.is_running; });
}

class BarrierInserter {
 public:
  explicit BarrierInserter(Function& function) : function_(function), inputs_(find_inputs(function)) {}

  PendingList run(Region& region, PendingList pending) {
    for (size_t i = 0; i < region.ops.size(); ++i) {
      Op& op = *region.ops[i];
      if (op.code == Code::barrier) pass_barrier(pending);
      if (op.code == Code::wait && op.as<Wait>().queue == Queue::wgmma && op.as<Wait>().pending == 0) {
        for (Pending& each : pending) each.is_running = false;
      }
      if (op.code == Code::loop) pending = through_loop(op.body(), pending);
      if (op.code == Code::grid) pending = run(op.body(), pending);
      if (op.code == Code::branch) {
        PendingList after_then = run(op.regions.front(), pending);
        pending = run(op.regions.back(), pending);
        merge_into(pending, after_then);
      }
      PendingList accesses = accesses_of(op);
      auto conflicts = [&](const Pending& next) {
        return std::any_of(pending.begin(), pending.end(),
                           [&](const Pending& earlier) { return conflict(earlier, next); });
      };
      if (std::any_of(accesses.begin(), accesses.end(), conflicts)) {
        region.ops.insert(region.ops.begin() + static_cast<int>(i++), &function_.own({Barrier{}, op.where}));
        pass_barrier(pending);
      }
      merge_into(pending, accesses);
    }
    return pending;
  }

 private:
  void add_accesses(PendingList& accesses, const Op& op, bool is_per_thread) const {
    for (Value memory : touched_memories(function_, op)) {
      std::optional<Sharing> sharing = sharing_of(function_, memory);
      bool has_mbarriers = sharing == Sharing::st_async || sharing == Sharing::ring;
      if (!has_mbarriers && !inputs_.contains(memory)) accesses.push_back({&op, memory, is_per_thread, is_wgmma(op)});
    }
  }

  /// A `threads` region counts as one step: the barriers inside it are the author's.
  PendingList accesses_of(const Op& op) const {
    PendingList accesses;
    add_accesses(accesses, op, false);
    if (op.code == Code::threads) walk(op.body(), [&](const Op& inner) { add_accesses(accesses, inner, true); });
    return accesses;
  }

  /// A loop's body may follow the code before it or its own previous iteration, and may not run at all. Returns what
  /// can be pending after any of those.
  PendingList through_loop(Region& body, PendingList before) {
    PendingList after = run(body, before);
    for (Pending& pending : after) pending.has_unknown_owner = true;
    // A persistent loop's iterations stand for different blocks of the grid, which need no ordering in global memory.
    if (!find_all(body, Code::grid).empty()) {
      std::erase_if(after, [&](const Pending& each) { return function_.type(each.memory).space == Space::global; });
    }
    merge_into(before, after);
    // Run the body again, to find conflicts across the back edge. Inner loops did so during the first run, and skip it
    // during this one: otherwise each level of nesting would double the work.
    if (!is_second_run_) {
      is_second_run_ = true;
      run(body, before);
      is_second_run_ = false;
    }
    return before;
  }

  bool overlap(Value a, Value b) const {
    const Op* first = function_.defined_by(a, Code::shared_buffer);
    const Op* second = function_.defined_by(b, Code::shared_buffer);
    if (first == nullptr || second == nullptr) return a == b;
    auto start = [](const Op* buffer) { return buffer->as<SharedBuffer>().offset; };
    return start(first) < start(second) + buffer_bytes(function_, *second) &&
           start(second) < start(first) + buffer_bytes(function_, *first);
  }

  bool conflict(const Pending& pending, const Pending& next) const {
    auto writes = [](const Op* op) { return op->code == Code::copy_in || effect_of(op->code) == Effect::writes; };
    if ((!writes(pending.op) && !writes(next.op)) || !overlap(pending.memory, next.memory)) return false;
    // A loop that prefetches has its own barriers between its stages.
    if (pending.memory == next.memory && sharing_of(function_, next.memory) == Sharing::prefetch) return false;
    if (!is_access(pending.op->code) || !is_access(next.op->code)) return true;
    Access first(*pending.op), second(*next.op);
    if (first.memory == second.memory && first.part != 0 && second.part != 0) {
      if (first.part != second.part || first.overlap == Overlap::never) return false;
      if (first.overlap == Overlap::in_one_iteration && pending.has_unknown_owner) return false;
    }
    // Atomics of one kind commute, so their order cannot be seen unless an old value is used.
    bool commute = first.atomic && first.atomic == second.atomic && combiner_of(*first.atomic);
    if (commute && pending.op->results.empty() && next.op->results.empty()) return false;
    // No barrier is needed if each element is touched by one and the same thread both times. That takes the same
    // distinct offsets in the same layout, with no element held twice.
    Distribution distribution = function_.distribution(first.data);
    return pending.has_unknown_owner || next.has_unknown_owner || first.memory != second.memory ||
           first.offsets != second.offsets || !function_[first.offsets].distinct ||
           distribution != function_.distribution(second.data) || distribution.has_copies();
  }

  Function& function_;
  std::set<Value> inputs_;
  bool is_second_run_ = false;
};

}  // namespace

void insert_barriers(Function& function) { BarrierInserter(function).run(function.body, {}); }

}  // namespace tegula::passes
