// Happens-before, by vector clocks. An agent is something that accesses memory on its own timeline: a warp, or an
// asynchronous unit such as TMA that works for it. Each warp's clock holds, for every agent in its cluster, the time up
// to which that agent's accesses happen before the warp's next one.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "ir/ir.h"

namespace tegula::simulator {

/// A time for each agent of one cluster.
class Times {
 public:
  int operator[](int agent) const { return agent < std::ssize(times_) ? times_[agent] : 0; }

  void raise(int agent, int time) {
    if (agent >= std::ssize(times_)) times_.resize(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }

  void join(const Times& other) {
    for (auto agent = static_cast<int>(other.times_.size()); agent-- > 0;) raise(agent, other.times_[agent]);
  }

 private:
  std::vector<int> times_;
};

/// What fences and atomics pass on: for each cluster, its accesses that come before.
struct Released {
  void join(const Released& other) {
    for (const auto& [cluster, times] : other.clusters) clusters[cluster].join(times);
  }

  std::map<int64_t, Times> clusters;
};

struct Clock : Times {
  void join(const Clock& other) {
    Times::join(other);
    acquired.join(other.acquired);
  }

  Released acquired;
};

/// One access to one place.
struct Event {
  const ir::Op* op = nullptr;
  int64_t cluster = 0;
  int16_t rank = 0, thread = 0;
  int agent = 0, time = 0;
};

/// An access, with what came before it.
struct Moment {
  Event event;
  const Clock* clock;
  /// For wgmma and TMA stores, which need a proxy fence: the distance from a warp's agent to the agent that tracks its
  /// fences. 0 for an access that needs no fence.
  int fences = 0;

  /// Whether `earlier` happens before this access. Only fences order those of different clusters.
  bool follows(const Event& earlier) const {
    if (earlier.op == nullptr) return true;
    auto acquired = clock->acquired.clusters.find(earlier.cluster);
    if (acquired != clock->acquired.clusters.end() && acquired->second[earlier.agent] >= earlier.time) return true;
    bool is_same_thread = earlier.agent == event.agent && earlier.thread == event.thread;
    return earlier.cluster == event.cluster && (is_same_thread || (*clock)[earlier.agent] >= earlier.time);
  }
};

/// A barrier. It opens each time that all its warps have arrived, and passes the join of their clocks on to each.
struct Gate {
  void arrive(const Clock& clock, int expected) {
    gathered.join(clock);
    if (++arrived < expected) return;
    arrived = 0;
    ++openings;
    released = gathered;
  }

  int arrived = 0, openings = 0;
  Clock gathered, released;
};

/// A phase completes when all its arrivals and bytes have come. The copies that bring the bytes count as one agent,
/// whose time is the phase.
struct Mbarrier {
  void complete_phase_if_ready() {
    if (pending > 0 || bytes != 0) return;
    pending = arrivals;
    gathered.raise(agent, ++phases);
    released = gathered;
  }

  int agent, arrivals, pending;
  int phases = 0;
  int64_t bytes = 0;
  Clock gathered = {}, released = {};
};

}  // namespace tegula::simulator
