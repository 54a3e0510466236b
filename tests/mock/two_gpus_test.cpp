#include <algorithm>
#include <optional>
#include <thread>

#include "mocking.h"
#include "support/text.h"

namespace tegula::mock {
namespace {

class TwoGpus : public testing::Test {
 protected:
  void SetUp() override {
    set_current_gpu(-1);
    machine().launches.clear();
  }

  const Device first = Device::cuda(0), second = Device::cuda(1);
  const Kernel increment{increment_first};
  const Array x = Array::zeros({64}, f32, second);
};

TEST_F(TwoGpus, ATunerTimesOnItsArraysGpuAndNeverOnTheCallersData) {
  Stream own(second);
  int tile = 1;
  for (const Stream& stream : {Stream(), own, Stream::wrap(own.handle())}) {
    machine().launches.clear();
    double before = first_of(x);
    Tuner(increment, std::vector{tile++, 32}).on(stream)(x);
    second.synchronize();
    EXPECT_EQ(first_of(x), before + 1);
    EXPECT_GT(machine().launches.size(), 3U);
    for (const Launch& launch : machine().launches) EXPECT_EQ(launch.gpu, 1);
  }
}

TEST_F(TwoGpus, AnEventOrdersTwoStreams) {
  for (Device other : {first, second}) {
    Array y = Array::zeros({64}, f32, second), host = Array::pinned({64}, f32, second);
    Stream work(second), download(other);
    increment.on(work)(y, 1);
    download.wait(work.record());
    Array from = other == second ? y : Array::zeros({64}, f32, first);
    if (other == first) copy(y, from, download);
    copy(from, host, download);
    download.synchronize();
    EXPECT_EQ(first_of(host), 1);
  }
}

TEST_F(TwoGpus, AWrappedStreamFindsItsOwn) {
  Stream own(second), wrapped = Stream::wrap(own.handle());
  Event start = wrapped.record();
  increment.on(wrapped)(x, 1);
  EXPECT_EQ(wrapped.record().seconds_since(start), 1e-3);
  increment.on(wrapped)(x, 1);
  wrapped.synchronize();
  EXPECT_EQ(first_of(x), 2);
}

TEST_F(TwoGpus, AStreamOfTheOtherIsRefusedByName) {
  Stream other(first);
  EXPECT_TRUE(refuses([&] { increment.on(other)(x, 1); }, {"on cuda:1", "made for cuda"}));
  for (const Stream& stream : {other, Stream::wrap(other.handle())}) {
    EXPECT_TRUE(refuses([&] { increment.on(stream)(x, 1); }, {"the arrays are on", "the stream"}));
    EXPECT_TRUE(refuses(
        [&] {
          Tuner(increment, std::vector{1, 2}).on(stream)(x);
        },
        {"the arrays are on", "the stream"}));
  }
  EXPECT_TRUE(refuses([&] { other.record().seconds_since(Stream(second).record()); }, {"no clock in common"}));
}

TEST_F(TwoGpus, TheDefaultStreamIsThatOfBoth) {
  Array y = Array::zeros({64}, f32, first);
  increment(x, 1);
  increment(y, 1);
  Stream().synchronize();
  EXPECT_EQ(machine().launches.size(), 2U);

  increment(x, 1);
  Stream().record().synchronize();
  EXPECT_EQ(machine().launches.size(), 3U);

  Stream own(second);
  increment.on(own)(x, 1);
  Stream().wait(own.record());
  EXPECT_EQ(first_of(x), 3);
}

TEST_F(TwoGpus, ACopyBetweenThemKeepsItsPlaceOnBothDefaultStreams) {
  Array y = Array::zeros({64}, f32, first);
  increment(x, 1);
  copy(x, y);
  EXPECT_EQ(first_of(y), 1);
  copy(x, y);
  increment(x, 1);
  EXPECT_EQ(first_of(x), 2);
  EXPECT_EQ(first_of(y), 1);
}

TEST_F(TwoGpus, AGraphsStreamTakesEvents) {
  Stream branch(second);
  Graph graph(second, [&](const Stream& stream) {
    EXPECT_EQ(stream.device(), second);
    branch.wait(stream.record());
    increment.on(stream)(x, 1);
  });
  EXPECT_EQ(first_of(x), 0);
  graph.launch();
  EXPECT_EQ(first_of(x), 1);
}

TEST_F(TwoGpus, AGraphKeepsItsKernelsLoadedAndNoLonger) {
  int loaded = machine().loaded_modules;
  std::optional<Graph> graph(std::in_place, second, [&](const Stream& stream) {
    auto queue = [&] { Kernel(increment_first).on(Stream::wrap(stream.handle()))(x, 1); };
    queue();
    std::thread(queue).join();
  });
  graph->launch();
  EXPECT_EQ(first_of(x), 2);
  graph.reset();
  EXPECT_EQ(machine().loaded_modules, loaded);
}

TEST_F(TwoGpus, AThreadsCurrentDeviceStays) {
  for (auto [current, device] : {std::pair{-1, second}, {0, second}, {1, first}, {1, second}}) {
    set_current_gpu(current);
    {
      Array y = Array::zeros({64}, f32, device);
      Stream stream(device);
      Tuner(increment, std::vector{1, 2}).on(stream)(y);
      Graph(device, [&](const Stream& captured) { increment.on(captured)(y, 1); }).launch(stream);
      Stream::wrap(stream.handle()).record().synchronize();
      EXPECT_EQ(first_of(y), 2);
    }
    EXPECT_EQ(current_gpu(), current);
  }
}

TEST_F(TwoGpus, TheUsualLaunchSwitchesNoContext) {
  Array y = Array::zeros({64}, f32, first);
  for (const Array& array : {y, x}) {
    increment(array, 1);
    int switches = machine().context_switches;
    increment(array, 1);
    EXPECT_EQ(machine().context_switches, switches);
    set_current_gpu(1);
  }
}

TEST(SecondGpu, LeavesTheFirstAlone) {
  expect_in_new_process(
      [] {
        Array x = Array::zeros({64}, f32, Device::cuda(1));
        Tuner(Kernel(increment_first), std::vector{1, 2})(x);
        Stream().record().synchronize();
        return cat("contexts ", machine().contexts);
      },
      "contexts 2$");
}

}  // namespace
}  // namespace tegula::mock
