#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// Writes one line of a `print` to the standard output, as a GPU's printf would. `numbers` are the values of the
/// operation's `Print::numbers`.
void print_line(const Function& function, const Op& print, const std::vector<Number>& numbers);

}  // namespace tegula::ir
