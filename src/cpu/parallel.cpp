#include "cpu/parallel.h"

#include <dlfcn.h>
#include <sched.h>

#include <thread>
#include <vector>

#include "support/files.h"
#include "support/forks.h"

namespace tegula::cpu {
namespace {

int64_t own_thread_count() {
  if (int64_t chosen = std::atoi(environment("TEGULA_THREADS").c_str()); chosen > 0) return chosen;
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

/// Both are null if the process has not loaded GNU OpenMP.
struct OpenMp {
  void (*parallel)(void (*work)(const void*), const void* context, unsigned threads, unsigned flags) = nullptr;
  int (*thread_count)() = nullptr;
};

OpenMp find_open_mp() {
  void* library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return {};
  return {reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(library, "GOMP_parallel")),
          reinterpret_cast<decltype(OpenMp::thread_count)>(dlsym(library, "omp_get_max_threads"))};
}

OpenMp open_mp() {
  // A child would wait for ever on a static that another thread was initialising at the fork.
  static ForkSafeMutex mutex;
  std::lock_guard lock(mutex);
  static const OpenMp found = find_open_mp();
  return found;
}

}  // namespace

void run_on_threads(int64_t most, const std::function<void()>& work) {
  if (most <= 1) return work();
  auto [parallel, thread_count] = open_mp();
  if (parallel != nullptr && !is_forked_child())
    return parallel([](const void* each) { (*static_cast<const std::function<void()>*>(each))(); }, &work, 0, 0);
  std::vector<std::jthread> helpers(std::min(most, thread_count != nullptr ? thread_count() : own_thread_count()) - 1);
  for (std::jthread& helper : helpers) helper = std::jthread(work);
  work();
}

}  // namespace tegula::cpu
