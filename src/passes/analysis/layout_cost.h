// What a kernel would cost in a candidate's layouts: its sectors and cache lines, the shuffles and barriers of its
// reductions, scans and conversions, the arithmetic that copies of an element repeat, and the occupancy that its live
// registers allow. Each counts as often as the loops around it run.
#pragma once

#include "ir/target.h"
#include "passes/analysis/access_pattern.h"
#include "passes/analysis/families.h"
#include "passes/analysis/instruction_cost.h"

namespace tegula::passes {

/// Of a reduction across warps, each thread reads up to this many partial results. More are shared out among lanes.
inline constexpr int64_t max_partials_in_registers = 8;

/// A scan cuts its axis into segments that each lie within one warp. This is their length.
int64_t segment_length(const Distribution& layout, int axis);

/// How many results a thread has in a reduction of columns across lanes and warps. It is 1 for any other reduction.
int64_t column_results(const Distribution& source, int axis, DType dtype);
/// Whether a reduction's first round is a reduce-scatter. That saves most of the shuffles and of the traffic between
/// warps, but each result must be shuffled back in the end.
bool scatters_results(const Distribution& source, int axis, DType dtype);

struct Layouts {
  int warps = 0, blocks = 1;
  /// By each family's number.
  std::vector<std::optional<Distribution>> of_family;
  bool operator==(const Layouts&) const = default;
};

class LayoutPricer {
 public:
  /// The reductions in `deferred` combine their threads' results only after their loop.
  LayoutPricer(const ir::Function& function, const Families& families, const std::vector<Contiguity>& contiguity,
               std::set<const ir::Op*> deferred, const ir::Target& target);

  struct Price {
    /// A multiprocessor's cycles for one index of the grid.
    double cycles;
    /// What its traffic to memory alone takes.
    double memory_cycles;
    /// Whether each tile, taken alone, fits in registers.
    bool fits;
  };
  Price price(const Layouts& layouts);

 private:
  /// An operation, with how often it runs, and how often the region around its loop does.
  struct Weighted {
    const ir::Op* op;
    double runs, outer_runs;
  };
  /// One warp's work.
  struct Work {
    Cost cost;
    /// The cycles for which it waits, on shuffles and barriers.
    double waits = 0;
    void add(const Work& other, double times);
  };

  void survey(const ir::Region& region, double runs, double outer_runs);
  const Distribution& layout(ir::Value tile) const { return *layouts_->of_family[families_.of(tile).number]; }
  double words(ir::Value tile) const;
  Work access(const ir::Op& op);
  Work global_access(const ir::Op& op, const Distribution& held);
  void reduction(const Weighted& weighted, Work& total) const;
  Work scan(const ir::Op& op) const;
  Work pick(const ir::Op& op) const;
  Work movement(const ir::Op& op) const;
  double widest_tile() const;
  double live_words() const;

  const ir::Function& function_;
  const Families& families_;
  const std::vector<Contiguity>& contiguity_;
  std::set<const ir::Op*> deferred_;
  const ir::Target& target_;
  std::map<const ir::Op*, ir::Values> held_;

  /// The operations that move data. The others are summed up below.
  std::vector<Weighted> moves_;
  /// For each family: its arithmetic on one register, and its widest element in bytes.
  std::vector<Cost> arithmetic_;
  std::vector<int> widest_;
  /// What every warp does alike, and what the block does whatever its layouts.
  Cost uniform_, dots_;
  /// How often a block waits for loads, and how often its innermost loop runs.
  double load_rounds_ = 0, most_runs_ = 1;

  const Layouts* layouts_ = nullptr;
  /// Listing a warp's addresses is slow, and candidates share many layouts.
  std::map<const ir::Op*, std::vector<std::pair<Distribution, Work>>> known_accesses_;
};

}  // namespace tegula::passes
