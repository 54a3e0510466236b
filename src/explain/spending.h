// Prices the instructions that a sample ran, by the model that also chooses layouts, and says what each was spent on.
#pragma once

#include "passes/analysis/instruction_cost.h"
#include "passes/pipeline.h"
#include "simulator/simulator.h"

namespace tegula::detail {

enum class Purpose : uint8_t {
  /// Arithmetic on floats, in its fast form.
  arithmetic,
  /// What the precise form adds to that.
  precision,
  /// Offsets, masks, counters and the author's own integers.
  integers,
  /// The shuffles, barriers and shared memory by which reductions, scans and conversions pass values between threads.
  exchange,
  /// Loads, stores and atomic updates.
  access,
  /// The lanes that wait while the rest of their warp is in a loop or a branch.
  idle_lanes,
  /// The threads that compute a value which another thread computes too.
  copies,
};

/// What one line spends on one purpose, summed over the warps of the whole launch.
struct Spending {
  SourceLine where;
  Purpose purpose;
  passes::Cost cost;
};

std::vector<Spending> price_sample(const passes::Compiled& compiled, const simulator::Sample& sample);

}  // namespace tegula::detail
