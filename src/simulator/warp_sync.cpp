// The instructions at which a warp waits, and the happens-before order that they establish.
#include "simulator/warp.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

void Warp::join_lanes() {
  clock_.raise(agent_, now_++);
  clock_.raise(agent_ + 1, fenced_);
}

void Warp::release_fence() {
  join_lanes();
  to_release_ = clock_.acquired;
  to_release_.clusters[launch_.cluster].join(clock_);
}

void Warp::acquire_fence() { clock_.acquired.join(to_acquire_); }

void Warp::synchronise_through(const char* element, Atomic kind) {
  // An update carries on what earlier updates have released, and a store does not.
  if (kind == Atomic::store) launch_.released.erase(element);
  if (auto found = launch_.released.find(element); found != launch_.released.end()) to_acquire_.join(found->second);
  if (kind != Atomic::load && !to_release_.clusters.empty()) launch_.released[element].join(to_release_);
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
    int arrivals = user.as<MbarrierInit>().arrivals;
    launch_.mbarriers.insert_or_assign(key, Mbarrier{launch_.agents++, arrivals, arrivals});
  }
  auto found = launch_.mbarriers.find(key);
  if (found == launch_.mbarriers.end())
    fail_at(user.where, "block ", block(), " uses an mbarrier that is not initialised");
  return found->second;
}

void Warp::initialise_mbarrier(const Op& op, LaneMask lanes) {
  auto init = op.as<MbarrierInit>();
  for (LaneMask left = where_true(init.predicate, lanes); left != 0; left &= left - 1)
    mbarrier(op, init.buffer, integer(init.index, std::countr_zero(left)), rank_);
}

void Warp::arrive_at_mbarrier(const Op& op, LaneMask lanes) {
  auto arrival = op.as<MbarrierArrive>();
  for (LaneMask left = where_true(arrival.predicate, lanes); left != 0; left &= left - 1) {
    int lane = std::countr_zero(left), rank = arrival.rank ? static_cast<int>(integer(arrival.rank, lane)) : rank_;
    Mbarrier& target = mbarrier(op, arrival.buffer, integer(arrival.index, lane), rank);
    if (--target.pending < 0 && !launch_.dry) fail_at(op.where, "block ", block(), " arrives at an mbarrier too often");
    target.bytes += arrival.bytes;
    target.gathered.join(clock_);
    target.complete_phase_if_ready();
  }
}

void Warp::expect_bytes(const Op& op, LaneMask lanes) {
  auto expect = op.as<MbarrierExpect>();
  for (LaneMask left = where_true(expect.predicate, lanes); left != 0; left &= left - 1)
    mbarrier(op, expect.buffer, integer(expect.index, std::countr_zero(left)), rank_).bytes += expect.bytes;
}

void Warp::complete_bytes(const Op& op, LaneMask lanes) {
  if (launch_.dry) return;
  auto [buffer, index, predicate, bytes] = op.as<MbarrierComplete>();
  for (LaneMask left = where_true(predicate, lanes); left != 0; left &= left - 1) {
    int lane = std::countr_zero(left);
    delivery(op, lane, mbarrier(op, buffer, integer(index, lane), rank_), integer(bytes, lane));
  }
}

// The copies so far become a group, which whoever waits for this phase comes after. This warp itself does not.
void Warp::report_cp_asyncs(const Op& op, LaneMask lanes) {
  require_all_lanes(op, lanes);
  auto [buffer, index] = op.as<CpAsyncArrive>();
  mbarrier(op, buffer, integer(index, 0), rank_)
      .gathered.raise(agent_of(Queue::cp_async), ++groups_of(Queue::cp_async));
}

Moment Warp::delivery(const Op& op, int lane, Mbarrier& mbarrier, int64_t bytes) {
  Moment now = moment(op, lane);
  now.event.agent = mbarrier.agent;
  now.event.time = mbarrier.phases + 1;
  mbarrier.bytes -= bytes;
  mbarrier.complete_phase_if_ready();
  return now;
}

bool Warp::passes(const Op& op, LaneMask lanes) {
  switch (op.code) {
    case Code::barrier: {
      require_all_lanes(op, lanes);
      Gate& gate = launch_.barriers[{rank_, &op}];
      int threads = op.as<Barrier>().threads;
      if (!awaited_) arrive(gate, threads == 0 ? function_.launched_warps() : threads / warp_size, true);
      return is_let_through(gate);
    }
    case Code::ping_pong_wait:
    case Code::ping_pong_arrive: {
      require_all_lanes(op, lanes);
      Gate& gate = launch_.ping_pong_barriers[{rank_, integer(op.as<PingPongBarrier>().name, 0)}];
      if (!awaited_) arrive(gate, 2 * warpgroup_threads / warp_size, true);
      if (op.code == Code::ping_pong_arrive) awaited_.reset();
      return op.code == Code::ping_pong_arrive || is_let_through(gate);
    }
    case Code::cluster_arrive:
      require_all_lanes(op, lanes);
      arrive(launch_.cluster_gate, function_.launched_warps() * function_.cluster_size(),
             op.as<ClusterArrive>().releases);
      return true;
    case Code::cluster_wait: return is_let_through(launch_.cluster_gate);
    case Code::mbarrier_wait: {
      int lane = std::countr_zero(lanes);
      auto wait = op.as<MbarrierWait>();
      const Mbarrier& awaited = mbarrier(op, wait.buffer, integer(wait.index, lane), rank_);
      if (awaited.phases % 2 == integer(wait.parity, lane) && !launch_.dry) return false;
      clock_.join(awaited.released);
      return true;
    }
    default: return true;
  }
}

}  // namespace tegula::simulator
