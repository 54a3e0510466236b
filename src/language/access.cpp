// Loads, stores and atomics, and the windows that index tiles and pointers make.
#include <algorithm>

#include "language/promotion.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/atomics.h"
#include "tegula/elementwise.h"
#include "tegula/pointer.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Atomic;
using ir::Code;
using ir::Value;

ir::Space space_of(const Trace& trace, const Window& window) {
  return trace.function.type(trace.function[trace.view(window)].definition->operands[0]).space;
}

Value value_for(Trace& trace, const Window& window, const Operand& operand) {
  if (space_of(trace, window) == ir::Space::constant) fail_at(trace.where(), "a constant array cannot be written");
  detail::Term term = trace.term(operand);
  if (is_float(term.dtype) && !is_float(window.dtype())) {
    fail_at(trace.where(), "storing ", term.dtype, " into a tensor of ", window.dtype(),
            " would drop fractions; convert it with to()");
  }
  return broadcast(trace, converted(trace, term, window.dtype()), window.shape());
}

Tile integer_tile(Trace& trace, const Operand& operand, const char* role) {
  detail::Term term = trace.term(operand);
  if (!is_integer(term.dtype)) fail_at(trace.where(), role, " must be integers, not ", term.dtype);
  return trace.wrap(converted(trace, term, i64));
}

/// `tile`, absent where `condition` is false. If it has just one long axis, that is an edge along that axis.
Tile restricted(Trace& trace, const Tile& tile, const Tile& condition, bool is_gather) {
  Shape shape = tile.shape();
  auto is_long = [](int64_t extent) { return extent > 1; };
  int64_t axis = std::find_if(shape.begin(), shape.end(), is_long) - shape.begin();
  if (std::count_if(shape.begin(), shape.end(), is_long) != 1) axis = -1;
  return trace.wrap(
      trace.emit(Code::restrict, {i64, shape}, {trace.read(tile), trace.read(condition)}, {axis, is_gather ? 1 : 0}));
}

void check_index_count(const Trace& trace, const Tensor& tensor, size_t count) {
  if (static_cast<int>(count) == tensor.rank()) return;
  fail_at(trace.where(), "a tensor of rank ", tensor.rank(), " takes ", tensor.rank(), " indices, not ", count);
}

Window window_at(Trace& trace, const Tensor& tensor, const Tile& offsets) {
  ir::Type type{tensor.dtype(), offsets.shape(), ir::Space::view};
  return trace.window(trace.emit(Code::scattered_view, type, {trace.state(tensor).view.memory, trace.read(offsets)}));
}

/// It costs no mask: the device is told that the indices are inside, and the checking devices hold it to that.
Window one_element(const Tensor& tensor, const std::vector<Operand>& indices) {
  Trace::OnOneLine trace(indices[0]);
  check_index_count(*trace, tensor, indices.size());
  const ir::View& view = trace->state(tensor).view;
  Tile offset = trace->wrap(view.offset), inside = trace->wrap(view.valid);
  for (size_t i = 0; i < indices.size(); ++i) {
    const ir::View::Axis& axis = view.axes[i];
    Tile position = trace->wrap(axis.origin) + trace->wrap(index_value(*trace, indices[i], "an index"));
    inside = inside && trace->wrap(axis.low) <= position && position < trace->wrap(axis.high);
    offset += position * trace->wrap(axis.stride);
  }
  trace->append(Code::expect, {trace->read(inside)}, {0}).text = "an index is out of bounds";
  return window_at(*trace, tensor, offset);
}

Tile update(Atomic kind, const Window& window, const std::vector<Operand>& operands) {
  Trace& trace = Trace::at(operands[0]);
  DType dtype = window.dtype();
  if (size_of(dtype) < 4 && !(kind == Atomic::add && is_half(dtype))) {
    fail_at(trace.where(), "this atomic operation takes elements of 32 or 64 bits, not ", dtype);
  }
  ir::Values values{trace.view(window)};
  if (space_of(trace, window) == ir::Space::local)
    fail_at(trace.where(), "a thread's own array needs no atomic operation");
  for (const Operand& operand : operands) values.push_back(value_for(trace, window, operand));
  return trace.wrap(trace.emit(Code::atomic_view, {dtype, window.shape()}, values, {static_cast<int>(kind)}));
}

}  // namespace

Tile load(const Window& window, SourceLine where) {
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.emit(Code::load_view, {window.dtype(), window.shape()}, {trace.view(window)}));
}

void store(const Window& window, const Operand& value) {
  Trace& trace = Trace::at(value);
  trace.append(Code::store_view, {trace.view(window), value_for(trace, window, value)});
}

Tile atomic_add(const Window& window, const Operand& value) { return update(Atomic::add, window, {value}); }
Tile atomic_min(const Window& window, const Operand& value) { return update(Atomic::min, window, {value}); }
Tile atomic_max(const Window& window, const Operand& value) { return update(Atomic::max, window, {value}); }
Tile atomic_exchange(const Window& window, const Operand& value) { return update(Atomic::exchange, window, {value}); }

Tile atomic_compare_exchange(const Window& window, const Operand& expected, const Operand& value) {
  return update(Atomic::compare_exchange, window, {value, expected});
}

Window Tensor::at(const std::vector<Operand>& indices, SourceLine where) const {
  Trace::OnOneLine trace(indices.empty() ? Operand(0, where) : indices[0]);
  check_index_count(*trace, *this, indices.size());
  const ir::View& view = trace->state(*this).view;
  Tile offsets = restricted(*trace, trace->wrap(view.offset), trace->wrap(view.valid), true);
  for (size_t i = 0; i < indices.size(); ++i) {
    const ir::View::Axis& axis = view.axes[i];
    Tile position = trace->wrap(axis.origin) + integer_tile(*trace, indices[i], "indices");
    Tile inside = trace->wrap(axis.low) <= position && position < trace->wrap(axis.high);
    offsets += restricted(*trace, position, inside, true) * trace->wrap(axis.stride);
  }
  return window_at(*trace, *this, offsets);
}

Element::Element(const Tensor& tensor, const std::vector<Operand>& indices)
    : where_(Trace::at(indices[0]).where()), window_(one_element(tensor, indices)) {}

Element::operator Tile() && { return load(window_, where_); }
Operand::Operand(Element&& element) : Operand(load(element.window_, element.where_), element.where_) {}
void Element::operator=(const Operand& value) && { store(window_, value); }

void Element::operator+=(const Operand& value) && {
  Trace::OnOneLine trace(value);
  store(window_, load(window_) + value);
}

Element Tensor::operator()(const Operand& i) const { return {*this, {i}}; }
Element Tensor::operator()(const Operand& i, const Operand& j) const { return {*this, {i, j}}; }
Element Tensor::operator()(const Operand& i, const Operand& j, const Operand& k) const { return {*this, {i, j, k}}; }

Pointer Tensor::data(SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  const ir::View& view = trace->state(*this).view;
  Tile offset = trace->wrap(view.offset);
  for (const ir::View::Axis& axis : view.axes) offset += trace->wrap(axis.origin) * trace->wrap(axis.stride);
  return {*this, offset};
}

Pointer& Pointer::operator=(const Pointer& other) & {
  if (this == &other) return *this;
  if (Trace::any_state(tensor_).view.memory != Trace::any_state(other.tensor_).view.memory) tensor_ = other.tensor_;
  offsets_ = other.offsets_;
  return *this;
}

Pointer Pointer::operator+(const Operand& offsets) const {
  Trace::OnOneLine trace(offsets);
  return {tensor_, offsets_ + integer_tile(*trace, offsets, "offsets")};
}

Pointer Pointer::operator-(const Operand& offsets) const {
  Trace::OnOneLine trace(offsets);
  return {tensor_, offsets_ - integer_tile(*trace, offsets, "offsets")};
}

Tensor Pointer::view(const std::vector<Operand>& sizes, const std::vector<Operand>& strides, SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  if (sizes.size() != strides.size() || sizes.size() > ir::max_rank) {
    fail_at(where, "a view takes a stride for each of up to ", ir::max_rank, " sizes, not ", strides.size(), " for ",
            sizes.size());
  }
  detail::TensorState state = trace->state(tensor_);
  state.view = {
      state.view.memory, index_value(*trace, offsets_, "a view's address"), trace->constant(boolean, {1}), {}};
  state.sizes.clear();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Value zero = trace->integer(0), size = state.sizes.emplace_back(index_value(*trace, sizes[axis], "a size"));
    state.view.axes.push_back({zero, zero, size, index_value(*trace, strides[axis], "a stride")});
  }
  return Trace::wrap(state);
}

Window Pointer::where(const Operand& mask) const {
  Trace::OnOneLine trace(mask);
  Tile condition = trace->wrap(tile_value(*trace, mask));
  if (condition.dtype() != boolean)
    fail_at(trace->where(), "a mask must be bool, not ", condition.dtype(), "; compare it");
  Shape shape = common_shape(*trace, {trace->term(offsets_), trace->term(mask)});
  return window_at(*trace, tensor_,
                   restricted(*trace, offsets_.broadcast_to(shape), condition.broadcast_to(shape), false));
}

Tile load(const Pointer& pointer, const LoadOptions& options, SourceLine where) {
  Trace::OnOneLine trace({0, where});
  Tile loaded = load(pointer.where(options.mask));
  detail::Term mask = trace->term(options.mask), other = trace->term(options.other);
  if (!mask.value && mask.literal.bits != 0) return loaded;
  Tile filler = trace->wrap(converted(*trace, other, pointer.dtype()));
  return other.shape.empty() ? loaded.fill(filler) : tegula::where(options.mask, loaded.fill(false), filler);
}

void store(const Pointer& pointer, const Operand& value, const StoreOptions& options) {
  Trace::OnOneLine trace(value);
  store(pointer.where(options.mask), value);
}

}  // namespace tegula
