#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// The coordinates in a movement's operand of the result's element at `coordinates`.
Shape source_coordinates(const Function& function, const Op& movement, const Shape& coordinates);

}  // namespace tegula::ir
