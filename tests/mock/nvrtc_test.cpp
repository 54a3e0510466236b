#include "cuda/nvrtc.h"

#include "mocking.h"
#include "support/text.h"

namespace tegula::mock {
namespace {

/// Runs a kernel where these mocks of NVRTC are installed, in this order, and matches its code or the error.
void expect_code(int driver_version, int capability, const std::vector<std::string>& versions,
                 const std::string& pattern) {
  expect_in_new_process(
      [&] {
        machine().driver_version = driver_version;
        machine().chips = {{capability}};
        auto folder = [](const std::string& version) { return cat(MOCK_FOLDER "/nvrtc-", version); };
        // A single one is named outright, so that the search cannot go on to a real one.
        setenv("TEGULA_NVRTC", versions.size() == 1 ? cat(folder(versions[0]), "/libnvrtc.so").c_str() : "", 1);
        for (const std::string& version : versions) cuda::prefer_nvrtc_folder(folder(version));
        Kernel{increment_first}(Array::zeros({1}, f32, Device::cuda()), 1);
        Device::cuda().synchronize();
        return machine().launches.at(0).code;
      },
      pattern);
}

TEST(Nvrtc, IsOneThatTheDriverCanLoad) {
  expect_code(13000, 90, {"13.99", "12.99"}, "^NVRTC 13.99 for sm_90a$");
  expect_code(12040, 90, {"13.99", "12.99"}, "^NVRTC 12.99 for sm_90a$");
  expect_code(12040, 90, {"13.99"}, "driver is for CUDA 12.4, and cannot load the code of NVRTC 13.99 .*nvrtc-cu12");
}

TEST(Nvrtc, IsNotTooOld) {
  expect_code(13000, 90, {"12.3", "13.99"}, "^NVRTC 13.99");
  expect_code(13000, 90, {"12.3"}, "is NVRTC 12.3, which is too old; install version 12.4 or later");
}

TEST(Nvrtc, FallsBackWithinAFamily) {
  expect_code(13000, 103, {"13.99"}, "for sm_103$");
  expect_code(13000, 103, {"12.99"}, "for sm_100$");
  expect_code(13000, 121, {"12.99"}, "for sm_120$");
  expect_code(13000, 110, {"12.99"}, "NVRTC 12.99 .* knows no chip of the family of sm_110");
}

}  // namespace
}  // namespace tegula::mock
