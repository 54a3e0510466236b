// Linking this file makes a program use the mock of NVRTC, whatever its environment says.
#include <cstdlib>

namespace {

[[gnu::constructor]] void use_mocks() {
  setenv("TEGULA_NVRTC", MOCK_FOLDER "/nvrtc-13.99/libnvrtc.so.13", 1);
  // With no room in the cache, no test finds what another left there, such as a tuner's winner.
  setenv("TEGULA_CACHE_DIR", MOCK_FOLDER "/cache", 1);
  setenv("TEGULA_CACHE_MB", "0", 1);
  unsetenv("CUDA_VISIBLE_DEVICES");
}

}  // namespace
