// Division and product, in their three groupings.
#include "layout/tiling.h"

#include "layout/checked.h"
#include "support/text.h"

namespace tegula {
namespace {

/// Regroups ((tile0,rest0), (tile1,rest1), ...) as ((tile0,tile1), (rest0,rest1,...)).
Layout zipped(const Layout& logical, const Tiler& tiler) {
  if (tiler.whole()) return logical;
  if (tiler.modes().empty()) return swizzled_like(logical, Layout::of_modes({Layout(1, 0), plain(logical)}));
  std::vector<Layout> tiles, rests;
  for (int i = 0; i < logical.rank(); ++i) {
    Layout mode = plain(logical).mode(i);
    if (i < std::ssize(tiler.modes())) {
      Layout pair = zipped(mode, tiler.modes()[i]);
      tiles.push_back(pair.mode(0));
      mode = pair.mode(1);
    }
    rests.push_back(mode);
  }
  return swizzled_like(logical, Layout::of_modes({Layout::of_modes(tiles), Layout::of_modes(rests)}));
}

Layout with_rest_unpacked(const Layout& pair) {
  std::vector<Layout> modes{plain(pair).mode(0)};
  Layout rest = plain(pair).mode(1);
  for (int i = 0; i < rest.rank(); ++i) modes.push_back(rest.mode(i));
  return swizzled_like(pair, Layout::of_modes(modes));
}

}  // namespace

Layout apply_by_mode(const Layout& a, const Tiler& tiler, LayoutOperation operation) {
  if (tiler.whole()) return swizzled_like(a, operation(plain(a), *tiler.whole()));
  if (tiler.modes().empty()) return a;
  if (std::ssize(tiler.modes()) > a.rank()) {
    fail("the tiler has ", tiler.modes().size(), " modes, but ", a, " has only ", a.rank());
  }
  std::vector<Layout> modes;
  for (int i = 0; i < a.rank(); ++i) {
    Layout mode = plain(a).mode(i);
    modes.push_back(i < std::ssize(tiler.modes()) ? apply_by_mode(mode, tiler.modes()[i], operation) : mode);
  }
  return swizzled_like(a, Layout::of_modes(modes));
}

Layout logical_divide(const Layout& a, const Tiler& b) {
  return apply_by_mode(a, b, [](const Layout& whole, const Layout& tile) {
    return composition(whole, Layout::of_modes({tile, complement(tile, whole.size())}));
  });
}

Layout logical_product(const Layout& a, const Tiler& b) {
  if (a != plain(a)) fail("a product is not defined for the swizzled layout ", a);
  return apply_by_mode(a, b, [](const Layout& tile, const Layout& pattern) {
    Layout copies = complement(tile, checked_product(tile.size(), pattern.cosize()));
    return Layout::of_modes({tile, composition(copies, pattern)});
  });
}

Layout zipped_divide(const Layout& a, const Tiler& b) { return zipped(logical_divide(a, b), b); }
Layout tiled_divide(const Layout& a, const Tiler& b) { return with_rest_unpacked(zipped_divide(a, b)); }
Layout zipped_product(const Layout& a, const Tiler& b) { return zipped(logical_product(a, b), b); }
Layout tiled_product(const Layout& a, const Tiler& b) { return with_rest_unpacked(zipped_product(a, b)); }

}  // namespace tegula
