#include "tegula/tensor.h"

#include <algorithm>

#include "ir/parameters.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::TensorValue;
using detail::Trace;
using ir::Code;
using ir::Value;

void check_window_shape(const Trace& trace, const Tensor& tensor, const Shape& shape) {
  check_tile_shape(trace, shape);
  if (std::ssize(shape) != tensor.rank()) {
    fail_at(trace.where(), "a tensor of rank ", tensor.rank(), " has no tiles of shape ", shape,
            "; give one extent for each axis");
  }
}

/// An index or a length, clamped far outside any tensor, so that `step` times it cannot overflow. For most indices the
/// known range shows that the clamp does nothing, and it folds away.
Value bounded(Trace& trace, const Operand& operand, const char* role, int64_t step = 1) {
  Value value = index_value(trace, trace.term(operand), role);
  int64_t limit = 2 * ir::wide_limit / step;
  if (auto known = trace.function.constant(value)) return trace.integer(std::clamp(known->bits, -limit, limit));
  return trace.apply(Code::max, {trace.apply(Code::min, {value, trace.integer(limit)}), trace.integer(-limit)});
}

/// The window whose first element is at `steps` times `index`.
Window shifted(const Tensor& tensor, const Shape& shape, const std::vector<Operand>& index, const Shape& steps,
               SourceLine where) {
  Trace& trace = Trace::at(where);
  check_window_shape(trace, tensor, shape);
  if (index.size() != shape.size()) {
    fail_at(where, "a tensor of rank ", shape.size(), " takes ", shape.size(), " indices, not ", index.size());
  }
  TensorValue state = trace.read(tensor);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    Value shift =
        trace.apply(Code::multiply, {bounded(trace, index[axis], "an index", steps[axis]), trace.integer(steps[axis])});
    Value& origin = state.view.coordinates[state.place_of(axis)];
    origin = trace.apply(Code::add, {origin, shift});
  }
  return trace.window(trace.emit({Code::window, state.view}, {state.dtype, shape, ir::Space::view}));
}

}  // namespace

DType Tensor::dtype() const { return Trace::read_anywhere(*this).dtype; }

int Tensor::rank() const { return static_cast<int>(Trace::read_anywhere(*this).sizes.size()); }

Tile Tensor::size(int axis, SourceLine where) const {
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.read(*this).sizes[checked_axis(trace, axis, rank())]);
}

Tile Tensor::stride(int axis, SourceLine where) const {
  Trace& trace = Trace::at(where);
  const TensorValue& state = trace.read(*this);
  return trace.wrap(state.view.strides[state.place_of(checked_axis(trace, axis, rank()))]);
}

int64_t Tensor::constant_size(int axis, SourceLine where) const {
  Trace& trace = Trace::at(where);
  return trace.constant_size(trace.read(size(axis, where)));
}

Tile Tensor::misalignment(SourceLine where) const {
  Trace& trace = Trace::at(where);
  const TensorValue& state = trace.read(*this);
  Value offset = first_offset(trace, state);
  return trace.wrap(
      trace.apply(Code::bit_and, {offset, trace.integer(max_vector_width(trace.function, state.view.memory) - 1)}));
}

Tensor Tensor::operator[](const Operand& index) const {
  Trace& trace = Trace::at(index);
  if (rank() == 0) fail_at(trace.where(), "a tensor of rank 0 takes no index");
  TensorValue state = trace.read(*this);
  // The axis is only hidden from the author: the view keeps its coordinate and its bounds.
  Value& coordinate = state.view.coordinates[state.place_of(0)];
  coordinate = trace.apply(Code::add, {coordinate, index_value(trace, trace.term(index), "an index")});
  state.view.axes.erase(state.view.axes.begin());
  state.sizes.erase(state.sizes.begin());
  return trace.wrap(state);
}

Tensor Tensor::narrow(int axis, const Operand& start, const Operand& length) const {
  Trace& trace = Trace::at(start);
  axis = checked_axis(trace, axis, rank());
  TensorValue state = trace.read(*this);
  Value size = bounded(trace, length, "a length");
  auto known = trace.function.constant(size);
  state.sizes[axis] = known && known->bits >= 0 ? size : trace.apply(Code::max, {size, trace.integer(0)});
  size_t place = state.place_of(axis);
  Value &origin = state.view.coordinates[place], &low = state.view.lows[place], &high = state.view.highs[place];
  origin = trace.apply(Code::add, {origin, bounded(trace, start, "a start")});
  low = trace.apply(Code::max, {low, origin});
  high = trace.apply(Code::min, {high, trace.apply(Code::add, {origin, state.sizes[axis]})});
  return trace.wrap(state);
}

Tensor Tensor::permute(const std::vector<int>& axes, SourceLine where) const {
  Trace& trace = Trace::at(where);
  const TensorValue& from = trace.read(*this);
  TensorValue state = from;
  Shape order = checked_permutation(trace, axes, rank());
  state.view.axes = permuted(from.view.axes, order);
  for (size_t axis = 0; axis < order.size(); ++axis) state.sizes[axis] = from.sizes[order[axis]];
  return trace.wrap(state);
}

Tensor Tensor::unsqueeze(int axis, SourceLine where) const {
  Trace& trace = Trace::at(where);
  axis = checked_axis(trace, axis, rank() + 1);
  TensorValue state = trace.read(*this);
  ir::View& view = state.view;
  Value zero = trace.integer(0), one = trace.integer(1);
  view.axes.insert(view.axes.begin() + axis, std::ssize(view.coordinates));
  for (ir::Values* list : {&view.coordinates, &view.lows, &view.strides}) list->push_back(zero);
  view.highs.push_back(one);
  state.sizes.insert(state.sizes.begin() + axis, one);
  return trace.wrap(state);
}

Window Tensor::tile(const Shape& shape, const std::vector<Operand>& index, SourceLine where) const {
  return shifted(*this, shape, index, shape, where);
}

Window Tensor::window(const Shape& shape, const std::vector<Operand>& origin, SourceLine where) const {
  return shifted(*this, shape, origin, Shape(shape.size(), 1), where);
}

Tiles Tensor::tiles(const Shape& shape, SourceLine where) const {
  check_window_shape(Trace::at(where), *this, shape);
  return {*this, shape};
}

Tile Tiles::count(int axis, SourceLine where) const {
  Trace& trace = Trace::at(where);
  int64_t extent = shape_[checked_axis(trace, axis, shape_.size())];
  Value rounded_up = trace.apply(Code::add, {trace.read(tensor_.size(axis, where)), trace.integer(extent - 1)});
  return trace.wrap(trace.apply(Code::divide, {rounded_up, trace.integer(extent)}));
}

Window Tiles::operator()(const Operand& i) const { return tensor_.tile(shape_, {i}, Trace::at(i).where()); }

Window Tiles::operator()(const Operand& i, const Operand& j) const {
  return tensor_.tile(shape_, {i, j}, Trace::at(i).where());
}

Window Tiles::operator()(const Operand& i, const Operand& j, const Operand& k) const {
  return tensor_.tile(shape_, {i, j, k}, Trace::at(i).where());
}

Window Tiles::operator()(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const {
  return tensor_.tile(shape_, {i, j, k, l}, Trace::at(i).where());
}

Window Tiles::operator()(const std::vector<Tile>& index, SourceLine where) const {
  std::vector<Operand> operands;
  operands.reserve(index.size());
  for (const Tile& tile : index) operands.emplace_back(tile, where);
  return tensor_.tile(shape_, operands, where);
}

Window Tensor::at(const Operand& i) const { return at(std::vector{i}); }
Window Tensor::at(const Operand& i, const Operand& j) const { return at(std::vector{i, j}); }
Window Tensor::at(const Operand& i, const Operand& j, const Operand& k) const { return at(std::vector{i, j, k}); }

Window Tensor::at(const Operand& i, const Operand& j, const Operand& k, const Operand& l) const {
  return at(std::vector{i, j, k, l});
}

Window whole(const Tensor& tensor, SourceLine where) {
  Shape shape;
  for (int axis = 0; axis < tensor.rank(); ++axis) shape.push_back(tensor.constant_size(axis, where));
  return tensor.window(shape, std::vector(shape.size(), Operand(0, where)), where);
}

}  // namespace tegula
