#include "runtime/chips.h"

#include <utility>

#include "cuda/gpu.h"

namespace tegula {
namespace {

thread_local const ir::Target* assumed = nullptr;

const ir::Target& chip_of(Device device) {
  static const ir::Target simulated = ir::Target::hopper();
  if (assumed != nullptr) return *assumed;
  return device.kind() == Device::Kind::cuda ? cuda::Gpu::get(device.ordinal()).target : simulated;
}

}  // namespace

ir::Target runtime::target_of(Device device) { return chip_of(device); }

runtime::AssumedTarget::AssumedTarget(const ir::Target& target)
    : target_(target), outer_(std::exchange(assumed, &target_)) {}

runtime::AssumedTarget::~AssumedTarget() { assumed = outer_; }

bool runtime::is_target_assumed() { return assumed != nullptr; }

int Device::capability() const { return chip_of(*this).capability; }

int Device::multiprocessors() const { return chip_of(*this).multiprocessors; }

}  // namespace tegula
