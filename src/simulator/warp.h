// 32 threads that run each instruction together. Under a branch or a loop, the lanes that are not in it are masked off.
#pragma once

#include "simulator/memory.h"

namespace tegula::simulator {

/// What the warps of one launch have in common.
struct Launch {
  Launch(const ir::Function& function, const ir::Arguments& arguments, bool dry);

  const ir::Function& function;
  const ir::Arguments& arguments;
  Memory memory;
  /// Each value's first register. One of 16 bytes takes two.
  std::vector<int> slots;
  int slot_count = 0;
  /// Only counting: loops are cut short, and nothing is checked.
  bool dry;
  int64_t block = 0;
  int epoch = 0;
};

class Warp {
 public:
  Warp(Launch& launch, int number);
  void start();
  /// Runs until a barrier, which it returns, or to the end of the kernel.
  const ir::Op* run();

 private:
  struct Frame {
    const ir::Op* owner;
    const ir::Region* region;
    LaneMask lanes;
    size_t next = 0;
    int64_t trips = 0;
  };

  Lanes* registers(ir::Value value) { return &registers_[launch_.slots[value.id]]; }
  int bytes(ir::Value value) const;
  LaneMask where_true(ir::Value condition, LaneMask among);
  void assign(ir::Value target, ir::Value source, LaneMask lanes);

  void execute(const ir::Op& op, LaneMask lanes);
  void enter_loop(const ir::Op& op, LaneMask lanes);
  void next_trip(const ir::Op& op, LaneMask lanes, int64_t trips);
  void leave_region();
  void access(const ir::Op& op, LaneMask lanes);
  void expect(const ir::Op& op, LaneMask lanes);
  /// A shuffle or a ballot.
  void exchange(const ir::Op& op, LaneMask lanes);
  void copy_bytes(ir::Value target, int64_t to, ir::Value source, int64_t from, int count);

  Launch& launch_;
  const ir::Function& function_;
  int first_thread_;
  std::vector<Lanes> registers_;
  std::vector<Frame> frames_;
};

}  // namespace tegula::simulator
