#include "runtime/chips.h"

#include <utility>

#include "cuda/gpu.h"
#include "ir/tma.h"
#include "runtime/call.h"
#include "support/text.h"

namespace tegula {
namespace {

thread_local const ir::Target* assumed = nullptr;
thread_local bool is_gpu_assumed = false;

}  // namespace

const ir::Target& runtime::target_of(Device device) {
  static const ir::Target simulated = ir::Target::hopper();
  if (assumed != nullptr) return *assumed;
  return device.kind() == Device::Kind::cuda ? cuda::Gpu::get(device.ordinal()).target : simulated;
}

runtime::AssumedTarget::AssumedTarget(const ir::Target& target)
    : target_(target), outer_(std::exchange(assumed, &target_)) {}

runtime::AssumedTarget::~AssumedTarget() { assumed = outer_; }

runtime::AssumedGpu::AssumedGpu() : outer_(std::exchange(is_gpu_assumed, true)) {}

runtime::AssumedGpu::~AssumedGpu() { is_gpu_assumed = outer_; }

bool runtime::is_target_assumed() { return assumed != nullptr; }

bool is_fast_dot_operand(const Array& array, int k_axis) {
  int rank = array.rank(), axis = k_axis < 0 ? k_axis + rank : k_axis;
  if (rank < 2 || axis < rank - 2 || axis >= rank)
    fail("a dot sums over one of the last two axes of its operand, but this is axis ", k_axis, " of ",
         to_string(array));
  const ir::Target& target = runtime::target_of(array.device());
  return target.tma && target.wgmma && tma_can_feed_wgmma(runtime::traits_of(array), axis);
}

int Device::capability() const { return runtime::target_of(*this).capability; }

int Device::cluster_blocks() const { return runtime::target_of(*this).cluster_blocks; }

bool Device::compiles_for_cpu() const { return kind_ == Kind::cpu && !is_gpu_assumed; }

int Device::multiprocessors() const { return runtime::target_of(*this).multiprocessors; }

}  // namespace tegula
