// A library that tegula_add_kernels made with its default ARCHS.
#include <random>

#include "ahead_kernels.h"
#include "mock_kernels.h"
#include "mocking.h"
#include "support/text.h"

namespace tegula::mock {
namespace {

/// An array as the C functions take it.
class AsTensor {
 public:
  explicit AsTensor(const Array& x) : tensor_{x.data(), static_cast<int>(x.dtype()), x.rank(), {}, {}} {
    std::ranges::copy(x.shape(), tensor_.sizes);
    std::ranges::copy(x.strides(), tensor_.strides);
  }
  operator const tegula_tensor*() const { return &tensor_; }

 private:
  tegula_tensor tensor_;
};

Array square(DType dtype, Device device = Device::cuda()) { return Array::zeros({64, 64}, dtype, device); }

/// "NVRTC 13.99 for sm_80 in 96 KiB", or why the call failed.
std::string launch_on(const Chip& chip, decltype(assign_f32)* function, DType dtype = f32) {
  machine().chips = {chip};
  if (function(AsTensor(square(dtype)), AsTensor(square(dtype)), nullptr) != 0) return mock_kernels_last_error();
  Device::cuda().synchronize();
  const Launch& launch = machine().launches.at(0);
  return cat(launch.code, " in ", launch.shared_bytes >> 10, " KiB");
}

TEST(AheadOfTime, FitsEachChipByDefault) {
  auto* squared =
      +[](const tegula_tensor* a, const tegula_tensor* c, void* stream) { return multiply_bf16(a, a, c, stream); };
  for (auto [chip, code] : {std::pair{Chip{80, 163}, "sm_80 in 144 KiB"},
                            {{86, 99}, "sm_80 in 96 KiB"},
                            {{89, 99}, "sm_80 in 96 KiB"},
                            {{90, 227}, "sm_90a in"},
                            {{100, 227}, "sm_100 in"},
                            {{103, 227}, "sm_100 in"},
                            {{120, 99}, "sm_120 in 96 KiB"},
                            {{110, 227}, "not among the ARCHS"}})
    expect_in_new_process([&, chip = chip] { return launch_on(chip, squared, bf16); }, code);
}

TEST(AheadOfTime, LeavesOutAChipThatIsTooSmall) {
  expect_in_new_process([] { return launch_on({80, 163}, transpose_much_f32); }, "sm_80 in 128 KiB");
  expect_in_new_process([] { return launch_on({86, 99}, transpose_much_f32); }, "too little shared memory");
}

TEST(AheadOfTime, RunsOnTheGpuOfItsStreamOrTensorsAndKeepsTheCurrentDevice) {
  for (auto [current, gpu] : {std::pair{-1, 1}, {0, 1}, {1, 0}, {1, 1}}) {
    Device device = Device::cuda(gpu);
    Array x = square(f32, device), y = square(f32, device);
    for (const Stream& stream : {Stream(), Stream(device)}) {
      set_current_gpu(current);
      // Its shared memory must be reserved on the right GPU, too.
      ASSERT_EQ(transpose_much_f32(AsTensor(x), AsTensor(y), stream.handle()), 0) << mock_kernels_last_error();
      EXPECT_EQ(current_gpu(), current);
      device.synchronize();
    }
    EXPECT_EQ(first_of(x), 2);
  }
}

TEST(AheadOfTime, TakesTheSameViewsAsTheRuntime) {
  Array memory = Array::zeros({4096}, f32, Device::cuda());
  Kernel kernel(assign);
  auto is_taken_by_both = [&](const Array& from, const Array& to) {
    bool is_taken = !refuses([&] { kernel(from, to); }, {"overlap"});
    EXPECT_EQ(assign_f32(AsTensor(from), AsTensor(to), nullptr), is_taken ? TEGULA_SUCCESS : TEGULA_BAD_ARGUMENT)
        << testing::PrintToString(from.strides()) << testing::PrintToString(to.strides());
    return is_taken;
  };
  Array rows = memory.as_strided({4, 64}, {64, 1});
  EXPECT_TRUE(is_taken_by_both(rows.narrow(1, 0, 32), rows.narrow(1, 32, 32)));
  EXPECT_FALSE(is_taken_by_both(rows.narrow(1, 0, 32), rows.narrow(1, 31, 32)));
  std::mt19937 engine(1);
  auto view = [&](int64_t offset) {
    auto stride = [&] { return static_cast<int64_t>(engine() % 41) - 20; };
    return memory.as_strided({3, 2}, {stride(), stride()}, 2048 + offset);
  };
  for (int round = 0; round < 100; ++round) is_taken_by_both(view(0), view(1 + round % 7));
}

TEST(AheadOfTime, MakesTheSameTensorMapsAsTheRuntime) {
  auto matrix = [](int64_t rows, int64_t columns) { return Array::zeros({rows, columns}, bf16, Device::cuda()); };
  Array a = matrix(200, 72), b = matrix(72, 384), c = matrix(200, 384);
  machine().tensor_maps.clear();
  Kernel{multiply}(a, b, c);
  auto at_run_time = std::exchange(machine().tensor_maps, {});
  ASSERT_EQ(multiply_bf16(AsTensor(a), AsTensor(b), AsTensor(c), nullptr), 0) << mock_kernels_last_error();
  // One for each matrix, and one for the strips of `a` at its edge.
  EXPECT_EQ(at_run_time.size(), 4U);
  EXPECT_EQ(machine().tensor_maps, at_run_time);
}

}  // namespace
}  // namespace tegula::mock
