// The interpreter and the simulator run one block after another, so a block that waits for a later one would never end.
#pragma once

#include "support/text.h"

namespace tegula::ir {

class SpinWatch {
 public:
  /// For each atomic load, and each write to a tensor.
  void note(bool is_atomic_load, int64_t block, SourceLine where) {
    constexpr int64_t most_loads = 100'000;
    loads_ = is_atomic_load && block == block_ ? loads_ + 1 : 0;
    block_ = block;
    if (loads_ < most_loads) return;
    fail_at(where, "deadlock: block ", block,
            " waits here for a block that has not started. Blocks start in any order, so let each take its number from "
            "an atomic counter, and wait only for lower numbers");
  }

 private:
  int64_t loads_ = 0, block_ = 0;
};

}  // namespace tegula::ir
