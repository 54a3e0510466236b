// Takes a sweep's cotangents to and from memory, each by its argument's route.
#pragma once

#include "autodiff/arrangement.h"
#include "autodiff/sweep.h"

namespace tegula::autodiff {

enum class Pass : uint8_t {
  usual,
  /// For `write_bounds`.
  measures,
  /// The segments have been found not to overlap.
  stores_segments,
};

std::unique_ptr<Adjoints> routed_adjoints(const Routes& routes, const Positions& positions, Replay& replay, Pass pass);

}  // namespace tegula::autodiff
