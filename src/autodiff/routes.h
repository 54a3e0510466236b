// How each argument's gradient leaves the derived kernel, or its cotangent enters: the cheapest way that is right.
#pragma once

#include "autodiff/activity.h"
#include "autodiff/footprint.h"

namespace tegula::autodiff {

/// What is asked of a kernel. The lists have a flag for each argument.
struct Request {
  /// Whose gradient is wanted. For one that the kernel writes, that is the gradient of what it held before.
  std::vector<bool> wanted;
  /// Which of those that it writes have a cotangent. The others count as unused.
  std::vector<bool> seeded;
  /// Whether results must repeat bit for bit, even where they are summed by atomics.
  bool is_deterministic = false;
  bool operator<(const Request& other) const {
    return std::tie(wanted, seeded, is_deterministic) < std::tie(other.wanted, other.seeded, other.is_deterministic);
  }
};

struct Route {
  enum class Kind : uint8_t {
    none,
    // For an argument that is only read.
    /// Each element is loaded at most once, so its gradient is stored.
    stored,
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
  /// For `stored` and `parts`, as in `Footprint`. The values are those of `Routes::by_blocks`.
  std::optional<std::vector<Footprint::Reach>> reaches = {};
};

struct Routes {
  Routes(const ir::Function& traced, const Request& request);
  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  /// The kernel in normal form, with its own grid.
  const ir::Function by_blocks;
  /// The axes that are cut into parts.
  Shape serial_axes;
  /// For each argument.
  const std::vector<Route> of;
  /// The normal form in which the serial axes are a loop. It is the one to sweep.
  const ir::Function forward;
  const Activity activity;
  /// Its loads and atomics that would give something else if they ran again.
  const std::set<const ir::Op*> unrepeatable;
};

}  // namespace tegula::autodiff
