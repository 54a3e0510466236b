// A trace's life and its handles. Its variables are in variables.cpp.
#include "language/trace.h"

#include <atomic>

namespace tegula::detail {
namespace {

using ir::Value;

thread_local Trace* active_trace = nullptr;

uint32_t next_serial() {
  static std::atomic<uint32_t> last = 0;
  return ++last;
}

}  // namespace

Trace::Trace(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes)
    : Recorder(name, signature, std::move(shapes)), serial_(next_serial()), outer_(std::exchange(active_trace, this)) {}

Trace::~Trace() { active_trace = outer_; }

Trace* Trace::current() { return active_trace; }

Trace& Trace::at(SourceLine where) {
  if (active_trace == nullptr) fail_at(where, "tiles and tensors work only inside a kernel; call it through a Kernel");
  active_trace->check_unspoilt();
  if (active_trace->line_holders_ == 0) active_trace->move_to(where);
  return *active_trace;
}

void Trace::capture(Operand& operand, const Tile& tile) { operand.value_ = at(operand).read(tile).id; }

Term Trace::term(const Operand& operand) const {
  Value value{operand.value_};
  if (!value) return {operand.where_, operand.dtype_, {}, {}, {operand.bits_}};
  if (value.id >= function.value_count()) fail_at(where(), "this operand belongs to another trace");
  return {operand.where_, function.dtype(value), function.shape(value), value, {}};
}

std::vector<Term> Trace::terms(const std::vector<Operand>& operands) const {
  std::vector<Term> all;
  all.reserve(operands.size());
  for (const Operand& operand : operands) all.push_back(term(operand));
  return all;
}

const TensorValue& Trace::read(const Tensor& tensor) const {
  if (tensor.state_->trace != serial_)
    fail_at(where(), "this tensor belongs to another trace; a kernel keeps no tensor between calls");
  return tensor.state_->value;
}

Tensor Trace::wrap(TensorValue value) const {
  Tensor tensor;
  tensor.state_ = std::make_shared<TensorState>(TensorState{serial_, std::move(value)});
  return tensor;
}

Tensor Trace::tensor_of(const Window& window) const {
  std::optional<ir::View> own = function.match<ir::View>(view(window), ir::Code::window);
  if (!own) fail_at(where(), "this takes a window from tile(), window() or tiles(), not from at() or a pointer");
  TensorValue value{window.dtype(), *own, {}};
  for (int64_t axis : own->axes) value.sizes.push_back(own->highs[axis]);
  return wrap(value);
}

Window Trace::window(Value view) const {
  Window window;
  window.shape_ = function.shape(view);
  window.dtype_ = function.dtype(view);
  window.trace_ = serial_;
  window.view_ = view.id;
  return window;
}

Value Trace::view(const Window& window) const {
  if (window.trace_ != serial_)
    fail_at(where(), "this window belongs to another trace; a kernel keeps none between calls");
  return {window.view_};
}

}  // namespace tegula::detail
