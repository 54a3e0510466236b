// Which values have a gradient that matters. A value is *active* if it depends on an argument whose gradient is wanted,
// and an argument that has a cotangent depends on it. A memory counts as a value: stores lead to it, and loads from it.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

class Activity {
 public:
  /// The flags are for each argument. It refuses an active operation that has no rule.
  Activity(const ir::Function& function, const std::vector<bool>& wanted, const std::vector<bool>& seeded);

  bool is_active(ir::Value value) const { return active_.contains(value); }
  /// Whether the reverse sweep has work to do for it, or for anything inside it.
  bool is_active(const ir::Op& op) const;
  /// Whether a gradient goes from the result of an operation on tiles to this operand, and that is active.
  bool leads_to(const ir::Op& op, size_t operand) const;
  /// The active values in registers that its regions take from outside.
  ir::Values taken_by(const ir::Op& op) const;
  /// Whether the loop only adds to its active variables, so that their cotangents are the same in every iteration.
  bool only_sums(const ir::Op& loop) const;

 private:
  using Links = std::multimap<ir::Value, ir::Value>;

  void link(ir::Value from, ir::Value to);
  void link(const ir::Op& op);
  void check_has_rule(const ir::Op& op) const;
  /// Whether `sum` is `start` plus terms that are not among `dependents`. It adds the partial sums to `chain`.
  bool adds_to(ir::Value start, ir::Value sum, const std::set<ir::Value>& dependents, std::set<ir::Value>& chain) const;

  const ir::Function& function_;
  Links users_, sources_;
  std::set<ir::Value> active_;
};

}  // namespace tegula::autodiff
