#pragma once

#include "ir/ir.h"
#include "support/json.h"

namespace tegula::detail {

/// The lines of the author's files that `function` comes from, and a few round them. A file that is no longer where it
/// was compiled has no lines.
Json source_listing(const ir::Function& function);

}  // namespace tegula::detail
