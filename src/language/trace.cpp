// A trace's life, its handles and its operations. Its regions are in regions.cpp.
#include "language/trace.h"

#include <algorithm>
#include <atomic>

#include "language/traps.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using ir::Code;
using ir::Value;

thread_local Trace* active_trace = nullptr;

uint32_t next_serial() {
  static std::atomic<uint32_t> last = 0;
  return ++last;
}

}  // namespace

Trace::Trace(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes)
    : function(name, signature),
      serial_(next_serial()),
      outer_(std::exchange(active_trace, this)),
      builder_(function, function.body),
      shapes_(std::move(shapes)) {}

Trace::~Trace() { active_trace = outer_; }

Trace* Trace::current() { return active_trace; }

Trace& Trace::at(SourceLine where) {
  if (active_trace == nullptr) fail_at(where, "tiles and tensors work only inside a kernel; call it through a Kernel");
  active_trace->check_open();
  if (active_trace->line_holders_ == 0) active_trace->builder_.where = where;
  return *active_trace;
}

Tensor Trace::tensor_argument(int index) {
  const ir::ArgumentTraits& traits = function.signature.arguments[index];
  int64_t first = traits.same_as;
  Value memory = builder_.intern(Code::memory, {traits.dtype, {}, ir::Space::global}, {}, {first});
  TensorState state{serial_, traits.dtype, {memory, integer(0), builder_.truth(true), {}}, {}};
  for (int axis = 0; axis < traits.rank; ++axis) {
    Value size = state.sizes.emplace_back(builder_.intern(Code::size, {i64}, {}, {first, axis}));
    state.view.axes.push_back({integer(0), integer(0), size, builder_.intern(Code::stride, {i64}, {}, {first, axis})});
  }
  return wrap(state);
}

Tile Trace::scalar_argument(int index) {
  return wrap(builder_.intern(Code::scalar, {function.signature.arguments[index].dtype}, {}, {index}));
}

ir::Function Trace::finish() {
  check_open();
  warn_of_precision(*this);
  return std::move(function);
}

void Trace::warn(SourceLine where, const std::string& text) {
  auto is_same = [&](const Warning& other) { return other.where.line == where.line && other.text == text; };
  if (std::none_of(function.warnings.begin(), function.warnings.end(), is_same))
    function.warnings.push_back({where, text});
}

void Trace::declare(Tile& tile) {
  if (active_trace == nullptr) return;
  tile.trace_ = active_trace->serial_;
  tile.variable_ = static_cast<int>(active_trace->variables_.size());
  active_trace->variables_.emplace_back();
}

void Trace::assign(Tile& tile, const Tile& from) {
  Trace* trace = active_trace;
  if (trace == nullptr || from.trace_ != trace->serial_) {
    // Using it will say what is wrong.
    tile.trace_ = from.trace_;
    tile.variable_ = from.variable_;
    return;
  }
  if (tile.trace_ != trace->serial_) declare(tile);
  trace->touch(from.variable_);
  trace->touch(tile.variable_);
  trace->variables_[tile.variable_] = trace->variables_[from.variable_];
}

Value Trace::read(const Tile& tile) {
  if (tile.variable_ >= 0 && tile.trace_ != serial_) {
    fail_at(where(), "this tile belongs to another trace; a kernel keeps no tile between calls");
  }
  if (tile.variable_ < 0 || !variables_[tile.variable_]) fail_at(where(), "this tile was never given a value");
  const ir::Value held = variables_[tile.variable_];
  if (held.id < first_thread_value_ && !function.shape(held).empty()) {
    fail_at(where(),
            "this tile is spread over the whole block, so one thread cannot use it; store it to shared() first");
  }
  touch(tile.variable_);
  check_visible(variables_[tile.variable_]);
  return variables_[tile.variable_];
}

Tile Trace::wrap(Value value) {
  Tile tile;
  variables_[tile.variable_] = value;
  return tile;
}

void Trace::capture(Operand& operand, const Tile& tile) { operand.value_ = at(operand).read(tile).id; }

Term Trace::term(const Operand& operand) const {
  Value value{operand.value_};
  if (!value) return {operand.where_, operand.dtype_, {}, {}, {operand.bits_}};
  if (value.id >= function.value_count()) fail_at(where(), "this operand belongs to another trace");
  return {operand.where_, function.dtype(value), function.shape(value), value, {}};
}

const TensorState& Trace::state(const Tensor& tensor) const {
  if (tensor.state_->trace != serial_) {
    fail_at(where(), "this tensor belongs to another trace; a kernel keeps no tensor between calls");
  }
  return *tensor.state_;
}

Tensor Trace::wrap(TensorState state) {
  Tensor tensor;
  tensor.state_ = std::make_shared<TensorState>(std::move(state));
  return tensor;
}

Tensor Trace::tensor_of(const Window& window) const {
  const ir::Op* op = function.defined_by(view(window), Code::view);
  if (op == nullptr)
    fail_at(where(), "this takes a window from tile(), window() or tiles(), not from at() or a pointer");
  TensorState state{serial_, window.dtype(), ir::View::from_operands(op->operands), {}};
  for (const ir::View::Axis& axis : state.view.axes) state.sizes.push_back(axis.high);
  return wrap(state);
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

ir::Op& Trace::append(Code code, ir::Values operands, Shape attributes, const std::vector<ir::Type>& results) {
  for (Value operand : operands) check_visible(operand);
  last_then_.reset();
  ir::Op& op = builder_.append(code, std::move(operands), std::move(attributes), results);
  check_size(op);
  return op;
}

void Trace::check_size(const ir::Op& op) {
  // Several passes follow a chain of arithmetic by recursion.
  constexpr int max_operations = 100'000, max_chain = 8192;
  const char* advice = "; a C++ loop is unrolled, so make the longest one a range()";
  if (++operations_ > max_operations)
    fail_at(where(), "this kernel has more than ", max_operations, " operations", advice);
  if (!is_elementwise(op.code) && !is_movement(op.code)) return;
  chains_.resize(function.value_count());
  int& length = chains_[op.result().id];
  for (Value operand : op.operands) length = std::max(length, chains_[operand.id] + 1);
  if (length > max_chain)
    fail_at(where(), "this tile comes from a chain of more than ", max_chain, " operations", advice);
}

Value Trace::emit(Code code, const ir::Type& type, ir::Values operands, Shape attributes) {
  return append(code, std::move(operands), std::move(attributes), {type}).result();
}

Value Trace::apply(Code code, const ir::Values& operands) {
  return emit(code, ir::elementwise_type(function, code, operands), operands);
}

int64_t Trace::constant_size(Value size) {
  if (auto number = function.constant(size)) return number->bits;
  const ir::Op* parameter = function.defined_by(size, Code::size);
  if (parameter == nullptr)
    fail_at(where(), "constant_size needs an argument's own axis, not one narrowed at run time");
  auto argument = static_cast<int>(parameter->attributes[0]), axis = static_cast<int>(parameter->attributes[1]);
  return function.guards.emplace_back(ir::SizeGuard{argument, axis, shapes_[argument][axis]}).size;
}

void Trace::specialise_on_equality(Value a, Value b) {
  const ir::Op* first = a ? function.defined_by(a, Code::size) : nullptr;
  const ir::Op* second = b ? function.defined_by(b, Code::size) : nullptr;
  if (first == nullptr || second == nullptr) return;
  auto part = [](const ir::Op* size, int i) { return static_cast<int>(size->attributes[i]); };
  bool holds = shapes_[part(first, 0)][part(first, 1)] == shapes_[part(second, 0)][part(second, 1)];
  function.equalities.push_back({part(first, 0), part(first, 1), part(second, 0), part(second, 1), holds});
}

}  // namespace tegula::detail
