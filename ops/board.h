// Numbers that a block leaves for later blocks of the same launch.
#pragma once

#include "common.h"

namespace tegula::ops {

/// On the host: the memory for a `Board`. `shape` is (bundles, fields, places, rows).
Array cleared_board(const Shape& shape, DType dtype, Device device, const Stream& stream);

/// In a kernel. Each word holds 32 bits of a number under a flag. A reader that sees the flag has the bits too, so no
/// fence is needed.
class Board {
 public:
  Board(Tensor words, DType dtype) : words_(std::move(words)), dtype_(dtype) {}

  /// Numbers the blocks in the order in which they start. A block may wait only for lower numbers, since the others may
  /// not be running yet.
  Tile take_ticket() const;
  /// Each field is a column, with a number for each row.
  void publish(const Tile& bundle, const Tile& place, const std::vector<Tile>& fields) const;
  /// Waits for the `places`, a column, and gives each field as a (places, rows) tile. A negative place gives 0.
  std::vector<Tile> await(const Tile& bundle, const Tile& places, int64_t fields, int64_t rows) const;

 private:
  Tensor words_;
  DType dtype_;
};

}  // namespace tegula::ops
