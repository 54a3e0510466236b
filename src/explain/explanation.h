// The data behind a Report.
#pragma once

#include "explain/spending.h"
#include "passes/pipeline.h"
#include "simulator/simulator.h"
#include "tegula/report.h"

namespace tegula::detail {

/// One load or store of a tile, over the instructions that it became.
struct AccessSummary {
  SourceLine where;
  /// `load`, `store` or `atomic`; or `async_load`, for a copy into shared memory.
  ir::Code code;
  /// The argument's number from 0, or -1 for a buffer.
  int argument;
  ir::Space space;
  DType dtype;
  /// Of a tile that passes through registers.
  std::optional<Shape> shape = {};
  /// Of its widest instruction.
  int vector_bytes = 0;
  bool by_tma = false;
  simulator::AccessCounts counts = {};
  std::optional<simulator::Request> first_request = {};
  /// As estimated for the whole launch.
  double requests = 0, bytes = 0, sectors = 0, bank_conflicts = 0, unused_bytes = 0;
  /// Of an atomic update: how often its busiest cache line is updated.
  double busiest_line = 0;
  /// Whether it is to a buffer that the compiler added, which the author cannot change.
  bool is_compilers = false;

  bool loads() const { return code == ir::Code::load || code == ir::Code::async_load; }
  /// Whether the sample saw warps issue this access, so that its sectors and banks are known.
  bool was_counted() const { return counts.requests > 0 && !by_tma; }
  /// The share of the touched sectors' bytes that were wanted.
  double sector_efficiency() const;
  /// "load from argument 2", "store to shared memory"
  std::string name() const;
  /// "f32[64,64]", or just the type.
  std::string tile() const;
};

/// What a launch must do, however well it is compiled.
struct Workload {
  /// Each element that is read or written counts once.
  double bytes = 0;
  /// A multiply-add counts as two operations.
  double float_operations = 0, tensor_operations = 0;
  /// Of the tensor cores' operands.
  int tensor_element_bytes = 2;
  /// How many times, summed over threads, the most frequently run region runs.
  double busiest_runs = 0;
  /// How many times, summed over warps, a region runs that must wait for loads from global memory; and the line of
  /// the most frequent of those loads.
  double load_waits = 0;
  SourceLine most_awaited = SourceLine();
};

struct Explanation {
  /// "name(f32[3,4], 8)"
  std::string call;
  ir::Target target;
  int64_t blocks;
  /// Kept so that the passes can be run again, up to any one of them.
  ir::Function traced;
  passes::Compiled compiled;
  std::vector<AccessSummary> accesses = {};
  Workload workload = {};
  std::vector<Spending> spending = {};
  /// Whether the sample read the arrays. Otherwise every load gave zeros.
  bool saw_data = false;

  static const Explanation& of(const Report& report) { return *report.explanation_; }
};

/// Runs a few blocks of the compiled program, and fills in the accesses, the workload and the spending.
void measure_by_sample(Explanation& explanation, const ir::Arguments& arguments, const simulator::ArgumentReader& read);

}  // namespace tegula::detail
