// What a kernel's facts mean for its speed. All times are estimates in seconds, for the target's card.
#pragma once

#include "cuda/nvrtc.h"
#include "explain/explanation.h"

namespace tegula::detail {

struct Occupancy {
  /// On a multiprocessor at once.
  int blocks;
  /// What allows no more.
  const char* limit;
};
Occupancy occupancy_of(const ir::Function& threads, int registers, const ir::Target& target);

struct Roofline {
  double memory_seconds, arithmetic_seconds;
  /// On the unit that takes longer, and that unit's peak rate.
  double operations, peak;

  double least_seconds() const { return std::max(memory_seconds, arithmetic_seconds); }
  bool is_memory_bound() const { return memory_seconds >= arithmetic_seconds; }
};

struct Finding {
  SourceLine where;
  /// A word for programs.
  const char* kind;
  std::string problem, advice;
  double seconds;
};

struct Assessment {
  explicit Assessment(const Explanation& explanation);

  /// Both need NVRTC.
  std::optional<cuda::Resources> resources;
  std::optional<Occupancy> occupancy;
  Roofline roofline;
  /// The most costly comes first.
  std::vector<Finding> findings;
};

std::vector<Finding> find_costs(const Explanation& explanation, const Assessment& assessment);

}  // namespace tegula::detail
