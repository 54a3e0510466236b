// Turns a view's coordinates into a tile of offsets, and its bounds into edges.
#pragma once

#include "passes/edges/presence.h"

namespace tegula::passes {

/// A view whose dropped axes have been folded into one offset and one condition.
struct FoldedView {
  FoldedView(ir::Builder& builder, const ir::View& view);

  struct Axis {
    ir::Value coordinate, low, high, stride;
  };
  ir::Value memory, offset, valid;
  /// The axes that were not dropped.
  std::vector<Axis> axes;
};

struct Addresses {
  ir::Value offsets;
  Presence presence;
};

/// Called for each edge of a window. `inside` is the mask `origin + i < bound` for an upper edge, and `origin + i >=
/// bound` for a lower one.
using EdgeListener = std::function<void(ir::Value inside, ir::Value origin, ir::Value bound, bool is_upper)>;

/// In each of these, `given` is the presence of the view's scalar operands.
Addresses of_window(ir::Builder& builder, const FoldedView& view, const Shape& shape, Presence given,
                    const EdgeListener& listener);
/// `indices` is the presence of each axis's coordinate.
Addresses of_gather(ir::Builder& builder, const FoldedView& view, const Shape& shape, Presence given,
                    const std::vector<Presence>& indices);
Addresses of_element(ir::Builder& builder, const FoldedView& view, Presence given);

/// Makes the elements absent at which `condition`, a scalar or a tile, is false.
void restrict_to(ir::Builder& builder, Presence& presence, ir::Value condition, bool is_surprising);

}  // namespace tegula::passes
