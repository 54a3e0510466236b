#include "support/forks.h"

#include <pthread.h>

#include <fstream>
#include <sstream>
#include <string>

namespace tegula {
namespace {

/// Whoever holds a ForkSafeMutex is a reader of this, and `fork` is the writer. A waiting writer does not hold up new
/// readers, so a thread may take one such mutex inside another.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

/// The fork may have come before Tegula was loaded. Only Linux knows that: it is a bit of the flags, the ninth field of
/// /proc/self/stat.
bool kernel_says_forked() {
  constexpr uint64_t forked_without_exec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status);
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  uint64_t flags = 0;
  fields >> flags;
  return (flags & forked_without_exec) != 0;
}

bool is_forked = kernel_says_forked();

void before_fork() { pthread_rwlock_wrlock(&fork_gate); }
void after_fork_in_parent() { pthread_rwlock_unlock(&fork_gate); }
void after_fork_in_child() {
  // The child's thread has a new id and so cannot unlock the gate. Initialise the gate again instead.
  pthread_rwlock_init(&fork_gate, nullptr);
  is_forked = true;
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&fork_gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&fork_gate);
}

bool is_forked_child() { return is_forked; }

}  // namespace tegula
