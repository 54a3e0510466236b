#include "passes/simplify/drop_trees.h"

#include <algorithm>

#include "ir/dead_code.h"
#include "ir/tile_forms.h"

namespace tegula::passes {

void drop_trees(ir::Function& function) {
  bool has_dropped = false;
  for (ir::Op* op : find_all(function.body, ir::Code::reduce)) {
    op->edit<ir::Reduce>([&](ir::Reduce& reduce) {
      if (!reduce.tree) return;
      has_dropped = true;
      reduce.tree = {};
      // A recomputable tile, such as a count of ones, has no layout for the others to follow.
      auto held = std::ranges::find_if(reduce.tiles, [&](ir::Value tile) { return !function[tile].recomputable; });
      if (held != reduce.tiles.end()) reduce.tile = *held;
    });
  }
  if (has_dropped) remove_dead_code(function);
}

}  // namespace tegula::passes
