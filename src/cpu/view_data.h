// The reference interpreter's views. It holds a view as the offsets of its elements, with their flags.
#pragma once

#include "cpu/tile_data.h"

namespace tegula::cpu {

/// For a `window`, a `gather`, an `element` or `pointers`. `values` are the interpreter's, by their numbers.
TileData view_data(const ir::Op& op, const Shape& shape, const std::vector<TileData>& values);

}  // namespace tegula::cpu
