// How `explain` and `count_traffic` see the calls that a thread makes.
#pragma once

#include <functional>
#include <utility>

#include "runtime/program.h"
#include "simulator/simulator.h"

namespace tegula::runtime {

/// While one lives, it is its thread's handler of this type.
template <class... Arguments>
class Observer {
 public:
  explicit Observer(std::function<void(Arguments...)> handler)
      : handler_(std::move(handler)), outer_(std::exchange(current(), this)) {}
  ~Observer() { current() = outer_; }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  static bool is_watching() { return current() != nullptr; }

  /// Returns whether anyone was watching.
  static bool notify(Arguments... arguments) {
    if (is_watching()) current()->handler_(arguments...);
    return is_watching();
  }

 private:
  static Observer*& current() {
    thread_local Observer* observer = nullptr;
    return observer;
  }

  std::function<void(Arguments...)> handler_;
  Observer* outer_;
};

/// Gets each checked call, which then does not run.
using CallObserver = Observer<const Program&, const Call&>;
/// Gets the thread IR and the counts of each run on the simulator.
using SimulationObserver = Observer<const ir::Function&, const simulator::Counts&>;

}  // namespace tegula::runtime
