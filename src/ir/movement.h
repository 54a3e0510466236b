// Reading the operations that only move elements.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

Value source_of(const OpData& movement);
/// The source's axis that this axis of the result runs along. Not for a reshape or an unfold.
int source_axis(const OpData& movement, int axis);
/// How far into the source the result starts along an axis. Only a slice gives anything but 0.
int64_t start_along(const OpData& movement, int axis);
/// For each axis of an unfold's result: the source's axis that it runs along, and how far a step takes it there.
std::vector<std::pair<int, int64_t>> unfolded_axes(const Unfold& unfold);
/// The coordinates in the source of the result's element at `coordinates`.
Shape source_coordinates(const Function& function, const Op& movement, const Shape& coordinates);

/// Whether it is a conversion to a layout that is already fixed.
bool is_pin(const OpData& op);

}  // namespace tegula::ir
