#include "passes/simplify/drop_stand_ins.h"

namespace tegula::passes {

void drop_stand_ins(ir::Function& function) {
  for (ir::Op* op : find_all(function.body, ir::Code::with_gradient))
    op->become(ir::Convert{op->as<ir::StandIn>().tile});
  for (ir::Op* op : find_all(function.body, ir::Code::rescale)) op->become(ir::Convert{op->as<ir::Rescale>().tile});
}

}  // namespace tegula::passes
