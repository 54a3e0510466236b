#include "rows.h"

#include <algorithm>
#include <cstdlib>

namespace tegula::ops {
namespace {

constexpr int64_t row_granule = 1024;

/// The elements that the registers of a block hold, or those of a cluster of so many blocks.
int64_t most_elements(DType dtype, int blocks) {
  if (!is_float(dtype) || dtype == f64) return 8192;
  return blocks > 1 ? int64_t{32768} * blocks : 16384;
}

bool lie_side_by_side(const Array& x) {
  return x.rank() > 1 && x.size(-1) > 1 && x.strides().end()[-2] == 1 && std::abs(x.strides().back()) > 1;
}

/// One row, for the lengths that round up to the same multiple of `granule`. `slack` more elements must fit too.
RowTiling snug_tiling(const Array& x, int64_t granule, int64_t slack = 0) {
  Shape tile(x.rank(), 1);
  tile.back() = ceil_div(x.size(-1) + slack, granule) * granule;
  return {tile, false, tile.back() - granule + 1 - slack};
}

RowTiling for_any_length_up_to_a_power_of_two(const Array& x) {
  Shape tile(x.rank(), 1);
  tile.back() = covering(x.size(-1), row_granule);
  return {tile};
}

/// `rows` of them at a time.
RowTiling in_chunks(const Array& x, int64_t rows, bool realigns) {
  return {.tile = {rows, (x.dtype() == f64 ? 1024 : 2048) / rows}, .realigns = realigns, .threads = 64};
}

void tile_along_rows(Rows& rows, int blocks) {
  const Array& x = rows.x();
  RowTiling& tiling = rows.tiling;
  int64_t length = x.size(-1), vector = vector_elements(x.dtype());
  bool is_odd = length % vector != 0 && x.strides().back() == 1, realigns = is_odd && length > 2 * row_granule;
  int64_t slack = realigns ? vector - 1 : 0;
  rows.are_whole = length + slack <= most_elements(x.dtype(), blocks);
  if (!rows.are_whole) {
    tiling = in_chunks(x, 1, realigns);
  } else if (realigns) {
    int64_t granule = is_worth_own_kernel(x) ? covering(length / 16, row_granule) : row_granule;
    RowTiling snug = snug_tiling(x, granule, slack);
    tiling = {{snug.tile.back()}, true, snug.least_length};
  } else if (is_worth_own_kernel(x)) {
    tiling = is_odd ? for_odd_rows(x) : for_aligned_rows(x);
  } else {
    tiling = length > row_granule ? snug_tiling(x, row_granule) : for_any_length_up_to_a_power_of_two(x);
    tiling.tile = grown(tiling.tile, x.shape(), 2048);
  }
}

/// How many neighbouring rows a tile of whole rows should take: enough to fill a cache line, or fewer if they are long.
/// Misaligned rows go more at a time, since a tile wastes part of a sector at both of its sides.
int64_t rows_abreast(const Array& x, bool is_for_one_warp) {
  int64_t length = x.size(-1), line = 128 / size_of(x.dtype());
  bool is_aligned = x.size(-2) % vector_elements(x.dtype()) == 0;
  if (is_for_one_warp || (is_aligned && length <= 128)) return line;
  if (is_aligned) return std::min<int64_t>(line, length * size_of(x.dtype()) <= 8192 ? 32 : 16);
  if (length <= (size_of(x.dtype()) > 2 ? 2048 : 768)) return 64;
  if (length <= 4096) return 32;
  // So long a line of rows fits no tile, and so they go in chunks. That is faster only if there are enough of them to
  // fill a chunk's width.
  return x.size(-2) >= 128 ? line : 16;
}

void tile_across_rows(Rows& rows, int blocks, bool scans) {
  const Array& x = rows.x();
  int64_t length = x.size(-1);
  // A scan is fastest if it stays within one warp.
  bool is_for_one_warp = scans && is_worth_own_kernel(x);
  // The longest tiles are only 16 rows wide. That beats reading the rows twice only if it is two sectors.
  int64_t most =
      is_for_one_warp ? 2048 : std::min<int64_t>(most_elements(x.dtype(), blocks), 65536 * size_of(x.dtype()));
  RowTiling& tiling = rows.tiling;
  tiling = length > 8 && is_worth_own_kernel(x) ? snug_tiling(x, std::max<int64_t>(covering(length, most) / 8, 8))
           : length > row_granule               ? snug_tiling(x, row_granule)
                                                : for_any_length_up_to_a_power_of_two(x);
  int64_t across = covering(x.size(-2), rows_abreast(x, is_for_one_warp));
  // Where there is no cluster, fewer rows still beat reading them twice.
  while (!is_for_one_warp && length <= 4096 && across > 16 && across * tiling.tile.back() > most) across /= 2;
  rows.are_whole = across * tiling.tile.back() <= most;
  if (!rows.are_whole) {
    tiling = in_chunks(x, covering(x.size(-2), 256 / size_of(x.dtype())), false);
    return;
  }
  int64_t for_one_warp = size_of(x.dtype()) == 2 ? 2048 : 1024;
  tiling.tile.end()[-2] = across;
  tiling.tile = grown(tiling.tile, x.shape(), is_for_one_warp ? for_one_warp : 4096);
  tiling.threads = is_for_one_warp ? 32 : 0;
}

RowWindows realigned_row(Tensor x, Tensor out, const Shape& tile) {
  std::vector<Tile> counts;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) counts.push_back(x.size(axis));
  for (const Tile& index : grid(counts)) {
    x = x[index];
    out = out[index];
  }
  // If the two differ, it is the stores that must be aligned: a misaligned load can still read vectors.
  Tile origin = -out.misalignment();
  return {x.window(tile, {origin}), out.window(tile, {origin}), x.window({1}, {0}), origin};
}

}  // namespace

RowTiling for_odd_rows(const Array& x) {
  struct Block {
    int64_t longest_row, elements;
    int threads;
  };
  // These were the fastest for most operations on an H200.
  static constexpr std::array<Block, 3> for_halves{{{80, 2048, 32}, {4096, 2048, 64}, {INT64_MAX, 4096, 128}}};
  static constexpr std::array<Block, 3> for_words{{{256, 1024, 0}, {4096, 2048, 64}, {INT64_MAX, 4096, 128}}};
  int64_t length = x.size(-1);
  bool has_halves = size_of(x.dtype()) == 2, is_one_run = length <= (has_halves ? 96 : 64);
  const Block& block = *std::ranges::lower_bound(has_halves ? for_halves : for_words, length, {}, &Block::longest_row);
  RowTiling tiling = snug_tiling(x, is_one_run ? 1 : std::max<int64_t>(covering(length, INT32_MAX) / 16, 32));
  if (is_one_run && x.rank() > 1) tiling.tile.end()[-2] = vector_elements(x.dtype());
  tiling.tile = grown(tiling.tile, x.shape(), block.elements);
  tiling.threads = block.threads;
  return tiling;
}

RowTiling for_aligned_rows(const Array& x) {
  int64_t granule = std::clamp(covering(x.size(-1), INT32_MAX) / 8, vector_elements(x.dtype()), row_granule);
  RowTiling tiling = snug_tiling(x, granule);
  tiling.tile = grown(tiling.tile, x.shape(), size_of(x.dtype()) == 2 ? 6144 : 4096);
  return tiling;
}

Rows::Rows(const char* operation, const Array& x, const Array& out, bool reduces) {
  if (x.rank() < 1) refuse(operation, "x needs at least one axis, but is " + to_string(x));
  check_output(operation, out, x.dtype(), x.shape());
  views = with_fewest_axes({&x, &out}, 1);
  are_interleaved = lie_side_by_side(views[0]) || lie_side_by_side(views[1]);
  // A cluster cannot change a tile's layout between its load and its store.
  bool lie_alike = lie_side_by_side(views[0]) == lie_side_by_side(views[1]);
  int blocks = reduces && lie_alike ? x.device().cluster_blocks() : 1;
  are_interleaved ? tile_across_rows(*this, blocks, !reduces) : tile_along_rows(*this, blocks);
}

RowWindows tile_of_rows(const Tensor& x, const Tensor& out, const RowTiling& tiling) {
  const Shape& tile = tiling.tile;
  require_same_shape(x, out);
  if (tiling.least_length == tile.back()) require(x.size(-1) == tile.back());
  if (tiling.least_length > 0) require(x.size(-1) >= tiling.least_length);
  require(x.size(-1) <= tile.back() - tiling.slack(x.dtype()));
  if (tiling.realigns) return realigned_row(x, out, tile);
  std::vector<Tile> counts;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) counts.push_back(ceil_div(x.size(axis), tile[axis]));
  std::vector<Tile> at = grid(counts, {.threads = tiling.threads});
  at.push_back(zeros({}, i64));
  Shape column = tile;
  column.back() = 1;
  return {x.tiles(tile)(at), out.tiles(tile)(at), x.tiles(column)(at), at.back()};
}

}  // namespace tegula::ops
