// Computes the forward kernel's values again, inside a derived kernel. It writes nothing. What the gradient turns out
// not to need is dead code.
#pragma once

#include "language/trace.h"

namespace tegula::autodiff {

class Replay {
 public:
  /// `positions` has, for each of the forward function's arguments, the derived kernel's that gives its sizes and its
  /// elements, or -1 for a residual that is not saved. `unrepeatable` are the operations that would not give the same
  /// result again.
  Replay(const ir::Function& forward, std::vector<int> positions, const std::set<const ir::Op*>& unrepeatable);

  /// The latest replay of a value.
  ir::Value operator[](ir::Value value) const { return values_[value.id]; }
  ir::Values operator[](const ir::Values& values) const;
  Tile tile(ir::Value value) const { return trace.wrap((*this)[value]); }
  void bind(const ir::Values& values, const ir::Values& replayed);

  void go_back_to(const Replay& earlier) { values_ = earlier.values_; }

  void run(const ir::Region& region);
  void run(const ir::Op& op);
  /// Replays a value, and all that it is computed from and has not been replayed yet. That may include no region.
  Tile on_demand(ir::Value value);

  /// Replays the whole loop, with more variables after its own, and returns the last values of them all. `also` is
  /// called at the end of the body, and takes the further variables to their next values.
  ir::Values run_loop(const ir::Op& loop, const ir::Values& further = {},
                      const std::function<ir::Values(const ir::Values&)>& also = {});
  Tile count_iterations(const ir::Op& loop);
  /// Replays one iteration, counted from 0, with its variables at `state`.
  void run_iteration(const ir::Op& loop, const Tile& iteration, const ir::Values& state);
  /// From the variables before iteration `first` to those before iteration `last`.
  ir::Values advance(const ir::Op& loop, const ir::Values& state, const Tile& first, const Tile& last);

  /// Refuses a derived kernel that has come to need an unrepeatable value.
  void check_repeatable() const;

  const ir::Function& forward;
  detail::Trace& trace;

 private:
  void run_branch(const ir::Op& op);
  ir::Value parameter(const ir::Op& op);

  std::vector<int> positions_;
  const std::set<const ir::Op*>& unrepeatable_;
  ir::Values values_;
  std::set<ir::Value> wrong_;
};

/// A loop in the current trace. `body` takes the index and the variables, and gives their next values.
ir::Values carrying(ir::Value begin, ir::Value end, int64_t step, const ir::Values& initial,
                    const std::function<ir::Values(ir::Value, const ir::Values&)>& body);

}  // namespace tegula::autodiff
