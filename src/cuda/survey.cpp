#include "cuda/survey.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <vector>

#include "cuda/driver.h"
#include "cuda/library.h"
#include "ir/target.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

bool is_supported_chip(int capability) { return capability >= ir::least_capability; }

/// This starts CUDA.
Survey survey_by_driver() {
  try {
    int count = 0;
    check(Driver::get().device_count(&count), "counting GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (is_supported_chip(capability_of(ordinal))) return {true, ordinal};
    }
    return {count > 0, -1};
  } catch (const Error&) {
    return {};
  }
}

/// Starts CUDA in a child process instead of this one. Nothing if the child gave no answer.
std::optional<Survey> survey_by_child() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  auto [reading, writing] = ends;
  Survey survey;
  pid_t child = fork();
  if (child == 0) {
    // A lock that another thread held at the fork is never released here, so the child must not wait for ever.
    constexpr unsigned most_seconds = 60;
    signal(SIGALRM, SIG_DFL);
    alarm(most_seconds);
    survey = survey_by_driver();
    _exit(write(writing, &survey, sizeof survey) == sizeof survey ? 0 : 1);
  }
  close(writing);
  ssize_t received = child < 0 ? 0 : TEMP_FAILURE_RETRY(read(reading, &survey, sizeof survey));
  close(reading);
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return received == sizeof survey ? std::optional(survey) : std::nullopt;
}

/// The capability of each GPU in the machine, from the management library, NVML. Nothing if it cannot tell.
std::optional<std::vector<int>> installed_capabilities() {
  Library nvml({"libnvidia-ml.so.1"});
  if (!nvml.is_loaded()) return std::nullopt;
  int (*start)() = nullptr, (*stop)() = nullptr, (*count_devices)(unsigned*) = nullptr;
  int (*open_device)(unsigned, Handle*) = nullptr, (*read_capability)(Handle, int*, int*) = nullptr;
  nvml.bind(start, "nvmlInit_v2");
  nvml.bind(stop, "nvmlShutdown");
  nvml.bind(count_devices, "nvmlDeviceGetCount_v2");
  nvml.bind(open_device, "nvmlDeviceGetHandleByIndex_v2");
  nvml.bind(read_capability, "nvmlDeviceGetCudaComputeCapability");
  if (start() != 0) return std::nullopt;
  unsigned count = 0;
  bool is_complete = count_devices(&count) == 0;
  std::vector<int> capabilities;
  for (unsigned index = 0; is_complete && index < count; ++index) {
    Handle device = nullptr;
    int major = 0, minor = 0;
    is_complete = open_device(index, &device) == 0 && read_capability(device, &major, &minor) == 0;
    capabilities.push_back(10 * major + minor);
  }
  stop();
  return is_complete ? std::optional(capabilities) : std::nullopt;
}

/// NVML ignores CUDA_VISIBLE_DEVICES, a list that ends at its first entry that names no device.
bool is_any_visible(int64_t installed) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return installed > 0;
  char* end = nullptr;
  int64_t first = std::strtol(visible, &end, 10);
  if (end != visible) return first >= 0 && first < installed;
  std::string_view list = visible;
  return installed > 0 && (list.starts_with("GPU-") || list.starts_with("MIG-"));
}

/// NVML is quick, but numbers the GPUs differently from CUDA. So it gives no answer if only some of them are supported.
std::optional<Survey> survey_by_nvml() {
  std::optional<std::vector<int>> capabilities = installed_capabilities();
  if (!capabilities) return std::nullopt;
  if (!is_any_visible(std::ssize(*capabilities))) return Survey{};
  if (std::all_of(capabilities->begin(), capabilities->end(), is_supported_chip)) return Survey{true, 0};
  if (std::none_of(capabilities->begin(), capabilities->end(), is_supported_chip)) return Survey{true, -1};
  return std::nullopt;
}

Survey take_survey() {
  const Driver* driver = Driver::installed();
  if (driver == nullptr || driver->cuda_version < least_driver_version) return {};
  int count = 0;
  bool is_started = driver->device_count(&count) != error_not_initialised;
  if (is_started) return survey_by_driver();
  if (std::optional<Survey> survey = survey_by_nvml()) return *survey;
  if (std::optional<Survey> survey = survey_by_child()) return *survey;
  return survey_by_driver();
}

}  // namespace

const Survey& Survey::get() {
  static const Survey survey = take_survey();
  return survey;
}

}  // namespace tegula::cuda
