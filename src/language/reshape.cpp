// Reshaping a tensor. The axes that change are dropped from its view, as `x[i]` drops one, and new ones are added.
#include "ir/parameters.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "support/text.h"
#include "tegula/control.h"
#include "tegula/debug.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::TensorValue;
using detail::Trace;
using ir::Value;

/// At launch where the host can tell, and otherwise on the device.
void check(Trace& trace, const Tile& holds, const std::string& message) {
  if (trace.depth() == 0 && is_known_on_host(trace.function, trace.read(holds))) return require(holds, message);
  assert_that(holds, message);
}

/// The product of the sizes from `begin` up to `end`, without any that is null.
Tile elements_in(Trace& trace, const ir::Values& sizes, size_t begin, size_t end) {
  Tile elements = full({}, 1, i64);
  for (size_t axis = begin; axis < end; ++axis) elements = sizes[axis] ? elements * trace.wrap(sizes[axis]) : elements;
  return elements;
}

/// Checks that these axes are one run of elements, and gives its stride.
Tile common_stride(Trace& trace, const TensorValue& tensor, size_t begin, size_t end) {
  const ir::View& view = tensor.view;
  auto wrap = [&](Value value) { return trace.wrap(value); };
  std::optional<Tile> stride;
  Tile elements = full({}, 1, i64), is_packed = full({}, true, boolean), is_whole = is_packed;
  for (size_t axis = end; axis-- > begin;) {
    size_t place = tensor.place_of(static_cast<int>(axis));
    Tile size = wrap(tensor.sizes[axis]), first = wrap(view.coordinates[place]);
    is_whole = is_whole && wrap(view.lows[place]) <= first && first + size <= wrap(view.highs[place]);
    if (trace.function.constant(tensor.sizes[axis]) == ir::Number{1}) continue;
    if (!stride) stride = wrap(view.strides[place]);
    is_packed = is_packed && (size == 1 || wrap(view.strides[place]) == *stride * elements);
    elements *= size;
  }
  check(trace, is_packed || elements == 0,
        "reshape cannot merge axes whose strides are not packed; pass a dense array");
  check(trace, is_whole || elements == 0, "reshape cannot change an axis that was narrowed past the tensor's edge");
  return stride.value_or(full({}, 1, i64));
}

}  // namespace

Tensor Tensor::reshape(const std::vector<Operand>& sizes, SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  if (sizes.size() > ir::max_rank) fail_at(where, "a tensor has up to ", ir::max_rank, " axes, not ", sizes.size());
  TensorValue tensor = trace->read(*this);
  const ir::Values from = tensor.sizes;
  ir::Values to;
  for (const detail::Term& size : trace->terms(sizes)) {
    bool is_open = !size.value && is_signed(size.dtype) && size.literal.bits == -1;
    if (is_open && std::ranges::count(to, Value{}) > 0) fail_at(where, "only one of reshape's sizes may be -1");
    to.push_back(is_open ? Value{} : index_value(*trace, size, "a size"));
  }
  size_t common = std::min(from.size(), to.size()), head = 0, tail = 0;
  while (head < common && from[head] == to[head]) ++head;
  while (head + tail < common && from[from.size() - 1 - tail] == to[to.size() - 1 - tail]) ++tail;
  size_t from_end = from.size() - tail, to_end = to.size() - tail;

  Tile elements = elements_in(*trace, from, head, from_end), stride = common_stride(*trace, tensor, head, from_end);
  std::ranges::replace(to, Value{}, trace->read(elements / elements_in(*trace, to, head, to_end)));
  Tile fits = elements_in(*trace, to, head, to_end) == elements;
  for (Value size : to) fits = fits && trace->wrap(size) >= 0;
  check(*trace, fits, "reshape's sizes do not make up the tensor's elements");

  ir::View& view = tensor.view;
  auto first =
      view.axes.erase(view.axes.begin() + static_cast<int>(head), view.axes.begin() + static_cast<int>(from_end));
  for (size_t axis = to_end; axis-- > head; stride *= trace->wrap(to[axis])) {
    first = view.axes.insert(first, std::ssize(view.coordinates));
    view.coordinates.push_back(trace->integer(0));
    view.lows.push_back(trace->integer(0));
    view.highs.push_back(to[axis]);
    view.strides.push_back(trace->read(stride));
  }
  // An offset tells the passes that the view's axes are not the argument's.
  if (!view.offset) view.offset = trace->integer(0);
  tensor.sizes = to;
  return trace->wrap(tensor);
}

}  // namespace tegula
