#include "mocking.h"
#include "support/text.h"

namespace tegula::mock {
namespace {

void expect_best(const Machine& given, const char* visible, const std::string& device) {
  expect_in_new_process(
      [&] {
        machine() = given;
        if (visible != nullptr) setenv("CUDA_VISIBLE_DEVICES", visible, 1);
        Device best = Device::best();
        return cat(best, machine().is_started != given.is_started ? ", and CUDA was started" : "");
      },
      cat('^', device, '$'));
}

Machine with_chips(std::vector<Chip> chips) {
  Machine made;
  made.chips = std::move(chips);
  return made;
}

TEST(BestDevice, PassesOverOldChipsWithoutStartingCuda) {
  for (auto [has_nvml, is_started] : {std::pair{true, false}, {false, false}, {true, true}}) {
    for (auto [given, device] : {std::pair{with_chips({{90}, {80}}), "cuda"},
                                 {with_chips({{75}, {86}}), "cuda:1"},
                                 {with_chips({{86}, {75}}), "cuda"},
                                 {with_chips({{75}, {70}}), "cpu"},
                                 {with_chips({}), "cpu"}}) {
      given.has_nvml = has_nvml;
      given.is_started = is_started;
      expect_best(given, nullptr, device);
    }
  }
}

TEST(BestDevice, HeedsTheListOfVisibleDevices) {
  for (const char* none : {"", "-1", "2"}) expect_best({}, none, "cpu");
  for (const char* some : {"1", "1,0", "GPU-8932f937"}) expect_best({}, some, "cuda");
}

TEST(BestDevice, PassesOverAnOldDriver) {
  Machine old;
  old.driver_version = 11080;
  expect_best(old, nullptr, "cpu");
}

TEST(OldMachines, AreRefusedByName) {
  auto allocate = [] { return to_string(Array::empty({1}, f32, Device::cuda())); };
  expect_in_new_process(
      [&] {
        machine().chips = {{75}};
        return allocate();
      },
      "8.0 or later, not sm_75");
  expect_in_new_process(
      [&] {
        machine().driver_version = 11080;
        return allocate();
      },
      "is for CUDA 11.8, and Tegula needs one for 12.0");
}

}  // namespace
}  // namespace tegula::mock
