// Decides how each movement moves its data. One that goes through shared memory becomes a buffer, a store and a load;
// those within a warp stay for lowering.
#pragma once

#include "ir/ir.h"
#include "passes/analysis/conversion_cost.h"

namespace tegula::passes {

/// A movement that was not free, for the report.
struct ConversionNote {
  SourceLine where;
  std::string purpose;
  DType dtype;
  Distribution from, to;
  Conversion conversion;
};

std::vector<ConversionNote> plan_conversions(ir::Function& function);

}  // namespace tegula::passes
