// The IR as text, which parser.h reads back:
//
//   kernel sums
//   tensor dtype=f32 strides="unit"             a line for each argument: tensor, scalar or constant
//   schedule shared_bytes=16                    and for what the passes have decided
//   warps=1 {
//     %0 = memory argument=0 : global f32
//     %1 = iota : i64[32]
//     %2 = load %0, %1, true : f32[32] <lanes 32:1@0>
//     %3 = loop 0, 8 initial=[%2] : f32[32] <lanes 32:1@0> (%4: i64, %5: f32[32] <lanes 32:1@0>) {
//       %6 = multiply %5, f32(0.5) : f32[32] <lanes 32:1@0>
//       yield %6
//     }
//   }
//
// An operation's operands come first, with their names if it has more than four. Optional operands, lists and
// attributes always have their names from forms.h, and are left out if they have their default. Constants stand in
// place, and an integer with no type is an i64. After a type can come a layout (see distribution.h), `distinct`, and
// `in [min, max]` where a pass knew more than the operands show.
#pragma once

#include <string>

#include "ir/ir.h"

namespace tegula::ir {

/// Values are numbered in order, so the text depends on the program alone. The author's lines become comments.
std::string to_string(const Function& function, bool with_lines = false);
std::string to_string(Space space);
std::string to_string(const Type& type);

}  // namespace tegula::ir
