// Happens-before. Two accesses are ordered if one thread made both, or if they are in one block with a barrier between
// them. Nothing orders two blocks.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>

#include "ir/ir.h"

namespace tegula::simulator {

struct Event {
  const ir::Op* op = nullptr;
  int64_t block = 0;
  int thread = 0;
  /// The barriers that the block had passed.
  int epoch = 0;

  bool happens_before(const Event& later) const {
    return op == nullptr || (block == later.block && (thread == later.thread || epoch < later.epoch));
  }
};

/// What has been done to each place in one memory.
class History {
 public:
  /// Each returns the earlier access with which this one races, if there is one.
  std::optional<Event> read(int64_t place, const Event& event);
  /// A write that changes nothing does not race with the write that it repeats.
  std::optional<Event> write(int64_t place, const Event& event, bool changes_value);
  /// Atomic updates do not race with each other.
  std::optional<Event> update(int64_t place, const Event& event);
  bool was_written(int64_t place) { return cell(place).write.op != nullptr; }

 private:
  /// Accesses that may run together. Two that are not ordered are enough: no thread can follow both without a barrier.
  struct Crowd {
    std::array<Event, 2> events;
    void add(const Event& event) { events[events[0].happens_before(event) ? 0 : 1] = event; }
    std::optional<Event> racing_with(const Event& event) const;
  };
  struct Cell {
    Event write;
    Crowd reads, updates;
  };
  static constexpr int64_t page_cells = 256;
  using Page = std::array<Cell, page_cells>;

  Cell& cell(int64_t place);
  std::unordered_map<int64_t, std::unique_ptr<Page>> pages_;
};

}  // namespace tegula::simulator
