// Runs the passes in order. pipeline.cpp has their list.
#pragma once

#include <span>
#include <string_view>

#include "ir/target.h"
#include "passes/layouts/plan_conversions.h"
#include "passes/schedule/build_rings.h"

namespace tegula::passes {

/// A kernel on its way through the passes.
struct Compilation {
  ir::Function function;
  ir::Target target = {};
  /// What two of the passes decided, for the report.
  std::vector<ConversionNote> conversions = {};
  std::vector<DotNote> dots = {};
};

struct Pass {
  std::string_view name;
  /// The level that the IR is at afterwards.
  ir::Dialect gives;
  void (*change)(Compilation& kernel);

  /// Makes the change, puts the pass's name on its remarks, and runs the verifier.
  void run(Compilation& kernel) const;
};
/// In order.
std::span<const Pass> all_passes();
/// An unknown name is an Error that lists the known ones.
const Pass& pass_named(std::string_view name);

/// What the passes give that are the same for every device. They raise the language's remaining errors.
struct Prepared {
  /// In canonical order, and otherwise as it was written: what the reference interpreter runs.
  ir::Function traced;
  /// Simplified with no regard for edges: good for its requirements and its grid.
  ir::Function simplified;
  /// With offsets and masks.
  ir::Function masked;
};
Prepared prepare(ir::Function traced);

struct Compiled {
  /// Just before lowering: tiles with their layouts, shared buffers and barriers.
  ir::Function tiles;
  /// It has the remarks of all the passes.
  ir::Function threads;
  std::vector<ConversionNote> conversions;
  std::vector<DotNote> dots;
};
struct CompileOptions {
  /// For the simulator: see drop_warnings.h.
  bool keeps_warnings = false;
};
/// Runs the rest of the passes, for a GPU or the simulator.
Compiled compile(const ir::Function& masked, const ir::Target& target, const CompileOptions& options = {});

/// Runs the passes from the first up to and including `last`. `is_frugal` is what `compile` ended up with.
ir::Function compile_until(const Pass& last, const ir::Function& traced, const ir::Target& target, bool is_frugal);

}  // namespace tegula::passes
