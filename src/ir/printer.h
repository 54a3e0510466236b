#pragma once

#include <string>

#include "ir/ir.h"

namespace tegula::ir {

/// The function as text, one operation a line. Values are numbered in order and constants stand in place, so the
/// text depends on the program alone.
std::string to_string(const Function& function, bool with_lines = false);
std::string to_string(Space space);
std::string to_string(const Type& type);

}  // namespace tegula::ir
