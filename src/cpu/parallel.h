#pragma once

#include <cstdint>
#include <functional>

namespace tegula::cpu {

/// Calls `work`, which must not throw, once on each of up to `most` threads, this one among them.
///
/// If the process has loaded GNU OpenMP, as PyTorch does, these are its threads, and as many as it would use: threads
/// of our own would fight with them while they spin. Otherwise there are TEGULA_THREADS, or one for each core. A forked
/// child always starts its own, since OpenMP would wait there for the parent's threads.
void run_on_threads(int64_t most, const std::function<void()>& work);

}  // namespace tegula::cpu
