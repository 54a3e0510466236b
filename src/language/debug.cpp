#include "tegula/debug.h"

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula {

using detail::Trace;
using ir::Code;

void print(const std::string& label, const Operand& tile) {
  Trace::OnOneLine trace(tile);
  Tile value = trace->wrap(tile_value(*trace, trace->term(tile)));
  ir::Print line{trace->truth(true), {}};
  std::string& format = line.format;
  auto add_list = [&](const char* before, const ir::Values& numbers, const char* after) {
    if (!numbers.empty()) format += cat(before, joined(std::vector<std::string>(numbers.size(), "%lld"), ","), after);
    line.numbers.insert(line.numbers.end(), numbers.begin(), numbers.end());
  };
  if (const ir::Op* grid = trace->grid()) add_list("block (", grid->body().arguments, ") ");
  if (trace->in_threads()) add_list("thread ", {trace->emit({Code::thread_index, ir::Index{}}, {i64})}, " ");
  for (char c : label) format += c == '%' ? "%%" : cat(c);
  ir::Values coordinates;
  for (int axis = 0; axis < value.rank(); ++axis) {
    Shape along(value.rank(), 1);
    along[axis] = value.size(axis);
    coordinates.push_back(trace->read(arange(along[axis]).reshape(along).broadcast_to(value.shape())));
  }
  add_list("[", coordinates, "]");
  DType dtype = value.dtype(), wide = is_float(dtype) ? f64 : dtype == u64 ? u64 : i64;
  line.numbers.push_back(trace->read(value.to(wide)));
  format += cat(" = ", dtype == f64 ? "%.17g" : wide == f64 ? "%.9g" : wide == u64 ? "%llu" : "%lld", '\n');
  trace->append(line);
}

void assert_that(const Operand& condition, const std::string& message) {
  Trace::OnOneLine trace(condition);
  Tile holds = trace->wrap(tile_value(*trace, trace->term(condition)));
  if (holds.dtype() != boolean)
    fail_at(trace->where(), "assert_that takes bools, not ", holds.dtype(), "; compare them");
  trace->append(
      ir::Expect{.condition = trace->read(amin(holds.fill(true))), .is_checked_on_gpu = true, .message = message});
}

}  // namespace tegula
