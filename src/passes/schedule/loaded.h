#pragma once

#include "passes/analysis/contiguity.h"

namespace tegula::passes {

/// An operand that is a load from an input, but for changes of shape.
struct Loaded {
  const ir::Op* load = nullptr;
  /// In the order in which they apply.
  std::vector<const ir::Op*> movements;
  /// As the dot sees it, after the movements.
  std::optional<ir::TmaWindow> window;
  /// The axis along which memory is most nearly contiguous.
  int inner = 1;
};

/// Its `load` is null if `operand` is anything else.
Loaded trace_to_load(const ir::Function& function, ir::Value operand, const std::vector<Contiguity>& contiguity,
                     const std::set<ir::Value>& inputs);

}  // namespace tegula::passes
