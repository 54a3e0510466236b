// Layouts and their algebra, with the meaning and the notation that CuTe gives them.
//
// A layout `shape:stride` maps a coordinate to one number, the sum of each digit times its stride:
//
//   (2,3):(3,1)          (1,2) -> 1*3 + 2*1 = 5                  a row-major 2x3 matrix
//   (4,(2,2)):(2,(1,8))  (1,(0,1)) -> 1*2 + 0*1 + 1*8 = 10       modes nest
//
// One integer can stand for a whole mode, or for the whole coordinate. It counts with the leftmost digit fastest,
// so in the second layout (1,2) and 9 also give 10.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tegula/error.h"

namespace tegula {

/// An integer, or a list of tuples: a shape, a stride or a coordinate. `Tuple{4, {2, 2}}` is (4,(2,2)).
class Tuple {
 public:
  Tuple(int64_t value) : value_(value) {}
  Tuple(std::initializer_list<Tuple> items) : items_(items), kind_(Kind::list) {}
  explicit Tuple(std::vector<Tuple> items) : items_(std::move(items)), kind_(Kind::list) {}
  /// `_`: in a coordinate given to `Layout::slice`, a mode to keep.
  static Tuple wildcard();

  bool is_list() const { return kind_ == Kind::list; }
  bool is_wildcard() const { return kind_ == Kind::wildcard; }
  /// The integer. It is 0 for a list or a wildcard.
  int64_t value() const { return value_; }
  const std::vector<Tuple>& items() const { return items_; }
  /// All integers, left to right.
  std::vector<int64_t> flattened() const;
  bool operator==(const Tuple& other) const;

 private:
  enum class Kind : uint8_t { integer, list, wildcard };
  std::vector<Tuple> items_;
  int64_t value_ = 0;
  Kind kind_ = Kind::integer;
};

/// `Sw<bits,base,shift>`: XORs `bits` bits of an offset, from bit `base` up, with those `shift` places higher.
/// A negative shift swaps the two fields' roles. It is its own inverse.
class Swizzle {
 public:
  Swizzle() = default;
  Swizzle(int bits, int base, int shift);
  int bits() const { return bits_; }
  int base() const { return base_; }
  int shift() const { return shift_; }
  int64_t operator()(int64_t offset) const;
  bool operator==(const Swizzle&) const = default;

 private:
  int bits_ = 0, base_ = 0, shift_ = 0;
};

class Layout {
 public:
  /// Reads a layout such as "(4,8):(8,1)", or an expression such as "coalesce((2,4):(1,2))".
  explicit Layout(std::string_view text);
  Layout(Tuple shape, Tuple stride);
  /// `swizzle o offset o layout`, which maps c to swizzle(offset + layout(c)).
  Layout(Swizzle swizzle, int64_t offset, const Layout& layout);
  /// Dense, with the leftmost mode fastest.
  static Layout compact(const Tuple& shape);
  /// The layout that has these modes.
  static Layout of_modes(const std::vector<Layout>& modes);

  const Tuple& shape() const { return shape_; }
  const Tuple& stride() const { return stride_; }
  Swizzle swizzle() const { return swizzle_; }
  int64_t offset() const { return offset_; }
  int rank() const;
  Layout mode(int index) const;
  /// The number of coordinates.
  int64_t size() const;
  /// One more than the largest value before any swizzle.
  int64_t cosize() const;

  /// The value at a coordinate, in which a wildcard counts as 0. Past `size()`, the last mode runs on.
  int64_t operator()(const Tuple& coordinate) const;
  /// The coordinate, nested like the shape, for which `index` stands.
  Tuple coordinate(int64_t index) const;
  /// The modes under the wildcards. The other digits contribute the offset `(*this)(coordinate)`, which only a swizzled
  /// layout keeps.
  Layout slice(const Tuple& coordinate) const;
  bool operator==(const Layout&) const = default;

 private:
  Tuple shape_, stride_;
  Swizzle swizzle_;
  int64_t offset_ = 0;
};

/// The right-hand side of a composition, division or product: one layout for the whole, or `<A,B,...>` mode by mode.
class Tiler {
 public:
  Tiler(const Layout& whole) : whole_(whole) {}
  explicit Tiler(std::vector<Tiler> modes) : modes_(std::move(modes)) {}
  /// A shape tiles mode by mode, each extent n as n:1. A wildcard leaves its mode alone.
  explicit Tiler(const Tuple& shape);
  const std::optional<Layout>& whole() const { return whole_; }
  const std::vector<Tiler>& modes() const { return modes_; }

 private:
  std::optional<Layout> whole_;
  std::vector<Tiler> modes_;
};

std::string to_string(const Tuple& tuple);
std::string to_string(Swizzle swizzle);
std::string to_string(const Layout& layout);

// Each function below either obeys its law at every coordinate, or throws an Error with the reason.

/// R(i) = A(i), with as few modes as possible.
Layout coalesce(const Layout& a);
/// R(c) = A(B(c)), and R takes B's coordinates.
Layout composition(const Layout& a, const Tiler& b);
/// R is increasing, and A(i) + R(j) is different for each j and each value of A. Where each stride of A is a multiple
/// of what the smaller ones span, those sums fill 0 to `extent` - 1.
Layout complement(const Layout& a, int64_t extent = 1);
/// A(R(i)) = i for every i below R's size.
Layout right_inverse(const Layout& a);
/// R(A(i)) = i for every i below A's size.
Layout left_inverse(const Layout& a);

/// (tile, rest) = composition(A, (B, complement(B, size(A)))). By mode: ((tile0,rest0), (tile1,rest1), ...).
Layout logical_divide(const Layout& a, const Tiler& b);
/// The same modes as ((tile0,tile1), (rest0,rest1,...)).
Layout zipped_divide(const Layout& a, const Tiler& b);
/// The same modes as ((tile0,tile1), rest0, rest1, ...).
Layout tiled_divide(const Layout& a, const Tiler& b);

/// (A, copies) = (A, composition(complement(A, size(A) * cosize(B)), B)): A repeated in the pattern B.
Layout logical_product(const Layout& a, const Tiler& b);
/// Grouped like `zipped_divide`.
Layout zipped_product(const Layout& a, const Tiler& b);
/// Grouped like `tiled_divide`.
Layout tiled_product(const Layout& a, const Tiler& b);

}  // namespace tegula
