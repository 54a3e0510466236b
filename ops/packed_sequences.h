// Sequences of different lengths that lie end to end. Their lengths are on the device, so the host cannot size a grid
// by them. It gives the grid enough slots for any lengths, and a small kernel says which tile each slot stands for.
#pragma once

#include "common.h"

namespace tegula::ops {

/// The rows of one side, the queries or the keys.
struct PackedRows {
  /// Where each sequence starts, and then where the last one ends.
  Array starts;
  int64_t rows;
};

/// A table with a row for each slot, for a kernel whose blocks each own `tile_rows` rows of one side. The rows before
/// the first sequence and after the last get slots too, as sequences that have nothing on the other side.
Array find_slots(const PackedRows& queries, const PackedRows& keys, bool owns_keys, int64_t tile_rows,
                 const Stream& stream);

/// In a kernel: the sequence that a block works on. With no table of `slots`, that is all the rows.
class Sequence {
 public:
  Sequence(const Tensor& q, const Tensor& k, const MaybeTensor& slots, const Tile& slot);

  /// The sequence's part of a tensor whose first axis goes along the queries, or along the keys.
  Tensor queries_of(const Tensor& x) const { return is_packed ? x.narrow(0, first_query, query_count) : x; }
  Tensor keys_of(const Tensor& x) const { return is_packed ? x.narrow(0, first_key, key_count) : x; }

  bool is_packed;
  /// Which of the sequence's tiles the block owns.
  Tile tile;
  Tile first_query, query_count, first_key, key_count;
};

/// In a kernel: the grid's extent along the side whose tiles the blocks own.
inline Tile slot_count(const MaybeTensor& slots, const Tile& rows, int64_t tile_rows) {
  return slots ? slots->size(0) : ceil_div(rows, tile_rows);
}

}  // namespace tegula::ops
