// Holds Tegula's own declarations of the driver to the toolkit's cuda.h.
#include "cuda/driver_api.h"

#include "support/text.h"
#include "testing.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace tegula {
namespace {

#if CUDA_VERSION >= 12000

/// How a value travels. Enums go as integers, and a device's address as a pointer.
template <class T>
std::string passed_as() {
  return cat(std::is_floating_point_v<T> ? "float" : "integer", 8 * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

/// Where we name what a pointer points to, the driver reads or writes through it, so that must agree too.
template <class Ours, class Theirs>
void expect_same_parameter() {
  EXPECT_EQ(passed_as<Ours>(), passed_as<Theirs>());
  using Pointee = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Pointee>) {
    EXPECT_TRUE(std::is_pointer_v<Theirs>);
    EXPECT_EQ(passed_as<Pointee>(), passed_as<std::remove_pointer_t<Theirs>>());
  }
}

template <class... Ours, class... Theirs>
void expect_same_parameters(const char* symbol, int (*)(Ours...), CUresult (*)(Theirs...)) {
  SCOPED_TRACE(symbol);
  (expect_same_parameter<Ours, Theirs>(), ...);
}

TEST(DriverApi, AgreesWithTheToolkit) {
#define CHECK_CONSTANT(name, cuda_name, value) EXPECT_EQ(cuda::name, (intptr_t)(cuda_name)) << #cuda_name;
  TEGULA_DRIVER_CONSTANTS(CHECK_CONSTANT)

  // cuda.h turns the name of a superseded function into its successor's, by a macro.
  std::vector<std::string> superseded;
#define EXPANDED(symbol) #symbol
#define CHECK_FUNCTION(name, symbol, ...)                                                                \
  expect_same_parameters(#symbol, cuda::DriverFunctions{}.name, std::add_pointer_t<decltype(symbol)>()); \
  if (std::string(#symbol) != EXPANDED(symbol)) superseded.emplace_back(#symbol);
  TEGULA_DRIVER_FUNCTIONS(CHECK_FUNCTION)
  // This one's successor has the same parameters, and the first drivers for CUDA 12 lack it.
  std::erase(superseded, "cuEventElapsedTime");
  EXPECT_EQ(superseded, std::vector<std::string>{});

  using cuda::PoolProperties;
  EXPECT_EQ(offsetof(PoolProperties, allocation_type), offsetof(CUmemPoolProps, allocType));
  EXPECT_EQ(offsetof(PoolProperties, handle_types), offsetof(CUmemPoolProps, handleTypes));
  EXPECT_EQ(offsetof(PoolProperties, location_type), offsetof(CUmemPoolProps, location.type));
  EXPECT_EQ(offsetof(PoolProperties, ordinal), offsetof(CUmemPoolProps, location.id));
  EXPECT_EQ(offsetof(cuda::LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(cuda::LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(cuda::LaunchOptions, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(offsetof(cuda::ArrayDescription, channels), offsetof(CUDA_ARRAY3D_DESCRIPTOR, NumChannels));
  EXPECT_EQ(offsetof(cuda::BoxCopy, from.device), offsetof(CUDA_MEMCPY3D, srcDevice));
  EXPECT_EQ(offsetof(cuda::BoxCopy, to.array), offsetof(CUDA_MEMCPY3D, dstArray));
  EXPECT_EQ(offsetof(cuda::BoxCopy, row_bytes), offsetof(CUDA_MEMCPY3D, WidthInBytes));
  EXPECT_EQ(offsetof(cuda::TextureSource, array), offsetof(CUDA_RESOURCE_DESC, res.array.hArray));
  EXPECT_EQ(offsetof(cuda::TextureDescription, flags), offsetof(CUDA_TEXTURE_DESC, flags));
}

#else

TEST(DriverApi, AgreesWithTheToolkit) { GTEST_SKIP() << "the build found no cuda.h of CUDA 12 or later"; }

#endif

}  // namespace
}  // namespace tegula
