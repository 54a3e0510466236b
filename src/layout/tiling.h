// What the operations that take a Tiler have in common.
#pragma once

#include "tegula/layout.h"

namespace tegula {

inline Layout plain(const Layout& layout) { return {layout.shape(), layout.stride()}; }

inline Layout swizzled_like(const Layout& model, const Layout& layout) {
  return {model.swizzle(), model.offset(), layout};
}

using LayoutOperation = Layout (*)(const Layout&, const Layout&);

/// Applies `operation` under A's swizzle: to all of A, or to each mode for which the tiler has a layout.
Layout apply_by_mode(const Layout& a, const Tiler& tiler, LayoutOperation operation);

}  // namespace tegula
