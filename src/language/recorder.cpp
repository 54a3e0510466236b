// A recorder's arguments and operations. Its regions are in recorder_regions.cpp.
#include "language/recorder.h"

#include <algorithm>
#include <numeric>

#include "ir/views.h"
#include "language/traps.h"

namespace tegula::detail {

using ir::ArgumentAxis;
using ir::Code;
using ir::Value;

TensorValue TensorValue::of(DType dtype, Value memory, Value zero, const ir::Values& sizes, const ir::Values& strides) {
  ir::Values zeros(sizes.size(), zero);
  Shape axes(sizes.size());
  std::iota(axes.begin(), axes.end(), 0);
  return {dtype, {memory, {}, zeros, zeros, sizes, strides, axes}, sizes};
}

Value first_offset(Recorder& recorder, const TensorValue& tensor) {
  const ir::View& view = tensor.view;
  Value offset = view.offset ? Value(view.offset) : recorder.integer(0);
  for (const Shape& places : {dropped_axes(view), view.axes}) {
    for (int64_t i : places)
      offset =
          recorder.apply(Code::add, {offset, recorder.apply(Code::multiply, {view.coordinates[i], view.strides[i]})});
  }
  return offset;
}

Recorder::Recorder(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes)
    : function(name, signature), builder_(function, function.body), shapes_(std::move(shapes)) {}

ir::Function Recorder::finish() {
  ensure(regions_.empty(), "a region was begun and never ended");
  warn_of_precision(*this);
  // The author has had those of the forward kernel, and did not write the rest.
  if (function.is_derived) function.warnings.clear();
  return std::move(function);
}

void Recorder::warn(SourceLine where, const std::string& text) {
  auto is_same = [&](const Warning& other) { return other.where.line == where.line && other.text == text; };
  if (std::none_of(function.warnings.begin(), function.warnings.end(), is_same))
    function.warnings.push_back({where, text});
}

TensorValue Recorder::tensor_argument(int index) {
  const ir::ArgumentTraits& traits = function.signature.arguments[index];
  int first = traits.same_as;
  Value memory = builder_.intern({Code::memory, ir::Argument{first}}, {traits.dtype, {}, ir::Space::global});
  ir::Values sizes, strides;
  for (int axis = 0; axis < traits.rank; ++axis) {
    sizes.push_back(builder_.intern({Code::size, ArgumentAxis{first, axis}}, {i64}));
    strides.push_back(builder_.intern({Code::stride, ArgumentAxis{first, axis}}, {i64}));
  }
  return TensorValue::of(traits.dtype, memory, integer(0), sizes, strides);
}

Value Recorder::scalar_argument(int index) {
  return builder_.intern({Code::scalar, ir::Argument{index}}, {function.signature.arguments[index].dtype});
}

bool Recorder::has_f64_tensors() const {
  return std::any_of(function.signature.arguments.begin(), function.signature.arguments.end(), [](const auto& each) {
    return each.kind == ir::ArgumentTraits::Kind::tensor && each.dtype == f64;
  });
}

int64_t Recorder::constant_size(Value size) {
  if (auto number = function.constant(size)) return number->bits;
  auto own = function.match<ArgumentAxis>(size, Code::size);
  if (!own) fail_at(where(), "constant_size needs an argument's own axis, not one narrowed at run time");
  return function.guards.emplace_back(ir::SizeGuard{own->argument, own->axis, shapes_[own->argument][own->axis]}).size;
}

void Recorder::specialise_on_equality(Value a, Value b) {
  if (!a || !b) return;
  auto first = function.match<ArgumentAxis>(a, Code::size), second = function.match<ArgumentAxis>(b, Code::size);
  if (!first || !second) return;
  bool are_equal = shapes_[first->argument][first->axis] == shapes_[second->argument][second->axis];
  function.equalities.push_back({first->argument, first->axis, second->argument, second->axis, are_equal});
}

void Recorder::specialise_on_capacity(Value memory) {
  auto own = function.match<ir::Argument>(memory, Code::memory);
  if (!own || std::ranges::count(function.capacities, own->argument, &ir::CapacityGuard::argument) > 0) return;
  function.capacities.push_back({own->argument, ir::CapacityGuard::capacity_for(product(shapes_[own->argument]),
                                                                                size_of(function.dtype(memory)))});
}

ir::Op& Recorder::append(ir::OpData data, const std::vector<ir::Type>& results) {
  for (Value operand : data.operands) check_visible(operand);
  last_then_.reset();
  ir::Op& op = builder_.append(std::move(data), results);
  check_size(op);
  return op;
}

Value Recorder::apply(Code code, const ir::Values& operands) {
  return emit({code, operands}, ir::elementwise_type(function, code, operands));
}

void Recorder::check_size(const ir::Op& op) {
  // Chains are limited because several passes follow them by recursion, and could overflow the stack.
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

void Recorder::check_visible(Value value, int region) const {
  auto escaped = escaped_.find(value);
  if (escaped == escaped_.end() || escaped->second.region == region) return;
  fail_at(where(), "this uses a value that was made inside the range or when at ", escaped->second.where,
          " and escapes it; give a tile a value before that line, and assign to it inside");
}

void Recorder::check_usable(Value tile) const {
  if (tile.id < first_thread_value_ && !function.shape(tile).empty()) {
    fail_at(where(),
            "this tile is spread over the whole block, so one thread cannot use it; store it to shared() first");
  }
  check_visible(tile);
}

}  // namespace tegula::detail
