// Global and shared memory, with the checks and the counters on each access.
#pragma once

#include "simulator/arithmetic.h"
#include "simulator/races.h"
#include "simulator/simulator.h"

namespace tegula::simulator {

/// One warp's `read`, `write` or `update`.
struct Request {
  /// For the warp's first lane.
  Event event;
  LaneMask lanes;
  /// In elements.
  std::array<int64_t, warp_size> offsets;
  /// Each lane's first eight bytes and, for a wider access, the rest in the next.
  Lanes* data;
  /// For an `update` that has them.
  const Lanes* expected = nullptr;
  Lanes* old = nullptr;
};

class Memory {
 public:
  /// With `dry`, accesses are only counted.
  Memory(const ir::Function& function, const ir::Arguments& arguments, bool dry);
  void start_block();
  void serve(const Request& request);
  /// Reports a read of what was never written. It waits for the next barrier, as a write that races with the read
  /// may still come, and says more.
  void check_reads() const;

  Counts counts;

 private:
  /// What a `memory` or a `shared_buffer` stands for.
  struct Place {
    /// The argument's number, or -1 for shared memory.
    int argument;
    char* data;
    int element_bytes;
    /// The offsets that may be used.
    int64_t begin, end;
  };

  Place place_of(ir::Value memory);
  void count(const Request& request, const Place& place, int bytes);
  void update(const Request& request, int lane, char* element, const char* operand) const;
  void check_address(const Event& event, const Place& place, int64_t offset, int bytes) const;
  void check_history(const Event& event, const Place& place, int64_t offset, const char* written);
  static std::string describe(const Event& event, const Place& place, int64_t offset);

  const ir::Function& function_;
  const ir::Arguments& arguments_;
  bool dry_;
  std::string uninitialised_read_;
  std::vector<std::array<char, ir::vector_bytes>> shared_;
  /// Shared memory's history has a cell for each element of the smallest type in it.
  int shared_granule_ = ir::vector_bytes;
  History shared_history_;
  /// Only for the arguments that are written.
  std::map<int, History> global_histories_;
};

}  // namespace tegula::simulator
