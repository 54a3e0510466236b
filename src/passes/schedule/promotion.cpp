#include "passes/schedule/promotion.h"

#include <algorithm>

#include "ir/tma.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Changes `window` so that TMA copies the promoted tile. Returns what stands in the way, if anything does.
const char* adapt(Builder& builder, TmaWindow& window, const Promotion& promotion) {
  const Function& function = builder.function;
  const auto& [view, format, uses, is_read] = promotion;
  std::optional<std::array<Shape, 2>> axes = view.merged_axes();
  if (!axes || (*axes)[format.inner] != Shape{window.order[0]})
    return "its rows in shared memory are not the window's own, along its stride of 1";
  Shape order = (*axes)[1 - format.inner];
  order.insert(order.begin(), window.order[0]);
  std::ranges::copy_if(window.order, std::back_inserter(order),
                       [&](int64_t axis) { return window.extents[axis] == 1; });
  window.order = order;
  bool is_one_box = format.rows() <= max_box_extent && format.rows() == view.shape()[1 - format.inner];
  bool is_whole_panels = format.panel_width() <= max_box_extent &&
                         format.panel_width() * size_of(format.dtype) % vector_bytes == 0 &&
                         (format.row_bytes == 0 || format.rows() % swizzle_rows == 0);
  if (!is_whole_panels || !(is_one_box || (is_matrix(window) && format.row_bytes > 0)))
    return "its tile does not make whole boxes";

  // TMA brings the tensor's own elements where a mask would give zeros. That is harmless only in the rows and columns
  // that end up absent from every dot's result, or in its padding.
  std::array<bool, 2> needs_zeros{is_read, is_read};
  for (const OperandUse& use : uses) {
    int depth = use.depth_axis();
    if (Fragments(function, *use.dot).depth != view.shape()[depth])
      return "its tile's depth is not a multiple of 32 bytes";
    needs_zeros[depth] = true;
    if (!use.dot->as<Dot>().keeps_edges(use.side)) needs_zeros[1 - depth] = true;
  }
  for (int axis = 0; axis < 2; ++axis) {
    if (!needs_zeros[axis] && (*axes)[axis].size() == 1) window.usable[(*axes)[axis][0]] = builder.truth(true);
  }
  return nullptr;
}

Value window_for(Builder& builder, const Target& target, const Op& op, const Promotion& promotion) {
  Function& function = builder.function;
  if (function.schedule.producer_warps == 0) return {};
  const char* reason =
      "it is not a window of at most 4 axes with one stride of 1, whose start and other strides are multiples of 16 "
      "bytes";
  if (Value tma = op.as<Load>().tma) {
    auto window = function.definition<TmaWindow>(tma);
    reason = adapt(builder, window, promotion);
    if (reason == nullptr && !is_always_usable(function, window))
      function.remark(op.where, "threads copy each tile of this load that has an edge which TMA cannot clip");
    if (reason == nullptr) return builder.intern(window, descriptor_type);
  }
  if (promotion.format.bytes() > target.thresholds.small_tile_bytes)
    function.remark(op.where, "this load uses cp.async and not TMA, because ", reason);
  return {};
}

}  // namespace

AsyncLoad describe_copy(Builder& builder, const Target& target, const Op& op, const Promotion& promotion) {
  const Function& function = builder.function;
  auto load = op.as<Load>();
  const SharedFormat& format = promotion.format;
  Value offsets = promotion.view.to_matrix(builder, load.offsets), mask = promotion.view.to_matrix(builder, load.mask);
  for (int axis = 0; axis < 2; ++axis) {
    Value is_real = builder.apply(Code::less, builder.iota(format.shape[axis]), function.shape(offsets)[axis]);
    offsets = builder.slice(offsets, axis, 0, format.shape[axis]);
    mask = builder.both(builder.slice(mask, axis, 0, format.shape[axis]),
                        builder.along(is_real, axis, function.shape(offsets)));
  }
  return {load.memory, offsets, mask, window_for(builder, target, op, promotion), format.inner, format.row_bytes};
}

}  // namespace tegula::passes
