#include <algorithm>
#include <sstream>

#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Debugging);

TEST_P(Debugging, PrintGivesALineForEachPresentElement) {
  Array x = array({0.5, -2, 3}, {1, 3}, f16);
  testing::internal::CaptureStdout();
  Kernel([](Tensor x) {
    auto [i] = grid({2});
    print("\"5%\"", load(x.tile({2, 2}, {0, i})));
    when(i == 1, [&] { print("size", x.size(1)); });
  })(x);
  device().synchronize();
  std::istringstream output(testing::internal::GetCapturedStdout());
  std::vector<std::string> lines;
  for (std::string line; std::getline(output, line);) lines.push_back(line);
  std::sort(lines.begin(), lines.end());
  EXPECT_EQ(lines, (std::vector<std::string>{"block (0) \"5%\"[0,0] = 0.5", "block (0) \"5%\"[0,1] = -2",
                                             "block (1) \"5%\"[0,0] = 3", "block (1) size = 3"}));
}

TEST_P(Debugging, AnAssertionLooksAtPresentElements) {
  Kernel kernel([](Tensor x) { assert_that(load(x.tile({256}, {0})) > 0, "x must be positive"); });
  kernel(counting({200}, f32, 1));
  EXPECT_NO_THROW(device().synchronize());
  EXPECT_TRUE(contains(kernel.explain(meta({200})).ptx(), "__assertfail"));
  // On a GPU, a failure would end every later test too.
  if (device() == Device::cuda()) return;
  EXPECT_TRUE(refuses([&] { kernel(counting({200})); }, {line_at(-6), "x must be positive"}));
}

}  // namespace
}  // namespace tegula
