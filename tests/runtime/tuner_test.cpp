#include <cstdlib>

#include "runtime/disk_cache.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Tuning);
TEGULA_GPU_SUITE(TimedTuning);

void doubled(Tensor x, int tile) {
  require(x.size(0) % 2 == 0 || tile == 1, "an odd length needs tiles of 1");
  auto X = x.tiles({tile});
  auto [i] = grid(X);
  store(X(i), 2 * load(X(i)));
}

TEST_P(TimedTuning, NeverTouchesTheCallersData) {
  Tuner tuner(Kernel(doubled), std::vector{32, 128});
  Array ones = filled(1, {4});
  size_t first = tuner(ones);
  EXPECT_EQ(values_of(ones), Doubles(4, 2));
  EXPECT_EQ(tuner(ones), first);
  EXPECT_EQ(values_of(ones), Doubles(4, 4));
}

TEST_P(Tuning, SkipsWhatIsRefused) {
  Tuner tuner(Kernel(doubled), std::vector{-1, 1 << 21, 64, 1});
  Array even = filled(1, {6}), odd = filled(1, {7});
  // Only the host has room for the second.
  EXPECT_GE(tuner(even), device() == Device::cpu() || device() == Device::reference() ? 1U : 2U);
  EXPECT_EQ(tuner(odd), 3U);
  EXPECT_EQ(values_of(odd), Doubles(7, 2));
  EXPECT_TRUE(refuses([&] { Tuner(Kernel(doubled), std::vector{32, 64})(odd); }, {"an odd length"}));
  EXPECT_TRUE(refuses([&] { Tuner(Kernel(doubled), std::vector<int>{}); }, {"at least one"}));
}

TEST(Tuners, ChooseAnewForEachChipThatIsExplained) {
  Kernel transposed([](Tensor x, Tensor y, int rows) {
    Tensor buffer = shared({rows, 256}, f32);
    store(whole(buffer), load(x.tile({rows, 256}, {0, 0})).fill(0));
    store(y.tile({256, rows}, {0, 0}), load(whole(buffer.permute({1, 0}))));
  });
  Tuner tuner(transposed, std::vector{128, 32});
  for (auto [target, expected] : {std::pair{"sm_90a", 0U}, {"sm_86", 1U}, {"sm_90a", 0U}}) {
    size_t choice = 9;
    explain([&] { choice = tuner(meta({128, 256}), meta({256, 128})); }, target);
    EXPECT_EQ(choice, expected) << target;
  }
}

TEST_P(TimedTuning, RemembersItsWinnerAndTimesNothingDuringCapture) {
  TemporaryFolder folder;
  std::string usual = runtime::cache_folder();
  setenv("TEGULA_CACHE_DIR", folder.path().c_str(), 1);
  Array x = filled(1, {1 << 22});
  auto choice_in_capture = [&] {
    size_t choice = 9;
    Tuner fresh(Kernel(doubled), std::vector{1, 1024});
    Graph graph(device(), [&](const Stream& stream) { choice = fresh.on(stream)(x); });
    return choice;
  };
  EXPECT_EQ(choice_in_capture(), 0U);
  // A block for each element is hundreds of times slower.
  EXPECT_EQ(Tuner(Kernel(doubled), std::vector{1, 1024})(x), 1U);
  EXPECT_EQ(choice_in_capture(), 1U);
  EXPECT_EQ(values_of(x.narrow(0, 0, 1)), Doubles{2});
  setenv("TEGULA_CACHE_DIR", usual.c_str(), 1);
}

}  // namespace
}  // namespace tegula
