// Every kind of memory, with the checks on each access.
#pragma once

#include "simulator/races.h"
#include "simulator/simulator.h"

namespace tegula::simulator {

/// What a `memory` or a buffer stands for, in one block and thread.
struct Place {
  ir::Space space;
  /// The argument's number, or the block's rank.
  int number;
  char* data;
  int element_bytes;
  /// The offsets that may be used.
  int64_t begin, end;
  /// The address of offset 0 within its memory space, in bytes.
  int64_t address;
  /// A flag for each byte that says whether it has been written. Null where that is not tracked by flags.
  uint8_t* initialised = nullptr;
};

/// Where TMA and the tensor cores find a byte of a tile whose rows have `row_bytes`, which is 0 for no swizzle.
constexpr int64_t swizzled_address(int64_t address, int64_t row_bytes) {
  return row_bytes == 0 ? address : address ^ (address >> 3 & (row_bytes - 16));
}

/// Whether the instruction updates elements atomically: a thread's `update`, or TMA's bulk reduce.
bool is_atomic(const ir::Op& op);

class Memory {
 public:
  Memory(const ir::Function& function, const ir::Arguments& arguments);
  void start_cluster();
  Place place_of(ir::Value memory, int rank, int thread);

  /// All of a block's shared memory, for instructions that take raw addresses.
  Place whole_shared(int rank, int element_bytes);

  /// Each checks and moves `count` elements from `offset` on.
  void read(const Moment& now, const Place& place, int64_t offset, int count, void* to);
  void write(const Moment& now, const Place& place, int64_t offset, int count, const void* from);
  /// Checks an atomic update of one element, and returns where it lies.
  char* update(const Moment& now, const Place& place, int64_t offset);
  void check_bounds(const Event& event, const Place& place, int64_t offset, int64_t count) const;
  void check_alignment(const Event& event, const Place& place, int64_t offset, int bytes) const;
  /// Reports a read of memory that was never written. The report is put off until the other warps have run, since one
  /// may still write there, and a race is the more useful error.
  void check_reads() const;

  /// "thread 3 of block 7"
  std::string describe_thread(const Event& event) const;

 private:
  struct Buffer {
    std::vector<char> bytes;
    std::vector<uint8_t> initialised;
  };

  /// For one element. `written` is its new value, or null for a read or an update.
  void check_history(const Moment& now, const Place& place, int64_t offset, const char* written);
  std::string describe(const Event& event, const Place& place, int64_t offset) const;

  const ir::Function& function_;
  const ir::Arguments& arguments_;
  std::string uninitialised_read_;
  /// One for each block of the cluster.
  std::vector<std::vector<char>> shared_;
  std::vector<History> shared_histories_;
  /// Shared memory's history has a cell for each element of the smallest type in it.
  int shared_granule_ = ir::vector_bytes;
  /// Only for the arguments that are written.
  std::map<int, History> global_histories_;
  /// Constant and per-thread arrays.
  std::map<ir::Value, Buffer> buffers_;
};

}  // namespace tegula::simulator
