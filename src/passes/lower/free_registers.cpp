#include "passes/lower/free_registers.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "passes/analysis/instruction_cost.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Whether more warps would hide the latency of a loop's loads better than more registers. That is so if the loop is
/// ragged, and so mostly short, or if its arithmetic takes much longer than its loads.
bool prefers_warps(const Function& function) {
  constexpr double busy_instructions_per_byte = 2;
  return std::ranges::any_of(find_all(function.body, Code::loop), [&](const Op* loop) {
    Cost cost;
    for (const Op* op : loop->body().ops) {
      if (is_elementwise(op->code) && is_float(function.dtype(op->result()))) cost += arithmetic_cost(function, *op);
    }
    int bytes = most_bytes_loaded(function, loop->body());
    bool is_busy = cost.issue > plain_instruction.issue * busy_instructions_per_byte * bytes;
    return bytes == most_bytes_loaded(function, function.body) && (is_busy || is_ragged(function, *loop));
  });
}

}  // namespace

void free_registers(Function& function, const Target& target) {
  bool loads_much = most_bytes_loaded(function, function.body) > target.thresholds.bytes_in_32_registers;
  // `setmaxnreg` has no effect without launch bounds, so a warp-specialised kernel always gets them.
  function.schedule.frees_registers = function.schedule.producer_warps > 0 ||
                                      (loads_much && (function.schedule.batches_loads || !prefers_warps(function)));
}

}  // namespace tegula::passes
