#include "cuda/tensor_map_spec.h"
#include "ir/arguments.h"
#include "testing.h"

namespace tegula {
namespace {

TEST(TensorMaps, StartInRealMemoryEvenForAnEmptyTensor) {
  alignas(16) std::array<char, 64> memory{};
  auto address = reinterpret_cast<int64_t>(memory.data());
  std::array<ir::ArgumentValue, 4> arguments{};
  arguments[0] = {.number = {}, .data = memory.data() + 20, .end = 4};
  arguments[1] = {.number = {}, .data = memory.data() + 32, .end = 4};
  arguments[2] = {.number = {}, .data = memory.data() + 64};
  EXPECT_EQ(cuda::map_address(arguments.data(), 4, 1), address + 32);
  EXPECT_EQ(cuda::map_address(arguments.data(), 4, 2), address + 16);
  EXPECT_EQ(cuda::map_address(arguments.data(), 4, 3), address + 16);
}

}  // namespace
}  // namespace tegula
