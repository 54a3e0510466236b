// The instructions at which a warp waits, and what it learns from them.
#include "simulator/warp.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

void Warp::join_lanes() {
  clock_.raise(agent_, now_++);
  clock_.raise(agent_ + 1, fenced_);
}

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

Mbarrier& Warp::mbarrier(const Op& user, Value buffer, int64_t index, int rank) {
  Place place = launch_.memory.place_of(buffer, rank, 0);
  launch_.memory.check_bounds(moment(user, 0).event, place, index, 1);
  std::pair key(rank, place.address + index * place.element_bytes);
  if (user.code == Code::mbarrier_init) {
    auto arrivals = static_cast<int>(user.attributes[0]);
    launch_.mbarriers.insert_or_assign(key, Mbarrier{launch_.agents++, arrivals, arrivals});
  }
  auto found = launch_.mbarriers.find(key);
  if (found == launch_.mbarriers.end())
    fail_at(user.where, "block ", block(), " uses an mbarrier that is not initialised");
  return found->second;
}

void Warp::signal(const Op& op, LaneMask lanes) {
  lanes = where_true(op.operands[2], lanes);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(lanes, lane)) continue;
    Mbarrier& target = mbarrier(op, op.operands[0], integer(op.operands[1], lane),
                                op.operands.size() > 3 ? static_cast<int>(integer(op.operands[3], lane)) : rank_);
    if (op.code == Code::mbarrier_init) continue;
    if (--target.pending < 0 && !launch_.dry) fail_at(op.where, "block ", block(), " arrives at an mbarrier too often");
    target.bytes += op.attributes[0];
    target.gathered.join(clock_);
    target.settle();
  }
}

Moment Warp::delivery(const Op& op, int lane, Mbarrier& mbarrier, int64_t bytes) {
  Moment now = moment(op, lane);
  now.event.agent = mbarrier.agent;
  now.event.time = mbarrier.phases + 1;
  mbarrier.bytes -= bytes;
  mbarrier.settle();
  return now;
}

bool Warp::passes(const Op& op, LaneMask lanes) {
  switch (op.code) {
    case Code::barrier: {
      require_all_lanes(op, lanes);
      Gate& gate = launch_.barriers[{rank_, &op}];
      if (!awaited_)
        arrive(gate,
               op.attributes.empty() ? function_.launched_warps() : static_cast<int>(op.attributes[1] / warp_size),
               true);
      return is_let_through(gate);
    }
    case Code::await_turn:
    case Code::pass_turn: {
      require_all_lanes(op, lanes);
      Gate& gate = launch_.turns[{rank_, integer(op.operands[0], 0)}];
      if (!awaited_) arrive(gate, 2 * warpgroup_threads / warp_size, true);
      if (op.code == Code::pass_turn) awaited_.reset();
      return op.code == Code::pass_turn || is_let_through(gate);
    }
    case Code::cluster_arrive:
      require_all_lanes(op, lanes);
      arrive(launch_.cluster_gate, function_.launched_warps() * function_.cluster_size(), op.attributes[0] != 0);
      return true;
    case Code::cluster_wait: return is_let_through(launch_.cluster_gate);
    case Code::mbarrier_wait: {
      int lane = std::countr_zero(lanes);
      const Mbarrier& awaited = mbarrier(op, op.operands[0], integer(op.operands[1], lane), rank_);
      if (awaited.phases % 2 == integer(op.operands[2], lane) && !launch_.dry) return false;
      clock_.join(awaited.released);
      return true;
    }
    default: return true;
  }
}

}  // namespace tegula::simulator
