#include "passes/lower/free_registers.h"

#include "ir/access.h"

namespace tegula::passes {

void free_registers(ir::Function& function, const ir::Target& target) {
  // `setmaxnreg` has no effect without launch bounds, so a warp-specialised kernel always gets them.
  function.schedule.frees_registers =
      function.schedule.producer_warps > 0 ||
      most_bytes_loaded(function, function.body) > target.thresholds.bytes_in_32_registers;
}

}  // namespace tegula::passes
