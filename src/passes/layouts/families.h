// Tiles that meet element by element, or stand for one variable, share a distribution. Inference works on these
// families, so data only ever moves at an operation that changes shape, or on its way to and from memory.
#pragma once

#include <map>

#include "ir/ir.h"
#include "support/union_find.h"

namespace tegula::passes {

class Families {
 public:
  struct Family {
    ir::Values members;
    /// Its loads and stores, and the movements and reductions that lead into or out of it.
    std::vector<ir::Op*> accesses, links;
    /// For each axis, the largest `thread_span` under which slices along it, here or in a linked family, are free.
    Shape span_limits;
  };

  explicit Families(const ir::Function& function);
  Family& of(ir::Value tile) { return families_.at(classes_.find(tile.id)); }
  /// In the order of their first members.
  std::vector<Family*> all();
  static bool has_family(const ir::Function& function, ir::Value value);

 private:
  void unite(const ir::Values& values);
  void unite_within(const ir::Op& op);
  void record(ir::Op& op);
  void find_span_limits();

  const ir::Function& function_;
  UnionFind classes_;
  std::map<int, Family> families_;
};

}  // namespace tegula::passes
