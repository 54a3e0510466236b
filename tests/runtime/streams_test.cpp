#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Streams);

// Only a GPU can run these out of order. The tests on the mock driver show that an event orders two streams.
TEST_P(Streams, CarryAnArrayThereAndBack) {
  Stream upload(device()), work(device());
  Array host = Array::pinned({1 << 16}, f32, device()), x = filled(0, host.shape());
  copy(counting(host.shape()), host);
  device().synchronize();
  Event start = upload.record();
  copy(host, x, upload);
  work.wait(upload.record());
  ops::add(x, x, x, work);
  copy(x, host, work);
  EXPECT_GT(work.record().seconds_since(start), 0);
  EXPECT_EQ(values_of(host.narrow(0, 65534, 2)), (Doubles{131068, 131070}));
}

TEST_P(Streams, AGraphRunsOnlyWhenLaunched) {
  Array x = filled(0, {4}), y = filled(0, {4}), one = filled(1, {4}), five = filled(5, {4});
  Graph graph(device(), [&](const Stream& stream) { ops::add(x, one, y, stream); });
  copy(five, x);
  EXPECT_EQ(values_of(y), Doubles(4, 0));
  graph.launch();
  EXPECT_EQ(values_of(y), Doubles(4, 6));
}

TEST_P(Streams, RefuseWhatTheyCannotDo) {
  Array x = filled(0, {2, 2});
  EXPECT_TRUE(refuses([&] { copy(x, filled(0, {4})); }, {"they differ"}));
  EXPECT_TRUE(refuses([&] { copy(x.permute({1, 0}), x); }, {"row-major"}));
  auto mistaken = [&](const Stream& stream) { ops::add(x, meta({3}), x, stream); };
  EXPECT_TRUE(refuses([&] { Graph(device(), mistaken).launch(); }, {"do not broadcast"}));
  EXPECT_EQ(values_of(ops::add(x, x)), Doubles(4, 0));
}

TEST(Gpus, AreCountedAndChosenByOrdinal) {
  EXPECT_EQ(Device::gpu_count() > 0, Device::best() == Device::cuda());
  EXPECT_TRUE(refuses([] { Array::empty({1}, f32, Device::cuda(Device::gpu_count())); },
                      {Device::gpu_count() > 0 ? "no GPU" : "driver"}));
}

}  // namespace
}  // namespace tegula
