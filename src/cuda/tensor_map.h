#pragma once

#include "cuda/tensor_map_spec.h"
#include "ir/ir.h"

namespace tegula::cuda {

/// The part of a `tensor_map` that is known before the launch.
TensorMapSpec spec_of(const ir::Function& threads, const ir::Op& tensor_map);

/// Encodes a tensor map through the driver. Each thread caches its recent maps.
TensorMap encode(const TensorMapSpec& spec);

}  // namespace tegula::cuda
