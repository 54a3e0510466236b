#include "support/interrupts.h"

#include <atomic>

namespace tegula {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void InterruptPoller::poll() {
  using Clock = std::chrono::steady_clock;
  auto* check = interrupt_check.load();
  if (check == nullptr || Clock::now() < next_check_) return;
  // The first poll only starts the clock, so that a short kernel is never checked.
  if (next_check_ != Clock::time_point()) check();
  next_check_ = Clock::now() + std::chrono::milliseconds(100);
}

}  // namespace tegula
