#include "passes/lower/drop_warnings.h"

#include "ir/builder.h"
#include "ir/dead_code.h"

namespace tegula::passes {

void drop_warnings(ir::Function& function) {
  if (find_all(function.body, ir::Code::warn_if).empty()) return;
  edit_in_place(function, [](ir::Builder& builder, ir::Op& op) {
    if (op.code != ir::Code::warn_if) builder.keep(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
