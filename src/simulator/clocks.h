// Happens-before, by vector clocks. An agent is something that touches memory on its own time: a warp, or an engine
// that works for it. Each warp knows, for every agent in its cluster, up to what time its accesses are behind it.
#pragma once

#include <algorithm>
#include <vector>

#include "ir/ir.h"

namespace tegula::simulator {

class Clock {
 public:
  int operator[](int agent) const { return agent < std::ssize(times_) ? times_[agent] : 0; }

  void raise(int agent, int time) {
    if (agent >= std::ssize(times_)) times_.resize(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }

  void join(const Clock& other) {
    for (auto agent = static_cast<int>(other.times_.size()); agent-- > 0;) raise(agent, other.times_[agent]);
  }

 private:
  std::vector<int> times_;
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
  /// For the tensor cores and TMA: how far after a warp's agent is the one that stands for its proxy
  /// fences.
  int fences = 0;

  /// Nothing orders two clusters.
  bool follows(const Event& earlier) const {
    if (earlier.op == nullptr) return true;
    bool is_same_thread = earlier.agent == event.agent && earlier.thread == event.thread;
    return earlier.cluster == event.cluster && (is_same_thread || (*clock)[earlier.agent] >= earlier.time);
  }
};

/// Where warps meet. It opens each time that all have arrived, and passes on what each of them knew.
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

/// A phase ends when its arrivals and its bytes have all come. The copies that bring the bytes are an agent, whose time
/// is the phase.
struct Mbarrier {
  void settle() {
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
