// How each argument's gradient leaves the derived kernel, or its cotangent enters: the cheapest way that is right.
#pragma once

#include "autodiff/activity.h"
#include "autodiff/footprint.h"
#include "autodiff/normal_form.h"

namespace tegula::autodiff {

/// What is asked of a kernel. The lists have a flag for each argument.
struct Request {
  /// Whose gradient is wanted. For one that the kernel writes, that is the gradient of what it held before.
  std::vector<bool> wanted;
  /// Which of those that it writes have a cotangent. The others count as unused.
  std::vector<bool> seeded;
  /// Whether results must repeat bit for bit, even where they are summed by atomics.
  bool is_deterministic = false;
  /// Whether the gradient will be differentiated in turn. It must then come from the inputs alone, with no residuals.
  bool is_differentiable = false;
  // `Plans` fills in these two.
  /// For each stage: whether its serial axes are not cut into parts.
  std::vector<bool> is_whole = {};
  /// What a block can have, unless the caller has said.
  int64_t shared_bytes = 0;
  auto fields() const { return std::tie(wanted, seeded, is_deterministic, is_differentiable, is_whole, shared_bytes); }
  bool operator<(const Request& other) const { return fields() < other.fields(); }
};

/// A function to differentiate, and what is asked of it.
struct Stage {
  ir::Function function;
  Request request;
  /// Whether the grid's axes that become a loop are given. If not, they are those that the largest weight ignores.
  bool has_serial_axes = false;
  Shape serial_axes = {};
  /// The arguments whose gradients other stages add to as well, and which so take atomics.
  std::set<int> added_to = {};
  /// Whether the cotangents that it loads count as present zeros past their edges.
  bool fills_cotangents = false;
};

struct Route {
  enum class Kind : uint8_t {
    none,
    // For an argument that is only read.
    /// Each element is loaded at most once, so its gradient is stored.
    stored,
    /// Each element is loaded by one block, once in each of several loops. The last loop's gradient is stored, and the
    /// others are added to it.
    accumulated,
    /// All the blocks along some axes of the grid load the same elements. Those axes are cut into parts, each of which
    /// sums its share in registers and stores that.
    parts,
    atomics,
    /// Atomics on 64-bit integers, whose sum does not depend on its order.
    fixed_point,
    // For one that is written.
    /// Each element is stored at most once, or only added to, so its cotangent is loaded.
    loaded,
    /// Each is stored at most once, after any loads of the same window. A copy of the cotangent gets the gradients of
    /// those windows' old values.
    replaced,
    /// A copy of the cotangent goes through the accesses backwards. A store takes its elements and leaves zeros, and a
    /// load adds to them. What is left at the end is the gradient of the old values.
    shadow,
  };
  Kind kind = Kind::none;
  /// Whether the kernel does its own arithmetic with the strides, so that a gradient must have the same ones.
  bool keeps_strides = false;
  bool is_read = false;
  /// For `stored`, `accumulated` and `parts`, as in `Footprint`. The values are those of `Routes::by_blocks`.
  std::optional<std::vector<Footprint::Reach>> reaches = {};
  /// For `atomics`: they give way to stores if a first kernel finds that these do not overlap. The values are those of
  /// `Routes::by_blocks` too.
  std::optional<Segments> segments = {};
};

/// Whether its buffer is not cleared beforehand, though it may have elements that get no gradient.
inline bool may_leave_gaps(const Route& route) {
  return route.reaches && (route.kind == Route::Kind::stored || route.kind == Route::Kind::accumulated ||
                           route.kind == Route::Kind::parts);
}

struct Routes {
  /// Without `has_parts`, one block takes the whole of the serial axes, so what would be `parts` is `stored`.
  Routes(const Stage& stage, bool has_parts);
  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  const Request request;
  const bool fills_cotangents;
  /// The kernel in normal form, with its own grid.
  const ir::Function by_blocks;
  SerialAxes serial;
  /// Why a cheaper route was not taken.
  std::vector<ir::Remark> remarks;
  /// For each argument.
  const std::vector<Route> of;
  /// The normal form in which the serial axes are a loop. It is the one to sweep.
  const ir::Function forward;
  const Activity activity;
  /// Its loads and atomics that would give something else if they ran again.
  const std::set<const ir::Op*> unrepeatable;
};

}  // namespace tegula::autodiff
