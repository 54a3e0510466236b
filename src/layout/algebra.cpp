// Coalescing, composition, complement and the inverses. Their laws stand in tegula/layout.h.
#include <algorithm>

#include "layout/checked.h"
#include "layout/tiling.h"
#include "support/text.h"
#include "tegula/layout.h"

namespace tegula {
namespace {

struct Mode {
  int64_t extent, stride;
  /// What one step of this mode adds to the layout's one-dimensional coordinate.
  int64_t position = 0;
};

/// The innermost modes, left to right, without those of extent 1.
std::vector<Mode> flat_modes(const Layout& layout) {
  std::vector<int64_t> extents = layout.shape().flattened(), strides = layout.stride().flattened();
  std::vector<Mode> modes;
  int64_t position = 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] > 1) modes.push_back({extents[i], strides[i], position});
    position *= extents[i];
  }
  return modes;
}

std::vector<Mode> modes_by_stride(const Layout& layout, const char* operation) {
  if (layout != plain(layout)) fail(operation, " is not defined for the swizzled layout ", layout);
  std::vector<Mode> modes = flat_modes(layout);
  std::stable_sort(modes.begin(), modes.end(), [](const Mode& a, const Mode& b) {
    return std::pair(a.stride, a.extent) < std::pair(b.stride, b.extent);
  });
  if (!modes.empty() && modes[0].stride < 0) fail(operation, " is not defined for the negative stride in ", layout);
  return modes;
}

Layout from_flat(const std::vector<Mode>& modes) {
  if (modes.empty()) return {1, 0};
  std::vector<Layout> layouts;
  layouts.reserve(modes.size());
  for (const Mode& mode : modes) layouts.emplace_back(mode.extent, mode.stride);
  return layouts.size() == 1 ? layouts[0] : Layout::of_modes(layouts);
}

std::vector<Mode> coalesced_modes(const Layout& layout) {
  std::vector<Mode> merged;
  for (const Mode& mode : flat_modes(layout)) {
    if (!merged.empty() && checked_product(merged.back().extent, merged.back().stride) == mode.stride) {
      merged.back().extent *= mode.extent;
    } else {
      merged.push_back(mode);
    }
  }
  return merged;
}

/// Composes A with each mode of B in turn. That is only right while the modes' digits in A add up without a carry.
class Composer {
 public:
  Composer(const Layout& a, const Layout& b) : a_(a), b_(b), modes_(coalesced_modes(a)) {
    if (modes_.empty()) modes_.push_back({1, 0});
    largest_digits_.resize(modes_.size());
  }

  Layout compose(const Layout& part) {
    if (!part.shape().is_list()) return compose_flat(part.shape().value(), part.stride().value());
    std::vector<Layout> modes;
    modes.reserve(part.rank());
    for (int i = 0; i < part.rank(); ++i) modes.push_back(compose(part.mode(i)));
    return Layout::of_modes(modes);
  }

 private:
  Layout compose_flat(int64_t count, int64_t step) {
    if (step == 0) return {count, 0};
    if (step < 0 && count > 1 && modes_.size() > 1) refuse(cat("the stride ", step, " is negative"));
    std::vector<Mode> result;
    for (size_t i = 0; i + 1 < modes_.size(); ++i) {
      int64_t extent = modes_[i].extent;
      int64_t taken = steps_within(extent, count, step);
      if (taken > 1) result.push_back({taken, checked_product(step, modes_[i].stride)});
      largest_digits_[i] += (taken - 1) * step;
      if (largest_digits_[i] >= extent) {
        refuse(cat("the second's modes overlap, and together overrun the first's mode of extent ", extent));
      }
      count /= taken;
      step = ceil_div(step, extent);
    }
    if (count > 1 || result.empty()) result.push_back({count, checked_product(step, modes_.back().stride)});
    return from_flat(result);
  }

  /// How many of `count` steps of `step` are taken inside one mode of A.
  int64_t steps_within(int64_t extent, int64_t count, int64_t step) const {
    if ((count - 1) * step < extent) return count;
    if (step % extent == 0) return 1;
    if (extent % step != 0)
      refuse(cat("the stride ", step, " neither divides nor is a multiple of the extent ", extent));
    if (count % (extent / step) != 0) {
      refuse(cat("a mode of ", count, " steps does not split into runs of ", extent / step));
    }
    return extent / step;
  }

  [[noreturn]] void refuse(const std::string& reason) const { fail("cannot compose ", a_, " with ", b_, ": ", reason); }

  const Layout& a_;
  const Layout& b_;
  std::vector<Mode> modes_;
  std::vector<int64_t> largest_digits_;
};

}  // namespace

Layout coalesce(const Layout& a) { return swizzled_like(a, from_flat(coalesced_modes(a))); }

Layout composition(const Layout& a, const Tiler& b) {
  return apply_by_mode(a, b, [](const Layout& outer, const Layout& inner) {
    if (inner != plain(inner)) fail("cannot compose ", outer, " with ", inner, ": only the first may be swizzled");
    return Composer(outer, inner).compose(inner);
  });
}

Layout complement(const Layout& a, int64_t extent) {
  if (extent < 1) fail("a complement's extent must be positive, not ", extent);
  std::vector<Mode> gaps;
  int64_t span = 1;
  for (const Mode& mode : modes_by_stride(a, "complement")) {
    if (mode.stride == 0) continue;
    if (mode.stride < span)
      fail(a, " has no complement: its mode of stride ", mode.stride, " interleaves with another");
    gaps.push_back({mode.stride / span, span});
    span = checked_product(mode.extent, mode.stride);
  }
  gaps.push_back({ceil_div(extent, span), span});
  return coalesce(from_flat(gaps));
}

Layout right_inverse(const Layout& a) {
  std::vector<Mode> inverse;
  int64_t span = 1;
  for (const Mode& mode : modes_by_stride(a, "right_inverse")) {
    if (mode.stride != span) continue;
    inverse.push_back({mode.extent, mode.position});
    span *= mode.extent;
  }
  return coalesce(from_flat(inverse));
}

Layout left_inverse(const Layout& a) {
  std::vector<Mode> inverse;
  Mode below{1, 1, 0};
  for (const Mode& mode : modes_by_stride(a, "left_inverse")) {
    if (mode.stride / below.stride < below.extent) fail(a, " has no left inverse: its modes overlap or interleave");
    if (mode.stride % below.stride != 0) {
      fail(a, " has no left inverse: the stride ", mode.stride, " is not a multiple of the stride ", below.stride);
    }
    inverse.push_back({mode.stride / below.stride, below.position});
    below = mode;
  }
  inverse.push_back({below.extent, below.position});
  return coalesce(from_flat(inverse));
}

}  // namespace tegula
