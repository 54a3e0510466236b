#include "tegula/threads.h"

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Code;

Trace& in_threads(Trace& trace, const char* function) {
  if (!trace.in_threads()) fail_at(trace.where(), function, " works only inside threads()");
  return trace;
}

Tensor dense_buffer(Trace& trace, const ir::OpData& buffer, const ir::Type& type) {
  check_tile_shape(trace, type.shape);
  ir::Value memory = trace.emit(buffer, {type.dtype, {product(type.shape)}, type.space});
  ir::Values sizes, strides;
  for (int64_t size : type.shape) sizes.push_back(trace.integer(size));
  for (int64_t stride : dense_strides(type.shape)) strides.push_back(trace.integer(stride));
  return trace.wrap(detail::TensorValue::of(type.dtype, memory, trace.integer(0), sizes, strides));
}

}  // namespace

Threads threads(SourceLine where) { return Threads(where); }

Threads::Iterator Threads::begin() {
  Trace::at(where_).open_threads();
  is_open_ = true;
  return {this};
}

Thread Threads::thread() const {
  Trace& trace = Trace::at(where_);
  return Thread(trace.wrap(trace.emit({Code::thread_index, ir::Index{}}, {i64})));
}

void Threads::close() {
  Trace& trace = Trace::at(where_);
  is_open_ = false;
  trace.close_threads();
}

Threads::~Threads() {
  if (!is_open_ || Trace::current() == nullptr) return;
  Trace::current()->spoil_region(
      "break or return inside threads(): its body is traced once; put the rest under when()");
}

Tile Thread::lane() const { return index_ % warp_size; }
Tile Thread::warp() const { return index_ / warp_size; }

std::vector<Tile> Thread::coordinates(const Shape& shape, SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  check_tile_shape(*trace, shape);
  if (product(shape) != trace->function.threads()) {
    fail_at(where, "a block of ", trace->function.threads(), " threads does not have the shape ", shape);
  }
  std::vector<Tile> at;
  for (int64_t stride : dense_strides(shape)) at.push_back(index_ / stride % shape[at.size()]);
  return at;
}

Tensor shared(const Shape& shape, DType dtype, SourceLine where) {
  Trace& trace = Trace::at(where);
  if (trace.grid() != nullptr && trace.grid()->as<ir::Grid>().blocks > 1) trace.fix_block("shared()");
  return dense_buffer(trace, ir::SharedBuffer{}, {dtype, shape, ir::Space::shared});
}

Tensor local_array(const Shape& shape, DType dtype, SourceLine where) {
  return dense_buffer(in_threads(Trace::at(where), "local_array"), ir::LocalBuffer{}, {dtype, shape, ir::Space::local});
}

Tensor constant_array(const std::vector<Operand>& values, const Shape& shape, DType dtype, SourceLine where) {
  constexpr int64_t constant_bytes = 65536;
  Trace& trace = Trace::at(where);
  check_tile_shape(trace, shape);
  if (std::ssize(values) != product(shape))
    fail_at(where, "an array of shape ", shape, " takes ", product(shape), " values, not ", values.size());
  if (product(shape) * size_of(dtype) > constant_bytes)
    fail_at(where, "constant memory holds ", constant_bytes, " bytes; pass a larger table as an argument");
  Shape bits;
  for (const Operand& value : values) {
    detail::Term term = trace.term(value);
    if (term.value) fail_at(where, "a constant array takes C++ numbers, not tiles");
    bits.push_back(trace.function.constant(converted(trace, term, dtype)).value_or(ir::Number{}).bits);
  }
  return dense_buffer(trace, ir::ConstantBuffer{bits}, {dtype, shape, ir::Space::constant});
}

Tile ptx(const std::string& instruction, DType result, const std::vector<Operand>& operands, SourceLine where) {
  Trace& trace = Trace::at(where);
  std::vector<detail::Term> terms;
  bool has_bytes = size_of(result) == 1;
  for (const Operand& operand : operands)
    has_bytes = size_of(terms.emplace_back(trace.term(operand)).dtype) == 1 || has_bytes;
  if (has_bytes) fail_at(where, "PTX's registers have at least 16 bits; convert with to()");
  ir::Type type{result, terms.empty() ? Shape{} : common_shape(trace, terms)};
  ir::Values values;
  for (const detail::Term& term : terms)
    values.push_back(broadcast(trace, converted(trace, term, term.dtype), type.shape));
  return trace.wrap(trace.emit(ir::Assembly{values, instruction}, type));
}

void exit_if(const Operand& condition) {
  Trace& trace = Trace::at(condition);
  trace.go_on_if(trace.apply(Code::bit_not, {condition_value(trace, trace.term(condition), "exit_if")}));
}

void barrier(SourceLine where) { in_threads(Trace::at(where), "barrier").append(ir::Barrier{}); }

Tile shuffle(const Operand& value, const Operand& lane) {
  Trace& trace = in_threads(Trace::at(value), "shuffle");
  ir::Value held = tile_value(trace, trace.term(value));
  return trace.wrap(
      trace.emit(ir::Shuffle{held, index_value(trace, trace.term(lane), "a lane")}, trace.function.type(held)));
}

Tile ballot(const Operand& condition) {
  Trace& trace = in_threads(Trace::at(condition), "ballot");
  ir::Value vote = tile_value(trace, trace.term(condition));
  if (trace.function.type(vote) != ir::Type{boolean}) fail_at(trace.where(), "ballot takes a bool scalar");
  return trace.wrap(trace.emit(ir::Ballot{vote}, {u32}));
}

}  // namespace tegula
