#include "cuda/tensor_map_spec.h"
#include "testing.h"

namespace tegula {
namespace {

/// The address of the map for a packed f32 matrix with rows of 64 elements, or -1 if it is refused.
int64_t map_address(int64_t address, int64_t start, int64_t rows) {
  cuda::TensorMapSpec spec{.type = cuda::map_type_f32, .rank = 2};
  std::array<int64_t, 5> operands{address, start, 64, rows, 64};
  return spec.set_tensor(operands.data()) ? reinterpret_cast<int64_t>(spec.data) : -1;
}

TEST(TensorMapSpec, MayStartBeforeItsTensorButNotBeforeAddressZero) {
  EXPECT_EQ(map_address(4096, -64, 2), 4096 - 256);
  EXPECT_EQ(map_address(4096, -2048, 33), -1);
}

TEST(TensorMapSpec, GivesAnEmptyTensorAnAddress) {
  EXPECT_EQ(map_address(0, 0, 0), 16);
  EXPECT_EQ(map_address(0, -64, 0), 16);
}

}  // namespace
}  // namespace tegula
