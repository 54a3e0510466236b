// Chooses the fastest of several candidates for a call, and remembers the winners. `Tuner` says when it times them.
#pragma once

#include <map>

#include "runtime/program.h"

namespace tegula::runtime {

/// A candidate that has not been refused so far.
struct Entrant {
  size_t index;
  const Program* program;
  Call call;
  /// False for a stand-in, which runs while nothing can be timed.
  bool is_settled = true;
};

class Tuning {
 public:
  /// Binds and checks the call for one candidate. An Error refuses that candidate.
  using Prepare = std::function<const Program&(size_t candidate, Call& call)>;
  /// Is called on the caller's thread at the start, and after each step. A candidate takes two: compiling and timing.
  using Progress = std::function<void(size_t done, size_t steps)>;

  explicit Tuning(
      size_t candidates, Progress progress = [](size_t /*done*/, size_t /*steps*/) {})
      : candidates_(candidates), progress_(std::move(progress)) {}

  Entrant choose(const Prepare& prepare, const Stream& stream);

 private:
  /// The first candidate's program, which stands for the signature and the other constants; and the size class.
  using Key = std::pair<const Program*, Shape>;

  /// The first `most` candidates, from `first` on, whose traces and requirements take the arguments.
  std::vector<Entrant> admit(const Prepare& prepare, size_t most, size_t first = 0) const;
  std::optional<size_t> winner_for(const Key& key);
  Entrant remember(const Key& key, const Entrant& winner);

  size_t candidates_;
  Progress progress_;
  /// It is never held while tracing or reporting progress, either of which may wait for Python's own lock.
  ForkSafeMutex mutex_;
  std::map<Key, size_t> winners_;
};

}  // namespace tegula::runtime
