// Reading the views of a trace.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// The places in the view's lists of the axes that `x[i]` has dropped. Each has one fixed coordinate.
Shape dropped_axes(const View& view);
/// For a value that a `View` or `Pointers` defines.
Value memory_of_view(const Function& function, Value view);
/// For a `load_view`, a `store_view` or an `atomic_view`.
Value memory_of_access(const Function& function, const Op& access);
/// The memories that a trace stores to, or updates atomically.
std::set<Value> written_memories(const Function& function);
/// The one axis along which a gather's index varies, if there is just one. Its bounds then make an edge along that
/// axis.
std::optional<int> only_long_axis(const Shape& shape);

/// Shared by `resolve_edges` and the interpreter, which both detect such stores.
inline constexpr const char* skipped_store_warning =
    "this store skips elements inside its window, because they come from outside a tensor, and where() does not make "
    "such an element present; say what it counts as, for example load(...).fill(0)";

}  // namespace tegula::ir
