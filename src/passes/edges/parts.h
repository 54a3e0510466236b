// Which of a block's loads and stores can touch the same elements. That shows in their views' coordinates, which
// `resolve_edges` is the last pass to see. It keeps the answer on each access, and `insert_barriers` uses it.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

struct Part {
  int number = 0;
  ir::Overlap overlap = ir::Overlap::unknown;
};

/// For the `load_view`s and `store_view`s about which something is known, and matters.
std::map<const ir::Op*, Part> find_parts(const ir::Function& traced);

}  // namespace tegula::passes
