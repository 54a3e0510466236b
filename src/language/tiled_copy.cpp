// Sharing a window out among threads by a layout.
#include "language/promotion.h"
#include "support/text.h"
#include "tegula/elementwise.h"
#include "tegula/threads.h"

namespace tegula {

using detail::Trace;

TiledCopy::TiledCopy(Layout threads, Layout values, SourceLine where)
    : threads_(std::move(threads)), values_(std::move(values)) {
  if (threads_.rank() != values_.rank()) fail_at(where, "the layouts ", threads_, " and ", values_, " differ in rank");
  if (right_inverse(threads_).size() != threads_.size()) {
    fail_at(where, "the layout ", threads_, " must name each thread below ", threads_.size(), " once");
  }
}

TiledCopy::Slice TiledCopy::slice(const Operand& thread) const {
  Trace::OnOneLine trace(thread);
  Tile number = trace->wrap(index_value(*trace, thread, "a thread"));
  Slice slice;
  for (int axis = 0; axis < threads_.rank(); ++axis) {
    Layout mode = threads_.mode(axis);
    Shape extents = mode.shape().flattened(), strides = mode.stride().flattened();
    Tile position = zeros({}, i64);
    for (size_t i = extents.size(); i-- > 0;) position = position * extents[i] + number / strides[i] % extents[i];
    // A thread that the layout does not name is placed before every window.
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

void copy(const Window& from, const Window& to, SourceLine where) { store(to, {load(from, where), where}); }

}  // namespace tegula
