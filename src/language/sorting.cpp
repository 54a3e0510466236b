// Written in the language itself, but for two operations that it does not offer: `pick` and `keep`.
#include "tegula/sorting.h"

#include <bit>
#include <cmath>

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "tegula/elementwise.h"
#include "tegula/gradient_rules.h"

namespace tegula {
namespace {

using detail::Trace;

/// For up to this many results, finding each in turn is cheaper than sorting.
constexpr int64_t most_selected = 16;

Tile is_present(const Tile& tile) { return (tile == tile || true).fill(false); }

Tile only_where(Trace& trace, const Tile& tile, const Tile& mask) {
  return trace.wrap(trace.emit(ir::Keep{trace.read(tile), trace.read(mask.broadcast_to(tile.shape()))},
                               {tile.dtype(), tile.shape()}));
}

/// 0, 1, 2, ... along one axis of a tile of this rank.
Tile positions_along(int axis, int rank, int64_t extent) {
  Shape line(rank, 1);
  line[axis] = extent;
  return arange(extent).to(i32).reshape(line);
}

/// Signed integers that sort in ascending order as the elements are to sort.
class Keys {
 public:
  Keys(DType dtype, bool descending)
      : dtype_(dtype),
        type_(size_of(dtype) == 8 ? i64 : i32),
        real_(size_of(dtype) == 8 ? f64 : f32),
        descending_(descending) {}

  int64_t last() const { return highest(type_); }

  Tile of(const Tile& elements) const {
    if (!is_float(dtype_)) return turned(elements.to(type_));
    Tile reals = elements.to(real_);
    return turned(where(isnan(reals), last(), by_magnitude(reals.bitcast(type_))));
  }

  Tile elements(const Tile& keys) const {
    return (is_float(dtype_) ? by_magnitude(turned(keys)).bitcast(real_) : turned(keys)).to(dtype_);
  }

 private:
  /// A negative float's bits grow as it falls. This is its own inverse.
  Tile by_magnitude(const Tile& bits) const { return bits ^ (bits >> (8 * size_of(type_) - 1) & last()); }

  /// So is this. Unsigned numbers of the keys' own size have their top bit flipped, and a descending order flips all.
  Tile turned(const Tile& bits) const {
    int64_t flips = is_unsigned(dtype_) && size_of(dtype_) >= 4 ? lowest(type_) : 0;
    return bits ^ (descending_ ? ~flips : flips);
  }

  DType dtype_, type_, real_;
  bool descending_;
};

class Sorter {
 public:
  Sorter(Trace& trace, const Operand& operand, int axis, bool descending)
      : trace_(trace),
        tile_(trace.wrap(tile_value(trace, trace.term(operand)))),
        axis_(checked_axis(trace, axis, tile_.rank())),
        extent_(tile_.size(axis_)),
        order_(tile_.dtype(), descending),
        keys_(order_.of(tile_).fill(order_.last())),
        indices_(positions(extent_) + where(is_present(tile_), 0, extent_).to(i32)) {}

  int64_t extent() const { return extent_; }

  /// A bitonic network, in the form whose comparisons all put the lesser element first.
  void sort(bool with_indices) {
    auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(extent_));
    keys_ = padded_to(padded, keys_, order_.last());
    indices_ = padded_to(padded, indices_, INT32_MAX);
    for (int64_t length = 2; length <= padded; length *= 2) {
      compare(length - 1, length / 2, with_indices);
      for (int64_t distance = length / 4; distance > 0; distance /= 2) compare(distance, distance, with_indices);
    }
  }

  /// Finds the first `count` elements one by one.
  void select(int64_t count) {
    Shape shape = tile_.shape();
    shape[axis_] = count;
    Tile keys = zeros(shape, keys_.dtype()), indices = zeros(shape, i32);
    for (int64_t round = 0; round < count; ++round) {
      Tile key = amin(keys_, axis_), index = amin(where(keys_ == key, indices_, INT32_MAX), axis_);
      keys = where(positions(count) == round, key, keys);
      indices = where(positions(count) == round, index, indices);
      Tile is_taken = indices_ == index;
      keys_ = where(is_taken, order_.last(), keys_);
      indices_ = where(is_taken, INT32_MAX, indices_);
    }
    keys_ = keys;
    indices_ = indices;
  }

  Tile values(int64_t count, bool has_indices) const {
    Tile present = has_indices ? first(count, indices_) < extent_
                               : positions(count) < sum(is_present(tile_).to(f32), axis_).to(i32);
    return only_where(trace_, order_.elements(first(count, keys_)), present);
  }

  Tile indices(int64_t count) const {
    return only_where(trace_, first(count, indices_).to(i64), first(count, indices_) < extent_);
  }

 private:
  Tile positions(int64_t extent) const { return positions_along(axis_, tile_.rank(), extent); }
  Tile first(int64_t count, const Tile& tile) const { return tile.slice(axis_, 0, count); }

  Tile padded_to(int64_t padded, const Tile& tile, int64_t filler) const {
    Shape rest = tile_.shape();
    rest[axis_] = padded - extent_;
    return padded == extent_ ? tile : join({tile, full(rest, filler, tile.dtype())}, axis_);
  }

  Tile partners(const Tile& tile, int64_t flips) const {
    return trace_.wrap(trace_.emit(ir::Pick{trace_.read(tile), {}, axis_, flips}, {tile.dtype(), tile.shape()}));
  }

  /// Orders each pair of elements whose positions differ in the bits `flips`, of which `top` is the highest.
  void compare(int64_t flips, int64_t top, bool with_indices) {
    Tile is_first = (positions(keys_.size(axis_)) & top) == 0, keys = partners(keys_, flips);
    if (!with_indices) {
      keys_ = where(is_first, minimum(keys_, keys), maximum(keys_, keys));
      return;
    }
    Tile indices = partners(indices_, flips);
    Tile swaps = (keys < keys_ || (keys == keys_ && indices < indices_)) == is_first;
    keys_ = where(swaps, keys, keys_);
    indices_ = where(swaps, indices, indices_);
  }

  Trace& trace_;
  Tile tile_;
  int axis_;
  int64_t extent_;
  Keys order_;
  /// An absent element has the last key, and an index from `extent_` on.
  Tile keys_, indices_;
};

/// Sorted values come from the keys' bits, through which no gradient passes. So they get that of a gather.
Tile with_gradient_by(const Tile& sorted, const Operand& tile, int axis, const std::function<Tile()>& indices) {
  return is_float(sorted.dtype()) ? with_gradient_of(sorted, take_along(tile, indices(), axis)) : sorted;
}

/// A thread's own elements are registers, which no index can address.
Tile chosen_in_thread(const Tile& tile, const Tile& indices, int axis) {
  Tile chosen = tile.slice(axis, 0, 1).broadcast_to(indices.shape());
  for (int64_t position = 1; position < tile.size(axis); ++position)
    chosen = where(indices == position, tile.slice(axis, position, position + 1), chosen);
  return chosen;
}

}  // namespace

Tile sort(const Operand& tile, int axis, SortOptions options) {
  Trace::OnOneLine trace(tile);
  Sorter sorter(*trace, tile, axis, options.descending);
  sorter.sort(false);
  return with_gradient_by(sorter.values(sorter.extent(), false), tile, axis,
                          [&] { return argsort(tile, axis, options); });
}

Tile argsort(const Operand& tile, int axis, SortOptions options) {
  Trace::OnOneLine trace(tile);
  Sorter sorter(*trace, tile, axis, options.descending);
  sorter.sort(true);
  return sorter.indices(sorter.extent());
}

TopK top_k(const Operand& tile, int axis, int64_t k) {
  Trace::OnOneLine trace(tile);
  Sorter sorter(*trace, tile, axis, true);
  if (k < 1 || k > sorter.extent()) fail_at(trace->where(), "top_k takes a k from 1 to ", sorter.extent(), ", not ", k);
  if (k <= most_selected) {
    sorter.select(k);
  } else {
    sorter.sort(true);
  }
  Tile indices = sorter.indices(k);
  return {with_gradient_by(sorter.values(k, true), tile, axis, [&] { return indices; }), indices};
}

Tile take_along(const Operand& tile, const Operand& indices, int axis) {
  Trace::OnOneLine trace(tile);
  Tile source = trace->wrap(tile_value(*trace, trace->term(tile))),
       at = trace->wrap(tile_value(*trace, trace->term(indices)));
  if (!is_integer(at.dtype())) fail_at(trace->where(), "indices must be integers, not ", at.dtype());
  axis = checked_axis(*trace, axis, source.rank());
  if (source.rank() == 1 && at.rank() == 0) return take_along(source, at.unsqueeze(0), 0).squeeze(0);
  for (bool is_table = source.rank() == 1; is_table && source.rank() < at.rank(); ++axis) source = source.unsqueeze(0);
  Shape others = source.shape();
  others[axis] = 1;
  std::optional<Shape> shape = broadcast_shapes(others, at.shape());
  if (source.rank() != at.rank() || !shape) {
    fail_at(trace->where(),
            "take_along needs indices of the tile's rank, whose other axes broadcast with the tile's, not ", at.shape(),
            " for ", source.shape());
  }
  at = at.to(i64).fill(-1).broadcast_to(*shape);
  Tile inside = clamp(at, 0, source.size(axis) - 1);
  auto take = [&](const Tile& from) {
    if (trace->in_threads()) return chosen_in_thread(from, inside, axis);
    return trace->wrap(trace->emit(ir::Pick{trace->read(from), trace->read(inside), axis}, {from.dtype(), *shape}));
  };
  Tile taken = take(source.fill(false));
  return only_where(*trace, taken, at == inside && take(is_present(source)));
}

}  // namespace tegula
