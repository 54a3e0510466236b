// Two accesses race if one of them writes, they are not both atomic, and neither happens before the other.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>

#include "simulator/clocks.h"

namespace tegula::simulator {

/// What has been done to each place in one memory.
class History {
 public:
  /// Unless the kernel has fences, an access is never ordered with another cluster's, and less has to be remembered.
  explicit History(bool orders_clusters = false) : orders_clusters_(orders_clusters) {}

  /// Each returns the earlier access with which this one races, if there is one.
  const Event* read(int64_t place, const Moment& now);
  /// A write that changes nothing does not race with the write that it repeats.
  const Event* write(int64_t place, const Moment& now, bool changes_value);
  const Event* update(int64_t place, const Moment& now);
  const Event& last_write(int64_t place) { return cell(place).write; }

 private:
  /// Accesses that do not race with each other: the reads of a place, or its atomic updates.
  struct CompatibleAccesses {
    std::vector<Event> events;
    void add(const Moment& now, bool orders_clusters);
    const Event* racing_with(const Moment& now) const;
  };
  struct Cell {
    Event write;
    CompatibleAccesses reads, updates;
  };
  static constexpr int64_t page_cells = 256;
  using Page = std::array<Cell, page_cells>;

  Cell& cell(int64_t place);
  bool orders_clusters_;
  std::unordered_map<int64_t, std::unique_ptr<Page>> pages_;
  Page* recent_page_ = nullptr;
  int64_t recent_number_ = 0;
};

}  // namespace tegula::simulator
