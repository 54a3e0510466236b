// Makes a whole kernel's layouts from a few choices: the block's shape, and how far each axis may be spread.
//
// Pins and dots fix their layouts first. Then the largest family without one gets the layout that suits its most
// demanding access, within the limits on its axes. Each layout propagates, forward and backward, through every
// operation that can keep it without moving data. This repeats until every family has one.
#pragma once

#include "passes/analysis/coalesced.h"
#include "passes/analysis/layout_cost.h"

namespace tegula::passes {

struct Candidate {
  int warps = 0, blocks = 1;
  /// By the axes' class: see `Family::axis_classes`.
  std::map<int, AxisLimit> limits = {};
  /// Whether every small tile gets narrower vectors, if full ones would leave threads to hold copies.
  bool shares_out = false;
  /// The widest vector of any tile.
  int widest_bytes = ir::vector_bytes;
};

class LayoutMaker {
 public:
  LayoutMaker(const ir::Function& function, const Families& families, const std::vector<Contiguity>& contiguity);

  Layouts make(const Candidate& candidate) const;
  /// From the heaviest down: the larger first, and among equals those that are loaded, then those that are stored.
  const std::vector<const Families::Family*>& order() const { return order_; }
  /// The access that a family's layout should suit.
  const AccessPattern& pattern(const Families::Family& family, int blocks) const;
  static AxisLimits limits(const Families::Family& family, const Candidate& candidate);
  /// The layouts that follow from pins, dots and `threads`, which no candidate changes.
  Layouts fixed(int warps, int blocks) const;

 private:
  AccessPattern choose_pattern(const Families::Family& family, bool is_in_cluster) const;
  void spread_from(const Families::Family& seed, Layouts& layouts) const;

  const ir::Function& function_;
  const Families& families_;
  const std::vector<Contiguity>& contiguity_;
  std::vector<const Families::Family*> order_;
  std::set<const ir::Op*> loads_in_loops_;
  std::vector<const ir::Op*> per_thread_, pins_;
  mutable std::map<std::pair<int, bool>, AccessPattern> patterns_;
  mutable Layouts fixed_;
};

}  // namespace tegula::passes
