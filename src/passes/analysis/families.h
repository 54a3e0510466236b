// A family is a set of tiles that must share a distribution: they meet in an elementwise operation, or stand for one
// variable of a loop or branch. Inference works on families, so data moves between threads only at an operation that
// changes shape, or on its way to and from memory.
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
    /// For each axis, the largest `thread_span` under which slices along it, here or in a linked family, move no data
    /// between threads.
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
