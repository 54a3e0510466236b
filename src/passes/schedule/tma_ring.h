// A ring of stages that TMA fills. A stage has two mbarriers: it is full once its bytes have come, and
// empty once every consumer warp has waited for the product that read it. Each side counts stages over two phases,
// whose number is the parity.
#pragma once

#include "passes/analysis/backward_slice.h"

namespace tegula::passes {

class TmaRing {
 public:
  /// Declares its buffers, tensor maps and mbarriers. Of the loads in `multicast`, each block of a pair copies one
  /// half.
  TmaRing(ir::Builder& builder, std::vector<ir::Op*> loads, int64_t stages, const std::set<const ir::Op*>& multicast);

  /// The producer waits for an empty stage, and starts its copies.
  void fill(BackwardSlice& slice) const;
  /// The consumers wait for the next stage. The loads become its tiles.
  void take() const;
  /// They give back the oldest stage that they hold, if `condition` is true.
  void release(ir::Value condition) const;

  bool holds(ir::Value tile) const;
  bool feeds(const ir::Op& dot) const { return holds(dot.as<ir::Dot>().a) || holds(dot.as<ir::Dot>().b); }
  int64_t stages() const { return stages_; }

 private:
  struct Slot {
    ir::Op* load;
    bool is_multicast;
    /// The rows that this block copies.
    int64_t share;
    ir::Value buffer, map;
  };
  /// The stage and the phase.
  std::pair<ir::Value, ir::Value> next(ir::Value counter) const;

  ir::Builder& builder_;
  int64_t stages_;
  std::vector<Slot> slots_;
  ir::Value mbarriers_, filled_, taken_, released_;
};

/// Each holds the loads of one region that one operation there uses, and is found by that operation.
using TmaRings = std::map<const ir::Op*, TmaRing>;

/// Builds `work` with its waits: for each ring's tiles, and for each product, as late as its sum allows.
void consume(ir::Builder& builder, const ir::Region& work, const TmaRings& rings, const std::vector<int>& uses,
             int64_t registers);

}  // namespace tegula::passes
