#include "passes/analysis/access_pattern.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ir/access.h"
#include "ir/parameters.h"
#include "passes/analysis/access_cost.h"
#include "support/numbers.h"

namespace tegula::passes {

AccessPattern AccessPattern::of(const ir::Function& function, const ir::Op& op,
                                const std::vector<Contiguity>& analysis) {
  ir::Access access(op);
  return {function.shape(access.data), analysis[access.offsets.id], size_of(function.dtype(access.data)),
          max_vector_width(function, access.memory), !function[access.offsets].recomputable};
}

AccessPattern AccessPattern::dense(const Shape& shape, int element_bytes) {
  Contiguity line{{{product(shape), 1}}, ir::vector_bytes};
  return {shape, reshaped(line, {product(shape)}, shape), element_bytes, ir::vector_bytes / element_bytes};
}

std::vector<int> AccessPattern::axes_by_stride() const {
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  auto key = [&](int axis) {
    int64_t stride = offsets.axes[axis].stride;
    return std::pair(shape[axis] == 1, stride == 0 || stride == INT64_MIN ? INT64_MAX : std::abs(stride));
  };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
  return order;
}

int64_t AccessPattern::vector_width() const {
  if (shape.empty()) return 1;
  int axis = axes_by_stride()[0];
  if (offsets.axes[axis].stride != 1) return 1;
  int64_t width = std::min<int64_t>(max_width, offsets.alignment(axis)), run = offsets.axes[axis].run;
  // A long contiguous axis keeps the full width even if that does not divide its length: the layout pads the axis, and
  // lowering splits the last vector.
  return run == shape[axis] && run >= warp_size * width ? width : power_of_two_in(run, width);
}

AccessPattern AccessPattern::merged() const {
  if (shape.empty()) return *this;
  int last = axes_by_stride()[0], first = last + 1;
  int64_t elements = 1;
  while (first > 0 &&
         (shape[first - 1] == 1 || offsets.axes[first - 1] == Contiguity::Axis{shape[first - 1], elements})) {
    elements *= shape[--first];
  }
  Shape flat = shape;
  if (first <= last) {
    std::fill(flat.begin() + first, flat.begin() + last, 1);
    flat[last] = elements;
  }
  return {flat, reshaped(offsets, shape, flat), element_bytes, max_width, is_gathered};
}

GlobalCost AccessPattern::cost(const Distribution& distribution, bool stores) const {
  // The real addresses are unknown, so make some up: runs lie far apart, and are only as aligned as is known.
  int64_t misalignment = offsets.divisor < max_width ? offsets.divisor : 0;
  int64_t run_distance = int64_t{1} << 32;
  // But a tile whose rows are narrower than a sector almost always spans its tensor's rows, as in an (N,3) tensor.
  int fastest = shape.empty() ? 0 : axes_by_stride()[0];
  if (!shape.empty() && !is_gathered && offsets.axes[fastest] == Contiguity::Axis{shape[fastest], 1} &&
      shape[fastest] * element_bytes <= ir::vector_bytes)
    run_distance = shape[fastest];
  auto address_of = [&](const Shape& at) {
    int64_t run_number = 0, within = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Contiguity::Axis& steps = offsets.axes[axis];
      run_number = run_number * ceil_div(shape[axis], steps.run) + at[axis] / steps.run;
      within += at[axis] % steps.run * (steps.stride % ir::narrow_limit);
    }
    return run_number * run_distance + misalignment + within;
  };
  // A load can be shifted into place, but a store is only as wide as its known alignment.
  int width =
      stores && !shape.empty() ? static_cast<int>(std::min<int64_t>(max_width, offsets.alignment(fastest))) : max_width;
  return global_cost(warp_addresses(distribution, stores, address_of), element_bytes, width, stores);
}

std::string AccessPattern::why_narrow(int64_t bytes) const {
  std::string start = cat("moves ", bytes, " bytes at a time, not ", ir::vector_bytes, ", because ");
  int axis = axes_by_stride()[0], full_width = ir::vector_bytes / element_bytes;
  const Contiguity::Axis& steps = offsets.axes[axis];
  if (steps.stride != 1) return start + "no axis of the tile is known to have a stride of 1";
  if (max_width < full_width)
    return cat(start, "its tensor does not start at a multiple of ", ir::vector_bytes, " bytes");
  if (offsets.alignment(axis) < full_width && steps.run >= full_width) {
    return cat(start, "its offsets are not known to be multiples of ", full_width,
               " elements: look at the other strides and the tile's start");
  }
  if (steps.run % full_width != 0) return cat(start, "the tile's elements are adjacent in runs of ", steps.run);
  return start + "its layout or its mask gives a thread no more adjacent elements";
}

}  // namespace tegula::passes
