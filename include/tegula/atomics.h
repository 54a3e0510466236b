// Updates that any number of threads and blocks may make to one element. Each takes its value as `store` does, skips
// what is absent, and returns the elements as they were before. They order no other access, unless fences go with them.
//
// They work on integers of 32 and 64 bits, f32 and f64. `atomic_add` also takes f16 and bf16.
#pragma once

#include "tegula/tensor.h"

namespace tegula {

Tile atomic_add(const Window& window, const Operand& value);
/// Both propagate NaN.
Tile atomic_min(const Window& window, const Operand& value);
Tile atomic_max(const Window& window, const Operand& value);
/// These three take integers only.
Tile atomic_and(const Window& window, const Operand& value);
Tile atomic_or(const Window& window, const Operand& value);
Tile atomic_xor(const Window& window, const Operand& value);

Tile atomic_exchange(const Window& window, const Operand& value);
/// Writes `value` where the element has the very bits of `expected`.
Tile atomic_compare_exchange(const Window& window, const Operand& expected, const Operand& value);

/// A load and a store that may meet other threads' atomic operations. A loop can wait on such a load.
Tile atomic_load(const Window& window, SourceLine where = SourceLine());
void atomic_store(const Window& window, const Operand& value);

/// These pass data from one block to another. The first block writes the data, calls `release_fence`, and then changes
/// an element atomically. The second sees that change by an atomic operation, calls `acquire_fence`, and may then
/// touch the data. Inside `threads`, each orders only its own thread's accesses, and those that barriers order with it.
void release_fence(SourceLine where = SourceLine());
void acquire_fence(SourceLine where = SourceLine());

}  // namespace tegula
