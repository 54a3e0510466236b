// The cheapest way to get a tile's elements from the threads that hold them to the threads that want them.
#pragma once

#include <functional>
#include <optional>

#include "ir/ir.h"
#include "tegula/layout.h"

namespace tegula::passes {

/// A movement between two distributions.
struct Transfer {
  Distribution from, to;
  /// Maps the coordinates of a result element to those in the source. If they fall outside the source, the element
  /// needs no data.
  std::function<Shape(const Shape&)> source_of;
  int element_bytes;
  /// Whether the layouts' digits already show that no element leaves its thread. Only one thread's moves are then
  /// listed.
  bool stays_in_thread = false;
};
Transfer transfer_of(const ir::Function& function, const ir::Op& movement);

enum class Method : uint8_t { rename, shuffle, shared };

struct RegisterMoves {
  /// For each register of the result, the source's registers that some lane takes it from.
  std::vector<std::vector<int>> sources;
  bool needs_shuffles = false;
};
/// Empty if any element has to leave its warp.
std::optional<RegisterMoves> moves_within_warp(const Transfer& transfer);

struct Conversion {
  Method method = Method::rename;
  /// In the units of access_cost.h.
  int64_t cost = 0;
  /// The source tile in shared memory: its axes from slowest to fastest, packed, then swizzled.
  Shape order = {};
  Swizzle swizzle = {};
};
Conversion cheapest_conversion(const Transfer& transfer);
Conversion through_shared(const Transfer& transfer);

/// The least that a conversion through shared memory costs.
inline constexpr int64_t barrier_cost = 16;

}  // namespace tegula::passes
