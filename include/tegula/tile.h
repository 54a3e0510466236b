// Tiles: the values that a kernel computes with. Everything here works only while a kernel is being traced.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "tegula/error.h"
#include "tegula/types.h"

namespace tegula {

class Element;
class Operand;
namespace detail {
class Trace;
}

/// A block of elements with a static shape; rank 0 is a scalar. A copy is a snapshot, and assignment inside `range`
/// or `when` carries the value round the loop or out of the branch. A negative axis counts from the end.
///
/// Elements that were loaded from past a tensor's edge are *absent*. So is whatever is computed from them; reductions
/// and stores skip them.
class Tile {
 public:
  /// Holds nothing until it is assigned.
  Tile();
  Tile(const Tile& other);
  ~Tile();
  Tile& operator=(const Tile& other) &;
  /// Assigning to a temporary, such as `t.slice(...) = v`, would change nothing. Use `join` or `where`.
  Tile& operator=(const Tile& other) && = delete;

  template <class T, class = std::enable_if_t<std::is_same_v<T, bool>>>
  explicit operator T() const {
    static_assert(sizeof(T) == 0, "a Tile has no value while the kernel is traced: use when(), where() or range()");
    return false;
  }

  Shape shape(SourceLine where = SourceLine()) const;
  int rank(SourceLine where = SourceLine()) const;
  int64_t size(int axis, SourceLine where = SourceLine()) const;
  DType dtype(SourceLine where = SourceLine()) const;

  /// Converts each element. Floats round to the nearest, and saturate into integers; integers wrap.
  Tile to(DType dtype, SourceLine where = SourceLine()) const;
  /// The same bits as another type of the same size.
  Tile bitcast(DType dtype, SourceLine where = SourceLine()) const;
  /// Makes every element present, with this scalar in place of the absent ones.
  Tile fill(const Operand& scalar) const;

  /// One extent may be -1.
  Tile reshape(Shape shape, SourceLine where = SourceLine()) const;
  Tile permute(const std::vector<int>& axes, SourceLine where = SourceLine()) const;
  Tile broadcast_to(const Shape& shape, SourceLine where = SourceLine()) const;
  Tile squeeze(int axis, SourceLine where = SourceLine()) const;
  Tile unsqueeze(int axis, SourceLine where = SourceLine()) const;
  /// The elements from `begin` up to `end` along an axis.
  Tile slice(int axis, int64_t begin, int64_t end, SourceLine where = SourceLine()) const;
  /// The part at a constant position along the first axis, which is dropped.
  Tile operator[](int64_t index) const;

 private:
  friend class detail::Trace;
  uint32_t trace_ = 0;
  int variable_ = -1;
};

/// A tile or a C++ number, with the line it stands on. Functions take it by implicit conversion; never name it.
class Operand {
 public:
  Operand(const Tile& tile, SourceLine where = SourceLine());
  Operand(Element&& element);
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T number, SourceLine where = SourceLine()) : where_(where), dtype_(dtype_of<T>()) {
    if constexpr (std::is_floating_point_v<T>) {
      bits_ = std::bit_cast<int64_t>(static_cast<double>(number));
    } else {
      bits_ = static_cast<int64_t>(+number);
    }
  }

 private:
  friend class detail::Trace;
  SourceLine where_;
  DType dtype_ = boolean;
  int value_ = -1;
  int64_t bits_ = 0;
};

Tile full(const Shape& shape, const Operand& scalar, DType dtype);
Tile zeros(const Shape& shape, DType dtype, SourceLine where = SourceLine());
/// 0, 1, ..., `count` - 1, as i64.
Tile arange(int64_t count, SourceLine where = SourceLine());

/// Swaps the last two axes.
Tile transpose(const Operand& tile);
/// The tiles end to end along an axis.
Tile join(const std::vector<Operand>& tiles, int axis);
/// `parts` equal slices along an axis.
std::vector<Tile> split(const Operand& tile, int parts, int axis);

namespace detail {
template <size_t... I>
std::array<Tile, sizeof...(I)> to_array(const std::vector<Tile>& tiles, std::index_sequence<I...> /*indices*/) {
  return {tiles[I]...};
}
}  // namespace detail

/// The same, for `auto [low, high] = split<2>(tile, axis)`.
template <int Parts>
std::array<Tile, Parts> split(const Operand& tile, int axis) {
  return detail::to_array(split(tile, Parts, axis), std::make_index_sequence<Parts>());
}

// Reductions skip absent elements and propagate NaN. With an axis they keep it, at extent 1; without one they give a
// scalar. Over no elements they give 0, the lowest or the highest value.

/// Accumulates and returns at least f32 for floats, and 64 bits for integers.
Tile sum(const Operand& tile, int axis);
Tile sum(const Operand& tile);
Tile amax(const Operand& tile, int axis);
Tile amax(const Operand& tile);
Tile amin(const Operand& tile, int axis);
Tile amin(const Operand& tile);
/// In the type that `sum` gives. Over no elements it is 1.
Tile prod(const Operand& tile, int axis);
Tile prod(const Operand& tile);
/// Whether any element is not zero, or all are not.
Tile any(const Operand& tile, int axis);
Tile any(const Operand& tile);
Tile all(const Operand& tile, int axis);
Tile all(const Operand& tile);
/// The i64 index of the first largest or smallest element, or of the first NaN. Over no elements it is the extent.
Tile argmax(const Operand& tile, int axis);
Tile argmin(const Operand& tile, int axis);

/// Reduces with your own function, which must be associative and commutative, and is traced several times. Absent
/// elements count as `identity`, so the whole result is present. The axis stays, at extent 1.
Tile reduce(const Operand& tile, int axis, const Operand& identity,
            const std::function<Tile(const Tile&, const Tile&)>& combine);
/// The same for several tiles of one shape together, such as a count, a mean and a variance.
using Combiner = std::function<std::vector<Tile>(const std::vector<Tile>&, const std::vector<Tile>&)>;
std::vector<Tile> reduce(const std::vector<Tile>& tiles, int axis, const std::vector<Operand>& identities,
                         const Combiner& combine, SourceLine where = SourceLine());

// Scans give each element the reduction of itself and those before it. They skip absent elements, which stay absent.

struct ScanOptions {
  /// Runs from the end of the axis, so that "before" means at a higher index.
  bool reverse = false;
};

/// These two are in the type that `sum` gives.
Tile cumsum(const Operand& tile, int axis, ScanOptions options = {});
Tile cumprod(const Operand& tile, int axis, ScanOptions options = {});
Tile cummax(const Operand& tile, int axis, ScanOptions options = {});
Tile cummin(const Operand& tile, int axis, ScanOptions options = {});

/// Scans with your own function, which must be associative. It takes the earlier element first. It is traced once, on
/// scalars, and may do only elementwise arithmetic on those and on other scalars.
Tile scan(const Operand& tile, int axis, const Operand& identity,
          const std::function<Tile(const Tile&, const Tile&)>& combine, ScanOptions options = {});
/// The same for several tiles of one shape together. An element that is absent from one is absent from all.
std::vector<Tile> scan(const std::vector<Tile>& tiles, int axis, const std::vector<Operand>& identities,
                       const Combiner& combine, ScanOptions options = {}, SourceLine where = SourceLine());

}  // namespace tegula
