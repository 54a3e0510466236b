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

}  // namespace
}  // namespace tegula::mock
