// The facts behind a Report.
#pragma once

#include "passes/pipeline.h"
#include "simulator/simulator.h"
#include "tegula/report.h"

namespace tegula::detail {

/// One load or store of a tile, over the instructions that it became.
struct AccessSummary {
  SourceLine where;
  /// `load`, `store` or `atomic`.
  ir::Code code;
  /// The argument's number from 0, or -1 for a buffer.
  int argument;
  ir::Space space;
  DType dtype;
  Distribution distribution;
  /// Of its widest instruction.
  int vector_bytes = 0;
  simulator::AccessCounts counts = {};
  bool by_copy_engine = false;

  /// The share of the touched sectors' bytes that were wanted.
  double sector_efficiency() const;
};

struct Explanation {
  /// "name(f32[3,4], 8)"
  std::string call;
  ir::Target target;
  int64_t blocks;
  passes::Compiled compiled;
  std::vector<AccessSummary> accesses = {};

  static const Explanation& of(const Report& report) { return *report.explanation_; }
};

}  // namespace tegula::detail
