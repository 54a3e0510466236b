// What a kernel's counts and resources mean for its speed. All times are estimates in seconds, for the target's card.
#pragma once

#include "cuda/nvrtc.h"
#include "explain/explanation.h"

namespace tegula::detail {

struct Occupancy {
  /// The blocks that are resident on a multiprocessor at once.
  int blocks;
  /// The resource that limits them.
  const char* limit;
};
Occupancy occupancy_of(const ir::Function& threads, int registers, const ir::Target& target);

struct Roofline {
  double memory_seconds, arithmetic_seconds;
  /// The operations on whichever takes longer, the tensor cores or the float units, and that unit's peak rate.
  double operations, peak;

  double least_seconds() const { return std::max(memory_seconds, arithmetic_seconds); }
  bool is_memory_bound() const { return memory_seconds >= arithmetic_seconds; }
};

/// A finding that adds less than this share to the kernel's time is not reported.
inline constexpr double least_share = 0.15;
/// A kernel that is this short takes about as long to launch.
inline constexpr double launch_seconds = 2e-6;

struct Finding {
  SourceLine where;
  /// A stable identifier, for programs that read the JSON.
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
/// The part of those that is about instructions.
std::vector<Finding> find_instruction_costs(const Explanation& explanation, const Assessment& assessment);

}  // namespace tegula::detail
