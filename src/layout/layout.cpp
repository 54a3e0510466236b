// Tuples, swizzles and layouts as values: checking, evaluating, slicing and printing them.
#include "tegula/layout.h"

#include <algorithm>
#include <cstdlib>

#include "layout/checked.h"
#include "layout/parser.h"
#include "support/text.h"

namespace tegula {
namespace {

int64_t size_of_shape(const Tuple& shape) {
  int64_t size = 1;
  for (int64_t extent : shape.flattened()) size = checked_product(size, extent);
  return size;
}

bool congruent(const Tuple& a, const Tuple& b) {
  if (a.is_wildcard() || b.is_wildcard() || a.is_list() != b.is_list()) return false;
  return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), congruent);
}

Tuple compact_stride(const Tuple& shape, int64_t& next) {
  if (!shape.is_list()) {
    int64_t stride = next;
    next = checked_product(next, shape.value());
    return stride;
  }
  std::vector<Tuple> strides;
  for (const Tuple& mode : shape.items()) strides.push_back(compact_stride(mode, next));
  return Tuple(strides);
}

void check_fits(const Tuple& coordinate, const Tuple& shape) {
  if (!shape.is_list() || shape.items().size() != coordinate.items().size()) {
    fail("the coordinate ", coordinate, " is not nested like the shape ", shape);
  }
}

int64_t evaluate(const Tuple& coordinate, const Tuple& shape, const Tuple& stride) {
  if (coordinate.is_list()) check_fits(coordinate, shape);
  int64_t rest = coordinate.value();
  if (rest < 0) fail("the coordinate ", rest, " is negative");
  if (!shape.is_list()) return checked_product(rest, stride.value());
  int64_t sum = 0;
  for (size_t i = 0; i < shape.items().size(); ++i) {
    int64_t size = size_of_shape(shape.items()[i]);
    Tuple digit = coordinate.is_list() ? coordinate.items()[i] : i + 1 == shape.items().size() ? rest : rest % size;
    sum = checked_sum(sum, evaluate(digit, shape.items()[i], stride.items()[i]));
    rest /= size;
  }
  return sum;
}

Tuple take_digits(int64_t& index, const Tuple& shape) {
  if (!shape.is_list()) {
    int64_t digit = index % shape.value();
    index /= shape.value();
    return digit;
  }
  std::vector<Tuple> digits;
  for (const Tuple& mode : shape.items()) digits.push_back(take_digits(index, mode));
  return Tuple(digits);
}

void collect_kept(const Tuple& coordinate, const Tuple& source, std::vector<Tuple>& kept) {
  if (coordinate.is_wildcard()) kept.push_back(source);
  if (!coordinate.is_list()) return;
  check_fits(coordinate, source);
  for (size_t i = 0; i < source.items().size(); ++i) collect_kept(coordinate.items()[i], source.items()[i], kept);
}

}  // namespace

Tuple Tuple::wildcard() {
  Tuple tuple(0);
  tuple.kind_ = Kind::wildcard;
  return tuple;
}

std::vector<int64_t> Tuple::flattened() const {
  if (!is_list()) return {value_};
  std::vector<int64_t> values;
  for (const Tuple& item : items_) {
    for (int64_t value : item.flattened()) values.push_back(value);
  }
  return values;
}

bool Tuple::operator==(const Tuple& other) const {
  return kind_ == other.kind_ && value_ == other.value_ && items_ == other.items_;
}

Swizzle::Swizzle(int bits, int base, int shift) : bits_(bits), base_(base), shift_(shift) {
  int64_t distance = std::abs(int64_t{shift});
  if (bits < 0 || base < 0) fail(*this, " has a negative bit count or base");
  if (distance < bits) fail(*this, " has a shift smaller than its bit count, so its two fields overlap");
  if (distance + bits + base > 62) fail(*this, " reaches past bit 62");
}

int64_t Swizzle::operator()(int64_t offset) const {
  int64_t field = ((int64_t{1} << bits_) - 1) << base_;
  return offset ^ (shift_ >= 0 ? (offset >> shift_) & field : (offset & field) << -shift_);
}

Layout::Layout(std::string_view text) : Layout(parse_layout(text)) {}

Layout::Layout(Tuple shape, Tuple stride) : shape_(std::move(shape)), stride_(std::move(stride)) {
  if (!congruent(shape_, stride_)) fail("the shape ", shape_, " and the stride ", stride_, " are not nested alike");
  for (int64_t extent : shape_.flattened()) {
    if (extent < 1) fail("the shape ", shape_, " has an extent below 1");
  }
  // Both refuse a layout that overflows.
  size();
  cosize();
}

Layout::Layout(Swizzle swizzle, int64_t offset, const Layout& layout) : Layout(layout) {
  if (swizzle.bits() == 0 && offset == 0) return;
  if (swizzle_.bits() != 0 || offset_ != 0) fail("a layout takes one swizzle, and ", layout, " already has one");
  swizzle_ = swizzle;
  offset_ = offset;
}

Layout Layout::compact(const Tuple& shape) {
  int64_t next = 1;
  return {shape, compact_stride(shape, next)};
}

Layout Layout::of_modes(const std::vector<Layout>& modes) {
  std::vector<Tuple> shapes, strides;
  for (const Layout& mode : modes) {
    if (mode.swizzle_.bits() != 0 || mode.offset_ != 0) fail("the swizzled layout ", mode, " cannot be a mode");
    shapes.push_back(mode.shape_);
    strides.push_back(mode.stride_);
  }
  return {Tuple(shapes), Tuple(strides)};
}

int Layout::rank() const { return shape_.is_list() ? static_cast<int>(shape_.items().size()) : 1; }

Layout Layout::mode(int index) const {
  if (index < 0 || index >= rank()) fail(*this, " has no mode ", index);
  if (!shape_.is_list()) return *this;
  return {swizzle_, offset_, Layout(shape_.items()[index], stride_.items()[index])};
}

int64_t Layout::size() const { return size_of_shape(shape_); }

int64_t Layout::cosize() const {
  std::vector<int64_t> extents = shape_.flattened(), strides = stride_.flattened();
  int64_t largest = offset_;
  for (size_t i = 0; i < extents.size(); ++i) {
    largest = checked_sum(largest, std::max<int64_t>(checked_product(extents[i] - 1, strides[i]), 0));
  }
  return checked_sum(largest, 1);
}

int64_t Layout::operator()(const Tuple& coordinate) const {
  return swizzle_(checked_sum(offset_, evaluate(coordinate, shape_, stride_)));
}

Tuple Layout::coordinate(int64_t index) const {
  if (index < 0 || index >= size()) fail("the index ", index, " is outside ", *this);
  return take_digits(index, shape_);
}

Layout Layout::slice(const Tuple& coordinate) const {
  std::vector<Tuple> shapes, strides;
  collect_kept(coordinate, shape_, shapes);
  collect_kept(coordinate, stride_, strides);
  int64_t inner_offset = swizzle_.bits() == 0 ? 0 : checked_sum(offset_, evaluate(coordinate, shape_, stride_));
  return {swizzle_, inner_offset, Layout(Tuple(shapes), Tuple(strides))};
}

Tiler::Tiler(const Tuple& shape) {
  if (!shape.is_list() && !shape.is_wildcard()) whole_ = Layout(shape, 1);
  for (const Tuple& mode : shape.items()) modes_.emplace_back(mode);
}

std::string to_string(const Tuple& tuple) {
  if (!tuple.is_list()) return tuple.is_wildcard() ? "_" : cat(tuple.value());
  std::vector<std::string> items;
  for (const Tuple& item : tuple.items()) items.push_back(to_string(item));
  return cat('(', joined(items, ","), ')');
}

std::string to_string(Swizzle swizzle) {
  return cat("Sw<", swizzle.bits(), ',', swizzle.base(), ',', swizzle.shift(), '>');
}

std::string to_string(const Layout& layout) {
  std::string plain = cat(layout.shape(), ':', layout.stride());
  if (layout.swizzle().bits() == 0 && layout.offset() == 0) return plain;
  return cat(layout.swizzle(), " o ", layout.offset(), " o ", plain);
}

}  // namespace tegula
