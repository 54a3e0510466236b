// Sorting a tile along an axis, and taking its elements by index.
#pragma once

#include "tegula/tile.h"

namespace tegula {

/// NaN counts as the largest value, and -0 as less than 0. Absent elements go to the end, and stay absent.
struct SortOptions {
  bool descending = false;
};

Tile sort(const Operand& tile, int axis, SortOptions options = {});
/// The i64 positions that `sort` takes its elements from. Equal elements keep their order.
Tile argsort(const Operand& tile, int axis, SortOptions options = {});

struct TopK {
  Tile values, indices;
};
/// The first `k` elements of a descending `sort` and `argsort`.
TopK top_k(const Operand& tile, int axis, int64_t k);

/// The tile's elements at these positions along an axis, as NumPy's `take_along_axis` gives them. The two have the same
/// rank, and their other axes broadcast; but a tile of one axis takes indices of any shape, as a table does. An element
/// is absent if its index is absent or outside, or names an absent element.
Tile take_along(const Operand& tile, const Operand& indices, int axis);

}  // namespace tegula
