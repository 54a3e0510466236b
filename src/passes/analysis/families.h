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
    /// Its place in `all`.
    int number = 0;
    ir::Values members;
    /// Its loads and stores, and the movements and reductions that lead into or out of it.
    std::vector<ir::Op*> accesses, links;
    /// For each axis, the largest `thread_span` under which slices along it, here or in a linked family, move no data
    /// between threads.
    Shape span_limits;
    /// For each axis, a number that it shares with the axes that links carry it to.
    std::vector<int> axis_classes;
  };

  explicit Families(const ir::Function& function);
  Families(const Families&) = delete;
  Families& operator=(const Families&) = delete;
  const Family& of(ir::Value tile) const { return families_.at(leaders_[tile.id]); }
  /// In the order of their first members.
  const std::vector<const Family*>& all() const { return all_; }
  /// Lets every slice move data between threads.
  void lift_span_limits();
  static bool has_family(const ir::Function& function, ir::Value value);

 private:
  void unite(const ir::Values& values);
  void unite_within(const ir::Op& op);
  void record(ir::Op& op);
  void find_span_limits();

  const ir::Function& function_;
  UnionFind classes_;
  std::vector<int> leaders_;
  std::map<int, Family> families_;
  std::vector<const Family*> all_;
};

}  // namespace tegula::passes
