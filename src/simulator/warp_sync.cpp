// The instructions at which a warp waits, and what it learns from them.
#include "simulator/warp.h"

namespace tegula::simulator {

using namespace ir;

void Warp::join_lanes() { clock_.raise(agent_, now_++); }

void Warp::arrive(Gate& gate, int warps, bool publishes) {
  join_lanes();
  awaited_ = gate.openings + 1;
  gate.arrive(publishes ? clock_ : Clock(), warps);
}

bool Warp::is_let_through(const Gate& gate) {
  if (!awaited_ || gate.openings < *awaited_) return false;
  clock_.join(gate.released);
  awaited_.reset();
  return true;
}

bool Warp::passes(const Op& op, LaneMask lanes) {
  switch (op.code) {
    case Code::barrier: {
      require_all_lanes(op, lanes);
      Gate& gate = launch_.barriers[{rank_, &op}];
      if (!awaited_) arrive(gate, function_.body.warps, true);
      return is_let_through(gate);
    }
    case Code::cluster_arrive:
      require_all_lanes(op, lanes);
      arrive(launch_.cluster_gate, function_.body.warps * function_.blocks, op.attributes[0] != 0);
      return true;
    case Code::cluster_wait: return is_let_through(launch_.cluster_gate);
    default: return true;
  }
}

}  // namespace tegula::simulator
