// Sharing a window out among threads by a layout.
#include "language/promotion.h"
#include "language/trace.h"
#include "support/text.h"
#include "tegula/elementwise.h"
#include "tegula/threads.h"

namespace tegula {

using detail::Trace;

namespace {

void check_layouts(const Layout& threads, const Layout& values, SourceLine where) {
  if (threads.rank() != values.rank()) fail_at(where, "the layouts ", threads, " and ", values, " differ in rank");
  if (right_inverse(threads).size() != threads.size()) {
    fail_at(where, "the layout ", threads, " must name each thread below ", threads.size(), " once");
  }
}

/// The digits of a thread's number, fastest first. One position along an axis is `steps` elements.
std::vector<Digit> digits_of(const Layout& threads, Shape steps) {
  std::map<int64_t, Digit> by_weight;
  for (int axis = 0; axis < threads.rank(); ++axis) {
    Shape extents = threads.mode(axis).shape().flattened(), weights = threads.mode(axis).stride().flattened();
    for (size_t i = 0; i < extents.size(); steps[axis] *= extents[i++]) {
      if (extents[i] > 1) by_weight[weights[i]] = {extents[i], axis, steps[axis]};
    }
  }
  std::vector<Digit> digits;
  digits.reserve(by_weight.size());
  for (const auto& [weight, digit] : by_weight) digits.push_back(digit);
  return merged(digits);
}

}  // namespace

TiledCopy::TiledCopy(Layout threads, Layout values, SourceLine where)
    : threads_(std::move(threads)), values_(std::move(values)) {
  check_layouts(threads_, values_, where);
}

TiledCopy::Slice TiledCopy::slice(const Operand& thread) const {
  Trace::OnOneLine trace(thread);
  Tile number = trace->wrap(index_value(*trace, trace->term(thread), "a thread"));
  Slice slice;
  for (int axis = 0; axis < threads_.rank(); ++axis) {
    Layout mode = threads_.mode(axis);
    Shape extents = mode.shape().flattened(), strides = mode.stride().flattened();
    Tile position = zeros({}, i64);
    for (size_t i = extents.size(); i-- > 0;) position = position * extents[i] + number / strides[i] % extents[i];
    // A thread that is not in the layout gets a position far below zero, so that all its elements are absent.
    slice.position_.push_back(where(number >= 0 && number < threads_.size(), position, -detail::max_tile_elements));
    slice.threads_.push_back(mode.size());
    slice.values_.push_back(values_.mode(axis).size());
  }
  return slice;
}

Window TiledCopy::Slice::source(const Window& window, SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  const Shape& shape = window.shape();
  Tensor tensor = trace->tensor_of(window);
  if (shape.size() != threads_.size())
    fail_at(where, "threads of shape ", threads_, " cannot share a window of shape ", shape);
  std::vector<Operand> indices;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    int64_t values = values_[axis], period = threads_[axis] * values;
    if (shape[axis] % period != 0) {
      fail_at(where, "threads ", threads_, " with values ", values_, " each do not divide a window of shape ", shape);
    }
    Shape line(shape.size(), 1);
    line[axis] = shape[axis] / threads_[axis];
    Tile own = arange(line[axis]).reshape(line);
    indices.emplace_back(position_[axis] * values + (own / values * period + own % values));
    tensor = tensor.narrow(axis, 0, shape[axis]);
  }
  return tensor.at(indices);
}

Window local_partition(const Window& window, const Layout& threads, const Operand& thread) {
  Trace::OnOneLine trace(thread);
  Layout one_each = Layout::of_modes(std::vector(threads.rank(), Layout(1, 0)));
  return TiledCopy(threads, one_each, trace->where()).slice(thread).source(window, trace->where());
}

Tensor local_tile(const Tensor& tensor, const Shape& shape, const std::vector<Operand>& index, SourceLine where) {
  Trace::OnOneLine trace({0, where});
  Tensor part = trace->tensor_of(tensor.tile(shape, index));
  for (int axis = 0; axis < std::ssize(shape); ++axis) part = part.narrow(axis, 0, shape[axis]);
  return part;
}

Tile pin(const Operand& tile, const Layout& threads, const Layout& values) {
  Trace& trace = Trace::at(tile);
  ir::Value value = tile_value(trace, trace.term(tile));
  ir::Type type = trace.function.type(value);
  check_layouts(threads, values, trace.where());
  if (trace.in_threads())
    fail_at(trace.where(), "inside threads() each tile is one thread's own, so there is nothing to pin");
  if (threads.size() != trace.fix_block("pin") || threads.rank() != std::ssize(type.shape)) {
    fail_at(trace.where(), "the layout ", threads, " does not place ", trace.function.threads(),
            " threads on a tile of shape ", type.shape);
  }
  Digits digits;
  Shape steps(type.shape.size());
  for (int axis = threads.rank(); axis-- > 0;)
    digits[Level::registers].push_back({steps[axis] = values.mode(axis).size(), axis, 1});
  for (int axis = threads.rank(); axis-- > 0;) {
    int64_t period = steps[axis] * threads.mode(axis).size();
    digits[Level::registers].push_back({ceil_div(type.shape[axis], period), axis, period});
  }
  int64_t lanes_left = warp_size;
  for (Digit digit : digits_of(threads, steps)) {
    int64_t lanes = std::min(digit.extent, lanes_left);
    if (lanes_left % lanes != 0 || digit.extent % lanes != 0)
      fail_at(trace.where(), "the layout ", threads, " does not split into warps of 32 threads");
    digits[Level::lanes].push_back({lanes, digit.axis, digit.stride});
    digits[Level::warps].push_back({digit.extent / lanes, digit.axis, digit.stride * lanes});
    lanes_left /= lanes;
  }
  return trace.wrap(trace.emit(ir::Convert{value, Distribution(type.shape, digits).digits()}, type));
}

void copy(const Window& from, const Window& to, SourceLine where) { store(to, {load(from, where), where}); }

}  // namespace tegula
