// Updates that any number of threads and blocks may make to one element. Each takes its value as `store` does, skips
// what is absent, and returns the elements as they were before. They order no other access.
//
// They work on integers of 32 and 64 bits, f32 and f64. `atomic_add` also takes f16 and bf16.
#pragma once

#include "tegula/tensor.h"

namespace tegula {

Tile atomic_add(const Window& window, const Operand& value);
/// Both propagate NaN.
Tile atomic_min(const Window& window, const Operand& value);
Tile atomic_max(const Window& window, const Operand& value);
Tile atomic_exchange(const Window& window, const Operand& value);
/// Writes `value` where the element has the very bits of `expected`.
Tile atomic_compare_exchange(const Window& window, const Operand& expected, const Operand& value);

}  // namespace tegula
