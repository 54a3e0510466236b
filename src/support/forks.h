// Keeping a child usable after `fork`, which copies the parent's locks and thread pools but none of its other threads.
#pragma once

#include <mutex>

namespace tegula {

/// A mutex that a child never finds locked: `fork` waits until no thread holds one.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// Whether this process came from `fork`, with no `exec` since.
bool is_forked_child();

}  // namespace tegula
