// Interrupts and forks.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/interrupts.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_SUITE_ON(Interrupts, Device::reference(), Device::cpu(), Device::sim());

struct Interrupt {};

/// Each block loops for as long as its element is positive.
void spin(Tensor x) {
  auto [i] = grid({x.size(0)});
  Tile a = load(x.at(i)).fill(0);
  loop_while([&] { return a > 0; }, [&, i = i] { store(x.at(i), a = abs(sin(a)) + 1); });
}

TEST_P(Interrupts, EndALoopInAnyBlock) {
  Kernel kernel(spin);
  set_interrupt_check([] { throw Interrupt(); });
  for (const Doubles& start : {Doubles{1}, Doubles{0, 1}, Doubles{1, 1, 1, 1}})
    EXPECT_THROW(kernel(array(start)), Interrupt);
  set_interrupt_check(nullptr);
  Array finished = array({0, -1});
  kernel(finished);
  EXPECT_EQ(values_of(finished), (Doubles{0, -1}));
}

/// A child that hangs is ended by its alarm.
testing::AssertionResult holds_in_a_child(const std::function<bool()>& check) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return testing::AssertionResult(status == 0) << "the child's status is " << status;
}

TEST(Forks, AChildDoesNotWaitForTheParentsOpenMpThreads) {
  if (dlopen("libgomp.so.1", RTLD_NOW) == nullptr) GTEST_SKIP() << "there is no GNU OpenMP";
  Array x = Array::from(std::vector<float>(1 << 20, 1), {1 << 20}, f32, Device::cpu());
  auto adds = [&] { return values_of(ops::add(x, x)) == Doubles(1 << 20, 2); };
  EXPECT_TRUE(adds());
  EXPECT_TRUE(holds_in_a_child(adds));
}

std::atomic<bool> is_tracing = false;

void slow_to_trace(Tensor x, int value) {
  is_tracing = true;
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  store(whole(x), value);
}

TEST(Forks, AChildCanCallAKernelThatAnotherThreadWasTracing) {
  Kernel kernel(slow_to_trace);
  auto stores = [&](int value) {
    Array x = Array::zeros({1}, i32, Device::reference());
    kernel(x, value);
    return x.to_vector<int>()[0] == value;
  };
  std::jthread other([&] { EXPECT_TRUE(stores(1)); });
  while (!is_tracing) std::this_thread::yield();
  EXPECT_TRUE(holds_in_a_child([&] { return stores(2); }));
}

}  // namespace
}  // namespace tegula
