#include "tegula/threads.h"

#include "language/promotion.h"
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

}  // namespace

Threads threads(SourceLine where) { return Threads(where); }

Threads::Iterator Threads::begin() {
  Trace::at(where_).open_threads();
  is_open_ = true;
  return {this};
}

Thread Threads::thread() const {
  Trace& trace = Trace::at(where_);
  return Thread(trace.wrap(trace.emit(Code::thread_index, {i64}, {})));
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
  check_tile_shape(trace, shape);
  ir::Value memory = trace.emit(Code::shared_buffer, {dtype, {product(shape)}, ir::Space::shared}, {}, {0, 1});
  ir::Value zero = trace.integer(0);
  detail::TensorState state{trace.serial(), dtype, {memory, zero, trace.constant(boolean, {1}), {}}, {}};
  for (int64_t stride : dense_strides(shape)) {
    ir::Value size = state.sizes.emplace_back(trace.integer(shape[state.sizes.size()]));
    state.view.axes.push_back({zero, zero, size, trace.integer(stride)});
  }
  return Trace::wrap(state);
}

void barrier(SourceLine where) { in_threads(Trace::at(where), "barrier").append(Code::barrier, {}); }

Tile shuffle(const Operand& value, const Operand& lane) {
  Trace& trace = in_threads(Trace::at(value), "shuffle");
  ir::Value held = tile_value(trace, value);
  return trace.wrap(
      trace.emit(Code::shuffle, trace.function.type(held), {held, index_value(trace, lane, "a lane")}, {0}));
}

Tile ballot(const Operand& condition) {
  Trace& trace = in_threads(Trace::at(condition), "ballot");
  ir::Value vote = tile_value(trace, condition);
  if (trace.function.type(vote) != ir::Type{boolean}) fail_at(trace.where(), "ballot takes a bool scalar");
  return trace.wrap(trace.emit(Code::ballot, {u32}, {vote}));
}

}  // namespace tegula
