#include "cpu/parallel.h"

#include <dlfcn.h>
#include <sched.h>

#include <thread>
#include <vector>

#include "support/files.h"

namespace tegula::cpu {
namespace {

int64_t own_thread_count() {
  if (int64_t chosen = std::atoi(environment("TEGULA_THREADS").c_str()); chosen > 0) return chosen;
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

void run_on_threads(int64_t most, const std::function<void()>& work) {
  if (most <= 1) return work();
  static void* const open_mp = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
  using Parallel = void (*)(void (*)(const void*), const void*, unsigned threads, unsigned flags);
  static const auto parallel =
      open_mp != nullptr ? reinterpret_cast<Parallel>(dlsym(open_mp, "GOMP_parallel")) : nullptr;
  if (parallel != nullptr)
    return parallel([](const void* each) { (*static_cast<const std::function<void()>*>(each))(); }, &work, 0, 0);
  std::vector<std::jthread> helpers(std::min(most, own_thread_count()) - 1);
  for (std::jthread& helper : helpers) helper = std::jthread(work);
  work();
}

}  // namespace tegula::cpu
