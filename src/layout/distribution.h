// Which thread holds which element of a tile, and in which register.
//
// Each level of the hardware (register, lane, warp, block) has a layout from its index to the tile's coordinates. A
// digit `8:4@1` counts 8 steps of 4 along axis 1, and a digit `8:0` makes 8 copies. For a 16x32 tile on two warps:
//
//   registers (4,2):(1@1,8@0)   lanes (8,4):(4@1,1@0)   warps 2:4@0
//
// Register 5 = (1,1) of lane 10 = (2,1) in warp 1 holds row 1*8 + 1*1 + 1*4 = 13, column 1*1 + 2*4 = 9.
// The sums of that tile's rows, a 16x1 tile, have each row in all eight lanes that held a part of it:
//
//   registers 2:8@0             lanes (8,4):(0,1@0)     warps 2:4@0
//
// Invariants: the digits on one axis form a mixed-radix number, so every element has exactly one owner, the holder
// whose copy digits are all 0. That number may count past the extent; such elements are padding, and hold anything.
// The lanes' digits multiply to 32. Registers hold no copies.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tegula/types.h"

namespace tegula {

inline constexpr int warp_size = 32;

enum class Level : uint8_t { registers, lanes, warps, blocks };
inline constexpr std::array all_levels{Level::registers, Level::lanes, Level::warps, Level::blocks};
inline constexpr std::array thread_levels{Level::lanes, Level::warps, Level::blocks};

/// The levels across which data can move only through shared memory.
inline constexpr std::array levels_above_lanes{Level::warps, Level::blocks};

struct Digit {
  static constexpr int no_axis = -1;
  int64_t extent;
  int axis = no_axis;
  int64_t stride = 0;

  bool copies() const { return axis == no_axis; }
  bool operator==(const Digit&) const = default;
};

/// Without digits of extent 1, and with neighbours that continue each other as one.
std::vector<Digit> merged(const std::vector<Digit>& digits);

/// One value for each level.
template <class T>
struct PerLevel {
  std::array<T, all_levels.size()> values{};
  T& operator[](Level level) { return values[static_cast<size_t>(level)]; }
  const T& operator[](Level level) const { return values[static_cast<size_t>(level)]; }
  bool operator==(const PerLevel&) const = default;
};

/// A register of one thread: {register, lane, warp, block}.
using Holder = PerLevel<int64_t>;
/// Each level's digits, fastest first.
using Digits = PerLevel<std::vector<Digit>>;

class Distribution {
 public:
  Distribution(Shape shape, const Digits& digits);
  /// The whole tile in every thread.
  static Distribution everywhere(const Shape& shape, int warps, int blocks = 1);

  const Shape& shape() const { return shape_; }
  const Digits& digits() const { return digits_; }
  int64_t count(Level level) const;
  int registers() const { return static_cast<int>(count(Level::registers)); }
  /// The extent with its padding.
  int64_t padded_extent(int axis) const;
  /// How many parts an axis has across one level.
  int64_t parts(Level level, int axis) const;
  /// The period along an axis after which the pattern of threads repeats.
  int64_t thread_span(int axis) const;
  bool has_copies() const;

  Shape coordinates(const Holder& holder) const;
  /// The holder of an element that shares its copy digits with `near`. By default that is the owner.
  Holder holder(const Shape& coordinates, const Holder& near = {}) const;
  bool contains(const Shape& coordinates) const;

  // Each of these gives the layout in which the same registers hold the operation's result, so that it moves no data.

  Distribution permuted(const Shape& order) const;
  /// With extent 1 along `axis`: the source of a broadcast, or the result of a reduction.
  Distribution collapsed(int axis) const;
  /// The partial results of a reduction along `axis` over the levels below `level`: one for each part that the others
  /// give that axis.
  Distribution reduced_below(Level level, int axis) const;
  /// With another extent along `axis`, by dropping or adding registers.
  std::optional<Distribution> resized(int axis, int64_t extent) const;
  std::optional<Distribution> reshaped(const Shape& shape) const;

  bool operator==(const Distribution&) const = default;

 private:
  void check() const;

  Shape shape_;
  Digits digits_;
};

std::string to_string(const Digits& digits);
inline std::string to_string(const Distribution& distribution) { return to_string(distribution.digits()); }

/// Runs of axes that hold the same elements before and after a reshape. Axes of extent 1 belong to none.
struct AxisGroup {
  std::vector<int> from, to;
  bool intact() const { return from.size() == 1 && to.size() == 1; }
};
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

}  // namespace tegula
