// Multiresolution hash-grid encoding. x is (N,3) in [0,1], table (L,T,2), scales (L) and features (N,L,2). A level
// whose whole lattice fits in the table is indexed densely, and the others by a spatial hash.
#include "tegula/tegula.h"

using namespace tegula;

constexpr std::array<uint32_t, 3> primes{1U, 2654435761U, 805459861U};
constexpr int points = 128;

/// The table's row and the trilinear weight of each point's eight corners.
std::array<Tile, 2> corners_of(const Tile& x, const Tile& scale, int64_t rows) {
  Tile side = ceil(scale).to(u32) + 2, is_dense = pow(side.to(f32), 3) <= rows;
  Tile hashed = zeros({}, u32), dense = zeros({}, u32), weight = full({}, 1, f32);
  for (int axis = 2; axis >= 0; --axis) {
    Tile p = x.slice(1, axis, axis + 1) * scale + 0.5, up = (arange(8) >> axis & 1).to(u32),
         cell = floor(p).to(u32) + up;
    hashed = hashed ^ cell * primes[axis];
    dense = dense * side + cell;
    weight = weight * where(up == 1, p - floor(p), 1 - (p - floor(p)));
  }
  return {where(is_dense, dense, hashed) % rows, weight};
}

void hash_grid(Tensor x, Tensor table, Tensor scales, Tensor features) {
  require(x.size(1) == 3 && table.size(2) == 2 && features.size(0) == x.size(0) && features.size(2) == 2);
  auto [level, i] = grid({table.size(0), ceil_div(x.size(0), points)});
  auto [row, weight] = corners_of(load(x.tile({points, 3}, {i, 0})), load(scales.at(level)), table.constant_size(1));
  Tile corners = load(table[level].at(row.unsqueeze(2), arange(2)));
  store(features.tile({points, 1, 2}, {i, level, 0}), sum(corners * weight.unsqueeze(2), 1));
}
TEGULA_EXPORT(hash_grid);
