// Lets Ctrl-C end a kernel that runs on the host. A C++ program needs nothing for that, but Python only notes a signal,
// and acts on it when it is asked to.
#pragma once

#include <chrono>

namespace tegula {

/// For the whole process. `check` throws if the kernel should end.
void set_interrupt_check(void (*check)());

/// One run of a kernel. It belongs to the thread that made the call, which is the one that Python delivers signals to.
class InterruptPoller {
 public:
  /// Calls the check, but at most ten times a second, since that may have to wait for the GIL.
  void poll();

 private:
  std::chrono::steady_clock::time_point next_check_;
};

}  // namespace tegula
