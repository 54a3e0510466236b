// The form of a traced kernel that is differentiated. It means the same, for arguments of any strides.
//
// - It has a grid, and only the host's scalars and requirements stand before that.
// - Checks, output and pinned layouts are gone.
// - Equal values are one value. A load whose gradient is wanted stands outside every loop and branch that its window
//   does not depend on, so that the gradient is summed in registers and written once.
#pragma once

#include "ir/ir.h"

namespace tegula::autodiff {

/// `wanted` has a flag for each argument.
///
/// The grid's `serial_axes` become one loop inside the block. The grid then has a new first axis, which shares that
/// loop's iterations out in parts. Their number is a new last argument.
ir::Function normal_form(const ir::Function& traced, const std::vector<bool>& wanted, const Shape& serial_axes = {});

}  // namespace tegula::autodiff
