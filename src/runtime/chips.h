#pragma once

#include "ir/target.h"
#include "tegula/device.h"

namespace tegula::runtime {

/// The device's chip, or the one that the simulator stands in for.
const ir::Target& target_of(Device device);

/// While one of these lives, `target_of` gives this chip for every device on its thread.
class AssumedTarget {
 public:
  explicit AssumedTarget(const ir::Target& target);
  ~AssumedTarget();
  AssumedTarget(const AssumedTarget&) = delete;
  AssumedTarget& operator=(const AssumedTarget&) = delete;

 private:
  ir::Target target_;
  const ir::Target* outer_;
};

/// While one of these lives, no device on its thread `compiles_for_cpu`.
class AssumedGpu {
 public:
  AssumedGpu();
  ~AssumedGpu();
  AssumedGpu(const AssumedGpu&) = delete;
  AssumedGpu& operator=(const AssumedGpu&) = delete;

 private:
  bool outer_;
};

/// Whether an `AssumedTarget` lives on this thread.
bool is_target_assumed();

}  // namespace tegula::runtime
