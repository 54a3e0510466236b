// The functions that authors pass to `scan` and `reduce`, as formulas.
#pragma once

#include "ir/formula.h"
#include "language/trace.h"

namespace tegula::detail {

/// Calls `combine` on two lists of new values with the types of `models`, and gives what it has recorded.
ir::Region record_combiner(Trace& trace, const ir::Values& models, const Combiner& combine);

/// The values from outside that the recorded function uses.
ir::Values captured_by(const ir::Region& recorded);

/// `recorded` may hold only elementwise operations, and movements that leave every element as it is.
ir::Formula formula_of(const ir::Function& function, const ir::Region& recorded);

}  // namespace tegula::detail
