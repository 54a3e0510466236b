#pragma once

#include <string_view>

#include "ir/ir.h"

namespace tegula::ir {

/// Reads what printer.h describes. Values may have any names, such as `%mask`. Each operation is built just as it is
/// written, and gets its line in the text as its source line. A mistake of syntax is an Error; the rest is for
/// `verify`.
Function parse(std::string_view text);

}  // namespace tegula::ir
