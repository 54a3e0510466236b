// Memory as a kernel sees it: tensors, their tiles, and loads and stores.
#pragma once

#include <memory>
#include <vector>

#include "tegula/tile.h"

namespace tegula {

class Pointer;
class Tiles;
class Window;
template <size_t Rank>
class TilesOfRank;
namespace detail {
struct TensorState;

/// A member of each class whose objects are fixed while tracing, such as `Tensor`. Replacing such an object inside a
/// `range` or `when` that began after it was made is an error: the body is traced once, so the change could not depend
/// on what happens at run time.
class Settled {
 public:
  Settled();
  Settled(const Settled& /*other*/) : Settled() {}
  Settled& operator=(const Settled& other);
  ~Settled();

 private:
  void note_replacement() const noexcept;
  uint32_t trace_ = 0;
  int regions_before_ = 0;
};
}  // namespace detail

/// A view of an argument's memory. Its element type and rank are known while tracing; its extents and strides are
/// run-time values. Indices are scalars, and may lie outside: what is outside is absent.
class Tensor {
 public:
  DType dtype() const;
  int rank() const;
  /// An i64 scalar.
  Tile size(int axis, SourceLine where = SourceLine()) const;
  /// An i64 scalar, in elements. Along an axis of size 1 it can be anything.
  Tile stride(int axis, SourceLine where = SourceLine()) const;
  /// The size as a plain number. The kernel is compiled anew for each value.
  int64_t constant_size(int axis, SourceLine where = SourceLine()) const;

  /// How many elements the first one lies past a 16-byte boundary, as an i64 scalar. For a row that starts anywhere,
  /// `window({n}, {-misalignment()})` is an aligned window, which moves in vectors.
  Tile misalignment(SourceLine where = SourceLine()) const;

  /// Drops the first axis.
  Tensor operator[](const Operand& index) const;
  Tensor narrow(int axis, const Operand& start, const Operand& length) const;
  Tensor permute(const std::vector<int>& axes, SourceLine where = SourceLine()) const;
  Tensor unsqueeze(int axis, SourceLine where = SourceLine()) const;
  /// The same elements in row-major order, with other sizes. One may be the number -1. The axes at either end that are
  /// given their own `size` may have any strides. Those between must be packed, which is checked at each launch.
  Tensor reshape(const std::vector<Operand>& sizes, SourceLine where = SourceLine()) const;

  /// The tile at `index`, when the tensor is cut into tiles of this shape.
  Window tile(const Shape& shape, const std::vector<Operand>& index, SourceLine where = SourceLine()) const;
  /// A tile whose first element is at `origin`.
  Window window(const Shape& shape, const std::vector<Operand>& origin, SourceLine where = SourceLine()) const;
  /// The tensor cut into tiles. With a braced list, `grid` gives indices that structured bindings can take.
  template <size_t Rank>
  TilesOfRank<Rank> tiles(const int64_t (&shape)[Rank], SourceLine where = SourceLine()) const;
  Tiles tiles(const Shape& shape, SourceLine where = SourceLine()) const;

  /// The elements at index tiles, one for each axis, which broadcast against each other: a gather or a scatter.
  Window at(const std::vector<Operand>& indices, SourceLine where = SourceLine()) const;
  Window at(const Operand& i) const;
  Window at(const Operand& i, const Operand& j) const;
  Window at(const Operand& i, const Operand& j, const Operand& k) const;
  Window at(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const;

  /// One element, as in CUDA: `y(j, i) = x(i, j)`. An index outside is a mistake that a GPU does not report.
  Element operator()(const Operand& i) const;
  Element operator()(const Operand& i, const Operand& j) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k) const;

  /// The address of the first element, for the offsets level in tegula/pointer.h.
  Pointer data(SourceLine where = SourceLine()) const;

 private:
  friend class detail::Trace;
  Tensor() = default;
  detail::Settled settled_;
  std::shared_ptr<const detail::TensorState> state_;
};

/// A tile of a tensor's elements: what `load` reads and `store` writes.
class Window {
 public:
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }

 private:
  friend class detail::Trace;
  Window() = default;
  detail::Settled settled_;
  Shape shape_;
  DType dtype_ = boolean;
  uint32_t trace_ = 0;
  int view_ = -1;
};

/// What `x(i, j)` gives. Used as a value it loads, and assigned to it stores. It cannot be kept: write `Tile v = x(i)`.
class Element {
 public:
  Element(const Element&) = delete;
  operator Tile() &&;
  void operator=(const Operand& value) &&;
  // NOLINTNEXTLINE(bugprone-exception-escape): it stores, and is no move
  void operator=(Element&& other) && noexcept(false) { std::move(*this) = Operand(std::move(other)); }
  void operator+=(const Operand& value) &&;

 private:
  friend class Operand;
  friend class Tensor;
  friend class detail::Trace;
  Element(const Tensor& tensor, const std::vector<Operand>& indices);
  SourceLine where_;
  Window window_;
};

/// A tensor cut into tiles. The last along each axis may overhang the edge.
class Tiles {
 public:
  const Shape& shape() const { return shape_; }
  /// How many tiles there are along an axis.
  Tile count(int axis, SourceLine where = SourceLine()) const;

  Window operator()(const Operand& i) const;
  Window operator()(const Operand& i, const Operand& j) const;
  Window operator()(const Operand& i, const Operand& j, const Operand& k) const;
  Window operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const;
  Window operator()(const std::vector<Tile>& index, SourceLine where = SourceLine()) const;

 private:
  friend class Tensor;
  Tiles(Tensor tensor, Shape shape) : tensor_(std::move(tensor)), shape_(std::move(shape)) {}
  Tensor tensor_;
  Shape shape_;
};

template <size_t Rank>
class TilesOfRank : public Tiles {
 public:
  TilesOfRank(const Tiles& tiles) : Tiles(tiles) {}
};

template <size_t Rank>
TilesOfRank<Rank> Tensor::tiles(const int64_t (&shape)[Rank], SourceLine where) const {
  return tiles(Shape(shape, shape + Rank), where);
}

/// All of a tensor as one tile. It reads each extent with `constant_size`.
Window whole(const Tensor& tensor, SourceLine where = SourceLine());

Tile load(const Window& window, SourceLine where = SourceLine());
/// Broadcasts `value` to the window and converts it to the tensor's type. Floats go into integers only by `to`.
void store(const Window& window, const Operand& value);

}  // namespace tegula
