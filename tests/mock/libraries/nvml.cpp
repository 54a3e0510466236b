// A mock of libnvidia-ml.so.1.
#include "machine.h"

using tegula::mock::Chip;
using tegula::mock::machine;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
extern "C" {

int nvmlInit_v2() { return machine().has_nvml ? 0 : 1; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = machine().chips.size();
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Chip** chip) {
  *chip = &machine().chips.rbegin()[index];
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(const Chip* chip, int* major, int* minor) {
  *major = chip->capability / 10;
  *minor = chip->capability % 10;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
