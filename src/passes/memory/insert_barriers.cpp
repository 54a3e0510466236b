#include "passes/memory/insert_barriers.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/parameters.h"
#include "passes/analysis/shared_packing.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// An access since the last barrier.
struct Pending {
  const Op* op;
  /// Whether equal offsets no longer mean the same thread and element: the access is from an earlier iteration, or from
  /// inside `threads`.
  bool has_unknown_owner = false;
  bool operator==(const Pending&) const = default;
};
using PendingList = std::vector<Pending>;

void merge_into(PendingList& list, const PendingList& more) {
  for (const Pending& pending : more) {
    if (std::find(list.begin(), list.end(), pending) == list.end()) list.push_back(pending);
  }
}

class BarrierInserter {
 public:
  explicit BarrierInserter(Function& function) : function_(function), inputs_(find_inputs(function)) {}

  PendingList run(Region& region, PendingList pending) {
    for (size_t i = 0; i < region.ops.size(); ++i) {
      Op& op = *region.ops[i];
      if (op.code == Code::barrier) pending.clear();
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
        pending.clear();
      }
      merge_into(pending, accesses);
    }
    return pending;
  }

 private:
  bool can_conflict(const Op& op) const {
    return is_access(op.code) && !inputs_.contains(accessed_memory(op)) &&
           sharing_of(function_, accessed_memory(op)) != Sharing::st_async;
  }

  /// A `threads` region counts as one step: the barriers inside it are the author's.
  PendingList accesses_of(const Op& op) const {
    PendingList accesses;
    if (can_conflict(op)) accesses.push_back({&op});
    if (op.code != Code::threads) return accesses;
    walk(op.body(), [&](const Op& inner) {
      if (can_conflict(inner)) accesses.push_back({&inner, true});
    });
    return accesses;
  }

  /// A loop's body may follow the code before it or its own previous iteration, and may not run at all. Returns what
  /// can be pending after any of those.
  PendingList through_loop(Region& body, PendingList before) {
    PendingList after = run(body, before);
    for (Pending& pending : after) pending.has_unknown_owner = true;
    // A persistent loop's iterations stand for different blocks of the grid, which need no ordering in global memory.
    if (!find_all(body, Code::grid).empty()) {
      std::erase_if(
          after, [&](const Pending& each) { return function_.type(accessed_memory(*each.op)).space == Space::global; });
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
    Access first(*pending.op), second(*next.op);
    if ((!first.writes && !second.writes) || !overlap(first.memory, second.memory)) return false;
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
