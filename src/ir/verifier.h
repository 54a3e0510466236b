#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Checks scopes, that the dialect allows each operation, and each operation's rule in verifier_rules.h. A failure is
/// an internal error. `after` names the pass that is to blame.
void verify(const Function& function, Dialect dialect, std::string_view after = {});

}  // namespace tegula::ir
