// A tile-shaped window on a tensor. It keeps coordinates, not just addresses, so that edges can be found from it.
// Element c is present if `valid` holds and low <= origin + c < high on every axis. It lies at
// memory[offset + the sum of (origin + c) * stride].
#pragma once

#include <vector>

#include "ir/ir.h"

namespace tegula::ir {

inline constexpr const char* skipped_store_warning =
    "this store skips elements inside its window, because an index of a gather was outside its tensor, and where() "
    "does not make such an element present; say what it counts as, for example load(x.at(i)).fill(0)";

struct View {
  struct Axis {
    Value origin, low, high, stride;
  };
  Value memory, offset, valid;
  std::vector<Axis> axes;

  static View from_operands(const Values& operands) {
    View view{operands[0], operands[1], operands[2], {}};
    for (size_t i = 3; i < operands.size(); i += 4) {
      view.axes.push_back({operands[i], operands[i + 1], operands[i + 2], operands[i + 3]});
    }
    return view;
  }

  Values operands() const {
    Values values{memory, offset, valid};
    for (const Axis& axis : axes) values.insert(values.end(), {axis.origin, axis.low, axis.high, axis.stride});
    return values;
  }
};

}  // namespace tegula::ir
