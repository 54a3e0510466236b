// Comes before every source of the library, whose symbols are otherwise hidden, so that only the public API is
// exported.
#pragma once

// The public headers name these, but do not define them.
#pragma GCC visibility push(hidden)
namespace tegula::detail {
class KernelCache;
class Storage;
class Trace;
class TunerState;
struct ArrayAccess;
struct Explanation;
struct KernelAccess;
struct StreamAccess;
struct TensorState;
}  // namespace tegula::detail
#pragma GCC visibility pop

#pragma GCC visibility push(default)
#include "tegula/export.h"
#include "tegula/tegula.h"
#pragma GCC visibility pop
