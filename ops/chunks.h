// Rows that are too long for a tile, and so go in chunks. The rows of one chunk are a *bundle*: a single row, or
// several that lie side by side in memory.
#pragma once

#include "rows.h"

namespace tegula::ops {

/// On the host: how many bundles there are, and the most chunks that one has.
int64_t bundle_count(const Rows& rows);
int64_t chunk_count(const Rows& rows);

/// In a kernel: one bundle's chunks, which are matrices.
class Chunks {
 public:
  static Tile bundle_count(const Tensor& x, const RowTiling& tiling);
  Chunks(Tensor x, Tensor out, const RowTiling& tiling, const Tile& bundle);

  Tile count() const { return ceil_div(x_->size(1) - start_, tile_[1]); }
  /// Where chunk `k` starts along the rows. With `k` in 32 bits, the compiler knows that this cannot overflow, and so
  /// that it keeps its alignment.
  Tile origin(const Tile& k) const { return start_ + k.to(i32).to(i64) * tile_[1]; }
  Window from(const Tile& k) const { return x_->window(tile_, {top_, origin(k)}); }
  Window to(const Tile& k) const { return out_->window(tile_, {top_, origin(k)}); }
  /// The first element of each row.
  Window first() const { return x_->window({tile_[0], 1}, {top_, 0}); }

 private:
  Shape tile_;
  std::optional<Tensor> x_, out_;
  Tile top_, start_;
};

/// A few numbers for each row, such as its maximum and its sum, as columns.
using Summary = std::vector<Tile>;

/// An operation that needs a summary of a whole row before it can write any of it.
struct TwoPasses {
  /// The summary of no elements.
  std::vector<double> empty;
  std::function<Summary(const Chunks&, const Tile& k)> summarise;
  Combiner merge;
  std::function<void(const Chunks&, const Tile& k, const Summary&)> write;
};

/// Each bundle is cut into enough parts to fill the card. A first launch stores every part's summary. If there are
/// several, a second one merges them into the first part's place. The last launch writes the result, a chunk a block.
///
/// Where L2 can keep a row between its two readings, one launch does `both` passes instead.
enum class Pass : uint8_t { summarise, merge, write, both };

/// In a kernel: the whole of it. `summaries` is (fields, the rows of all bundles, parts), or a `Board`.
void run_passes(const Tensor& x, const Tensor& out, const RowTiling& tiling, Pass pass, const Tensor& summaries,
                const TwoPasses& passes);
/// On the host: calls `launch` for each pass, with room for a summary of this many `fields`. It may first change
/// the tiling.
void launch_passes(Rows& rows, int64_t fields, const Stream& stream,
                   const std::function<void(Pass, const Array& summaries)>& launch);

}  // namespace tegula::ops
