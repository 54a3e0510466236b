// Writes a random kernel's body. Elements stay small whole numbers, so that floats are exact in any order, and all
// devices must agree exactly; or else they are real numbers in f64, and the kernel has a gradient. No expression makes
// two choices, since compilers evaluate operands in different orders.
#pragma once

#include <deque>

#include "choices.h"
#include "tegula/tegula.h"

namespace tegula::fuzz {

class Generator {
 public:
  /// `x` and `y` have three axes. With `avoids_threads`, a `threads` region gives way to tiles that mean the same.
  Generator(Choices& choices, Tensor x, Tensor y, Texture texture, const Tile& number, bool avoids_threads)
      : choose_(choices),
        x_(std::move(x)),
        y_(std::move(y)),
        texture_(std::move(texture)),
        scalars_{number},
        avoids_threads_(avoids_threads) {}

  /// Each fills `out[i]` for each i.
  void write_tiles(const Tensor& out);
  /// With `is_regular`, `y` is square and as deep as `x`, and no choice rules out wgmma and TMA.
  void write_products(const Tensor& out, bool is_regular);
  /// In smooth.cpp. With real numbers, and only what has a derivative.
  void write_smooth(const Tensor& out);

 private:
  // In tiles.cpp. Shapes have three axes.
  Tile tile(const Shape& shape, int depth);
  Tile combined(const Shape& shape, int depth);
  Tile moved(const Shape& shape, int depth);
  Tile shifted_slices(const Shape& shape, int depth);
  Tile reduced(const Shape& shape, int depth);
  Tile reduced_by_own_function(const Tile& source, int axis);
  Tile scanned(const Tile& source, int axis);
  Tile sorted(const Shape& shape, int depth);
  Tile controlled(const Shape& shape, int depth);

  Tile small(const Tile& value) const {
    return is_smooth_ ? 3 + 3 * sin(clamp(value.to(f64), -99, 99)) : (value.to(i32) % 7).to(x_.dtype());
  }
  /// A type in which sums of small numbers lose nothing.
  DType exact(DType whole = i32) const { return is_smooth_ ? f64 : whole; }
  int64_t extent_for(const Shape& shape, int axis);

  // In functions.cpp.
  Tile computed(const Tile& value);

  // In smooth.cpp.
  Tile smoothly_combined(const Shape& shape, int depth);
  Tile smoothly_reduced(const Shape& shape, int depth);
  Tile recurrence(const Shape& shape, int depth);
  Window own_tile(const Tensor& tensor, const Shape& shape);
  void write_by_threads(const Tensor& out);

  // In smooth_kinds.cpp.
  Tensor any_matrix(const Tile& batch);
  Range any_band(const Tile& first_row, int64_t rows, int64_t step, const Tile& count);
  void write_summed_products(const Tensor& out);
  void write_attention(const Tensor& out);
  void write_stencil(const Tensor& out);
  void write_passes(const Tensor& out);
  void write_ragged_rows(const Tensor& out);
  void write_long_loop(const Tensor& out);

  // In threads.cpp.
  Tile through_threads(const Tile& value);
  Tile pinned(const Tile& value);

  // In accesses.cpp.
  Tile loaded(const Shape& shape);
  Tile shifted_windows(const Shape& shape);
  Tile gathered(const Shape& shape, int depth);
  Tile sampled(const Shape& shape);
  Tile through_ring(const Shape& shape);
  Tile through_pointer(const Shape& shape);
  void write(const Tensor& out, const Tile& value);
  void write_in_parts(const Tensor& out, const Tile& value, const Tile& start);
  void update(const Tensor& out, const Window& window, const Tile& value);
  Tensor narrowed(const Tensor& tensor);
  Tile origin();
  std::vector<int> any_order();

  // In indices.cpp.
  /// Integers that broadcast to `shape`, of any size.
  Tile index(const Shape& shape, int depth);
  Tile condition(const Shape& shape, int depth);
  Tile any_scalar() { return scalars_[choose_.below(std::ssize(scalars_))]; }

  // In products.cpp.
  Tile fetched(const Tensor& matrix, const Shape& shape, const Tile& i, const Tile& j);
  Tile beside_product(const Tile& left, const Tile& step, int64_t columns, const DotOptions& options);
  void write_product(const Tensor& matrix, const Tile& i, const Tile& result);
  Tile operand(const Tensor& matrix, const Shape& shape, const Tile& i, const Tile& j);
  Tile between_products(const Tile& sums, const Tile& row, const Tile& column);

  Choices& choose_;
  Tensor x_, y_;
  Texture texture_;
  /// An argument, and the indices of the grid and of the loops that are open.
  std::deque<Tile> scalars_;
  bool avoids_threads_, is_regular_ = false, is_smooth_ = false;
  /// In a kernel whose grid runs over its result's tiles: the index along each axis.
  std::vector<Tile> tile_index_;
  /// `loops_` counts the loops and branches that are open.
  int threads_ = 0, blocks_ = 0, loops_ = 0;
  int64_t most_elements_ = 0;
};

}  // namespace tegula::fuzz
