#include "passes/lower/free_registers.h"

#include <algorithm>

#include "ir/access.h"
#include "passes/analysis/instruction_cost.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether a loop's arithmetic takes so much longer than its loads that more warps hide those better than more registers.
bool has_busy_loop(const Function& function) {
  constexpr double busy_instructions_per_byte = 2;
  return std::ranges::any_of(find_all(function.body, Code::loop), [&](const Op* loop) {
    Cost cost;
    for (const Op* op : loop->body().ops) {
      if (is_elementwise(op->code) && is_float(function.dtype(op->result()))) cost += arithmetic_cost(function, *op);
    }
    int bytes = most_bytes_loaded(function, loop->body());
    return bytes == most_bytes_loaded(function, function.body) && cost.issue > plain_instruction.issue * busy_instructions_per_byte * bytes;
  });
}

}  // namespace

void free_registers(Function& function, const Target& target) {
  bool loads_much = most_bytes_loaded(function, function.body) > target.thresholds.bytes_in_32_registers;
  // `setmaxnreg` has no effect without launch bounds, so a warp-specialised kernel always gets them.
  function.schedule.frees_registers = function.schedule.producer_warps > 0 || (loads_much && (function.schedule.batches_loads || !has_busy_loop(function)));
}

}  // namespace tegula::passes
