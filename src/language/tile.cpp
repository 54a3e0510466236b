// Making tiles, and changing their shape.
#include "tegula/tile.h"

#include <algorithm>
#include <numeric>

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::Term;
using detail::Trace;
using ir::Code;
using ir::Value;

/// Applies `movement` to `tile`. The caller leaves the movement's source empty.
Tile moved(const Tile& tile, const ir::OpData& movement, const Shape& shape, SourceLine where) {
  Trace& trace = Trace::at(where);
  check_tile_shape(trace, shape);
  return trace.wrap(trace.emit(movement.with({trace.read(tile)}), {tile.dtype(where), shape}));
}

Value scalar_value(Trace& trace, const Operand& operand, DType dtype, const char* function) {
  Term term = trace.term(operand);
  if (!term.shape.empty()) fail_at(trace.where(), function, " takes a scalar, not a tile of shape ", term.shape);
  return converted(trace, term, dtype);
}

Tile as_tile(const Operand& operand) {
  Trace& trace = Trace::at(operand);
  return trace.wrap(tile_value(trace, trace.term(operand)));
}

}  // namespace

Tile::Tile() { Trace::declare(*this); }

Tile::Tile(const Tile& other) : Tile() { Trace::assign(*this, other); }

Tile::~Tile() { Trace::destroy(*this); }

Tile& Tile::operator=(const Tile& other) & {
  if (this != &other) Trace::assign(*this, other);
  return *this;
}

Operand::Operand(const Tile& tile, SourceLine where) : where_(where) { Trace::capture(*this, tile); }

Shape Tile::shape(SourceLine where) const {
  Trace& trace = Trace::at(where);
  return trace.function.shape(trace.read(*this));
}

DType Tile::dtype(SourceLine where) const {
  Trace& trace = Trace::at(where);
  return trace.function.dtype(trace.read(*this));
}

int Tile::rank(SourceLine where) const { return static_cast<int>(shape(where).size()); }

int64_t Tile::size(int axis, SourceLine where) const {
  return shape(where)[checked_axis(Trace::at(where), axis, rank(where))];
}

Tile Tile::to(DType dtype, SourceLine where) const {
  Trace& trace = Trace::at(where);
  return trace.wrap(converted(trace, trace.read(*this), dtype));
}

Tile Tile::bitcast(DType dtype, SourceLine where) const {
  DType from = this->dtype(where);
  if (size_of(from) != size_of(dtype) || from == boolean || dtype == boolean) {
    fail_at(where, "cannot bitcast ", from, " to ", dtype, ": it takes two number types of the same size");
  }
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.emit({Code::bitcast, ir::Cast{trace.read(*this)}}, {dtype, shape(where)}));
}

Tile Tile::fill(const Operand& scalar) const {
  Trace& trace = Trace::at(scalar);
  Value value = trace.read(*this);
  ir::Type type = trace.function.type(value);
  return trace.wrap(trace.emit(ir::Fill{value, scalar_value(trace, scalar, type.dtype, "fill")}, type));
}

Tile Tile::reshape(Shape shape, SourceLine where) const {
  Shape from = this->shape(where), asked = shape;
  auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) *open = 1;
  check_tile_shape(Trace::at(where), shape);
  if (open != shape.end()) *open = product(from) / product(shape);
  if (product(shape) != product(from)) fail_at(where, "cannot reshape ", from, " to ", asked, ": the sizes differ");
  return shape == from ? *this : moved(*this, ir::Reshape{}, shape, where);
}

Tile Tile::permute(const std::vector<int>& axes, SourceLine where) const {
  Shape order = checked_permutation(Trace::at(where), axes, rank(where));
  return moved(*this, ir::Permute{{}, order}, permuted(shape(where), order), where);
}

Tile Tile::broadcast_to(const Shape& shape, SourceLine where) const {
  Trace& trace = Trace::at(where);
  check_tile_shape(trace, shape);
  return trace.wrap(broadcast(trace, trace.read(*this), shape));
}

Tile Tile::squeeze(int axis, SourceLine where) const {
  Shape shape = this->shape(where);
  axis = checked_axis(Trace::at(where), axis, shape.size());
  if (shape[axis] != 1) fail_at(where, "cannot squeeze axis ", axis, " of ", shape, ": its extent is not 1");
  shape.erase(shape.begin() + axis);
  return reshape(shape, where);
}

Tile Tile::unsqueeze(int axis, SourceLine where) const {
  Shape shape = this->shape(where);
  shape.insert(shape.begin() + checked_axis(Trace::at(where), axis, shape.size() + 1), 1);
  return reshape(shape, where);
}

Tile Tile::slice(int axis, int64_t begin, int64_t end, SourceLine where) const {
  Shape shape = this->shape(where);
  axis = checked_axis(Trace::at(where), axis, shape.size());
  if (begin < 0 || end <= begin || end > shape[axis]) {
    fail_at(where, "the slice from ", begin, " to ", end, " is empty or outside axis ", axis, " of ", shape);
  }
  shape[axis] = end - begin;
  return moved(*this, ir::Slice{{}, axis, begin}, shape, where);
}

Tile Tile::operator[](int64_t index) const {
  // An operator has no default arguments, so it uses the last line that was seen.
  SourceLine where = Trace::current() != nullptr ? Trace::current()->where() : SourceLine();
  int64_t extent = size(0, where), position = index < 0 ? index + extent : index;
  if (position < 0 || position >= extent) fail_at(where, "the index ", index, " is outside axis 0 of ", shape(where));
  return slice(0, position, position + 1, where).squeeze(0, where);
}

Tile full(const Shape& shape, const Operand& scalar, DType dtype) {
  Trace& trace = Trace::at(scalar);
  return trace.wrap(scalar_value(trace, scalar, dtype, "full")).broadcast_to(shape, trace.where());
}

Tile zeros(const Shape& shape, DType dtype, SourceLine where) { return full(shape, {0, where}, dtype); }

Tile arange(int64_t count, SourceLine where) {
  Trace& trace = Trace::at(where);
  check_tile_shape(trace, {count});
  return trace.wrap(trace.emit(ir::Iota{}, {i64, {count}}));
}

Tile transpose(const Operand& tile) {
  Tile value = as_tile(tile);
  SourceLine where = Trace::at(tile).where();
  std::vector<int> axes(value.rank(where));
  if (axes.size() < 2) fail_at(where, "transpose needs two axes, but the tile's shape is ", value.shape(where));
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axes.size() - 2], axes.back());
  return value.permute(axes, where);
}

Tile join(const std::vector<Operand>& tiles, int axis) {
  if (tiles.empty()) fail("join needs at least one tile");
  Trace& trace = Trace::at(tiles[0]);
  std::vector<Term> terms = trace.terms(tiles);
  ir::Type type{common_type(trace, terms), terms[0].shape};
  axis = checked_axis(trace, axis, type.shape.size());
  Value whole = converted(trace, terms[0], type.dtype);
  for (size_t i = 1; i < terms.size(); ++i) {
    Shape other = terms[i].shape;
    if (other.size() == type.shape.size()) other[axis] = type.shape[axis];
    if (other != type.shape) {
      fail_at(trace.where(), "cannot join ", terms[0].shape, " and ", terms[i].shape, " along axis ", axis,
              ": the other axes must match");
    }
    type.shape[axis] += terms[i].shape[axis];
    check_tile_shape(trace, type.shape);
    whole = trace.emit(ir::Join{whole, converted(trace, terms[i], type.dtype), axis}, type);
  }
  return trace.wrap(whole);
}

std::vector<Tile> split(const Operand& tile, int parts, int axis) {
  Tile value = as_tile(tile);
  SourceLine where = Trace::at(tile).where();
  int64_t extent = value.size(axis, where);
  if (parts < 1 || extent % parts != 0) {
    fail_at(where, "cannot split axis ", axis, " of ", value.shape(where), " into ", parts, " equal parts");
  }
  std::vector<Tile> slices;
  slices.reserve(parts);
  for (int64_t begin = 0; begin < extent; begin += extent / parts) {
    slices.push_back(value.slice(axis, begin, begin + extent / parts, where));
  }
  return slices;
}

}  // namespace tegula
