// Turns tiles with offsets and masks into C++ loops, for the host's compiler to vectorise.
#pragma once

#include "ir/ir.h"

namespace tegula::cpu {

/// Runs the grid's indices from `first` up to `last`. `parameters` are `ir::parameters_of`'s values. Returns 0, or one
/// more than the number of the `expect` that failed, in the order of `ir::walk`. Loops call `goes_on(context)` now and
/// then, and it returns 0 at once if that is false.
using Entry = int (*)(const int64_t* parameters, int64_t first, int64_t last, void* tiles, bool (*goes_on)(void*),
                      void* context);
inline constexpr const char* entry_name = "run_blocks";

struct Emitted {
  std::string source;
  /// The memory that a thread needs for `tiles`, aligned to 64 bytes.
  int64_t tile_bytes;
};
Emitted emit(const ir::Function& masked);

}  // namespace tegula::cpu
