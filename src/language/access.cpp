// Loads, stores and atomics, and the windows that index tiles and pointers make.
#include <algorithm>

#include "ir/access.h"
#include "ir/views.h"
#include "language/promotion.h"
#include "language/trace.h"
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
  return trace.function.type(memory_of_view(trace.function, trace.view(window))).space;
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

void check_index_count(const Trace& trace, const Tensor& tensor, size_t count) {
  if (static_cast<int>(count) == tensor.rank()) return;
  fail_at(trace.where(), "a tensor of rank ", tensor.rank(), " takes ", tensor.rank(), " indices, not ", count);
}

/// The access gets no mask. An `expect` states that the indices are inside, which the devices on the host check and a
/// GPU takes on trust.
Window one_element(const Tensor& tensor, const std::vector<Operand>& indices) {
  Trace::OnOneLine trace(indices[0]);
  check_index_count(*trace, tensor, indices.size());
  detail::TensorValue state = trace->read(tensor);
  ir::View& view = state.view;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    Value& coordinate = view.coordinates[state.place_of(axis)];
    coordinate = trace->apply(Code::add, {coordinate, index_value(*trace, trace->term(indices[axis]), "an index")});
  }
  Tile inside = trace->wrap(trace->truth(true));
  for (size_t i = 0; i < view.coordinates.size(); ++i) {
    Tile position = trace->wrap(view.coordinates[i]);
    inside = inside && trace->wrap(view.lows[i]) <= position && position < trace->wrap(view.highs[i]);
  }
  trace->append(ir::Expect{.condition = trace->read(inside), .message = "an index is out of bounds"});
  return trace->window(trace->emit({Code::element, view}, {state.dtype, {}, ir::Space::view}));
}

Tile update(Atomic kind, const Window& window, const Operand& value, const Operand* expected = nullptr) {
  Trace& trace = Trace::at(value);
  DType dtype = window.dtype();
  if (size_of(dtype) < 4 && !(kind == Atomic::add && is_half(dtype))) {
    fail_at(trace.where(), "this atomic operation takes elements of 32 or 64 bits, not ", dtype);
  }
  if (space_of(trace, window) == ir::Space::local)
    fail_at(trace.where(), "a thread's own array needs no atomic operation");
  ir::AtomicView atomic{trace.view(window), value_for(trace, window, value), {}, kind};
  bool scatters = trace.in_threads() ||
                  (!window.shape().empty() && trace.function.defined_by(atomic.view, Code::window) == nullptr);
  if (scatters && ir::combiner_of(kind)) trace.specialise_on_capacity(memory_of_view(trace.function, atomic.view));
  if (expected != nullptr) atomic.expected = value_for(trace, window, *expected);
  return trace.wrap(trace.emit(atomic, {dtype, window.shape()}));
}

Tile update_bits(Atomic kind, const Window& window, const Operand& value) {
  if (is_float(window.dtype()))
    fail_at(Trace::at(value).where(), "this atomic operation takes integers, not ", window.dtype());
  return update(kind, window, value);
}

}  // namespace

Tile load(const Window& window, SourceLine where) {
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.emit(ir::LoadView{trace.view(window)}, {window.dtype(), window.shape()}));
}

void store(const Window& window, const Operand& value) {
  Trace& trace = Trace::at(value);
  trace.append(ir::StoreView{trace.view(window), value_for(trace, window, value)});
}

Tile atomic_add(const Window& window, const Operand& value) { return update(Atomic::add, window, value); }
Tile atomic_min(const Window& window, const Operand& value) { return update(Atomic::min, window, value); }
Tile atomic_max(const Window& window, const Operand& value) { return update(Atomic::max, window, value); }
Tile atomic_and(const Window& window, const Operand& value) { return update_bits(Atomic::bit_and, window, value); }
Tile atomic_or(const Window& window, const Operand& value) { return update_bits(Atomic::bit_or, window, value); }
Tile atomic_xor(const Window& window, const Operand& value) { return update_bits(Atomic::bit_xor, window, value); }
Tile atomic_exchange(const Window& window, const Operand& value) { return update(Atomic::exchange, window, value); }

Tile atomic_compare_exchange(const Window& window, const Operand& expected, const Operand& value) {
  return update(Atomic::compare_exchange, window, value, &expected);
}

Tile atomic_load(const Window& window, SourceLine where) { return update(Atomic::load, window, {false, where}); }
void atomic_store(const Window& window, const Operand& value) { update(Atomic::store, window, value); }

void release_fence(SourceLine where) { Trace::at(where).append({Code::release_fence, ir::Fence{}}); }
void acquire_fence(SourceLine where) { Trace::at(where).append({Code::acquire_fence, ir::Fence{}}); }

Window Tensor::at(const std::vector<Operand>& indices, SourceLine where) const {
  Trace::OnOneLine trace(indices.empty() ? Operand(0, where) : indices[0]);
  check_index_count(*trace, *this, indices.size());
  detail::TensorValue state = trace->read(*this);
  Shape shape = common_shape(*trace, trace->terms(indices));
  for (int axis = 0; axis < rank(); ++axis) {
    Value& coordinate = state.view.coordinates[state.place_of(axis)];
    Tile positions = trace->wrap(coordinate) + integer_tile(*trace, indices[axis], "indices");
    // Match the rank but do not broadcast, so that an index that varies along one axis still gives an edge along that
    // axis.
    Shape own = positions.shape();
    if (!own.empty()) own.insert(own.begin(), shape.size() - own.size(), 1);
    coordinate = trace->read(positions.reshape(own));
  }
  return trace->window(trace->emit({Code::gather, state.view}, {state.dtype, shape, ir::Space::view}));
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
  return {*this, trace->wrap(first_offset(*trace, trace->read(*this)))};
}

Pointer& Pointer::operator=(const Pointer& other) & {
  if (this == &other) return *this;
  if (Trace::read_anywhere(tensor_).view.memory != Trace::read_anywhere(other.tensor_).view.memory)
    tensor_ = other.tensor_;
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
  Value offset = index_value(*trace, trace->term(offsets_), "a view's address");
  ir::Values own_sizes, own_strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    own_sizes.push_back(index_value(*trace, trace->term(sizes[axis]), "a size"));
    own_strides.push_back(index_value(*trace, trace->term(strides[axis]), "a stride"));
  }
  auto state =
      detail::TensorValue::of(dtype(), trace->read(tensor_).view.memory, trace->integer(0), own_sizes, own_strides);
  state.view.offset = offset;
  return trace->wrap(state);
}

Window Pointer::where(const Operand& mask) const {
  Trace::OnOneLine trace(mask);
  Tile condition = trace->wrap(tile_value(*trace, trace->term(mask)));
  if (condition.dtype() != boolean)
    fail_at(trace->where(), "a mask must be bool, not ", condition.dtype(), "; compare it");
  Shape shape = common_shape(*trace, {trace->term(offsets_), trace->term(mask)});
  ir::Pointers pointers{trace->read(tensor_).view.memory, trace->read(offsets_.broadcast_to(shape)),
                        trace->read(condition.broadcast_to(shape))};
  return trace->window(trace->emit(pointers, {dtype(), shape, ir::Space::view}));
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
