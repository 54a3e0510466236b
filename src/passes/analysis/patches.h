// How the threads share a stencil: a tile that is read at several small shifts. Each thread makes a small block of the
// results, from a patch of the tile that is larger by the greatest shift. The patches of neighbouring threads overlap,
// and each shift then only picks other registers.
#pragma once

#include <optional>

#include "tegula/types.h"

namespace tegula::passes {

struct Stencil {
  /// Of each shifted read.
  Shape shape;
  /// The greatest shift along each axis. The least is 0.
  Shape reach;
  /// How many different shifts there are.
  int64_t taps;
  int element_bytes;
  /// The axis along which the tile is contiguous in memory.
  int fastest_axis;

  /// Whether the reads repeat enough of each other's elements to be worth serving from one.
  bool overlaps() const;
};

/// The extents of a thread's block of results. `threads` is the author's choice, or 0. Empty if the patches would not
/// fit in registers.
std::optional<Shape> choose_blocks(const Stencil& stencil, int threads);

}  // namespace tegula::passes
