// Warp roles, written by hand: a producer that copies tiles into rings of shared memory, and consumers that use them.
// The compiler does the same by itself for a loop of dots. They need sm_90 or later.
#pragma once

#include "tegula/tensor.h"

namespace tegula {

/// A queue of stages in shared memory, each of which holds one or more tiles. It is declared after `grid`.
class Ring {
 public:
  explicit Ring(int stages, SourceLine where = SourceLine());

  /// For the producer. Waits for an empty stage, and starts to fill it from these windows, each of two axes. Every
  /// `put` on a ring has the same shapes and types. Absent elements become zeros.
  void put(const std::vector<Window>& windows, SourceLine where = SourceLine()) const;

  /// For the consumers. Waits for the oldest full stage, and gives its tiles. A dot reads them where they lie.
  std::vector<Tile> take(SourceLine where = SourceLine()) const;
  /// The same, for `auto [a, b] = ring.take<2>()`.
  template <int Count>
  std::array<Tile, Count> take(SourceLine where = SourceLine()) const {
    return detail::to_array(take_exactly(Count, where), std::make_index_sequence<Count>());
  }
  /// For the consumers. Gives the oldest taken stage back to the producer, once the dots that read it have ended.
  void release(SourceLine where = SourceLine()) const;

 private:
  std::vector<Tile> take_exactly(int count, SourceLine where) const;
  uint32_t trace_;
  size_t number_;
};

/// Runs the two functions at the same time, in different warps. The producer may only work out indices, loop, branch
/// and `put`. Whatever it puts must be taken and released: `reference` and `sim` report it otherwise, and a GPU may
/// hang.
void roles(const std::function<void()>& producer, const std::function<void()>& consumers,
           SourceLine where = SourceLine());

}  // namespace tegula
