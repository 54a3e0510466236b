#include "passes/layouts/split_reductions.h"

#include <algorithm>
#include <bit>

#include "ir/builder.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Up to this many partial results are read by each thread. More are shared out among lanes.
constexpr int64_t max_partials_in_registers = 8;

Shape with_extent(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

/// The layout for the second round, in which each of those warps holds all `count` partial results.
Distribution gathered_results(const Distribution& source, int axis, int64_t count) {
  Digits digits = source.collapsed(axis).digits();
  auto lanes_wanted = count > max_partials_in_registers ? static_cast<int64_t>(std::bit_ceil<uint64_t>(count)) : 1;
  int64_t covered = 1;
  digits[Level::lanes].clear();
  for (Digit digit : source.digits()[Level::lanes]) {
    if (digit.axis == axis) {
      int64_t used = std::min(digit.extent, lanes_wanted / covered);
      digits[Level::lanes].push_back({used, axis, covered});
      covered *= used;
      digit = {digit.extent / used};
    }
    digits[Level::lanes].push_back(digit);
  }
  digits[Level::registers].insert(digits[Level::registers].begin(), {ceil_div(count, covered), axis, covered});
  return {with_extent(source.shape(), axis, count), digits};
}

constexpr const char* combining = "to combine the warps' partial results";

void split_reduction(Builder& builder, Op& op) {
  auto reduce = op.as<Reduce>();
  DType dtype = builder.function.dtype(reduce.tile);
  Distribution source = builder.function.distribution(reduce.tile);
  int64_t warps = source.parts(Level::warps, reduce.axis) * source.parts(Level::blocks, reduce.axis);
  Value result = builder.define({Code::reduce_in_warp, reduce}, dtype, source.reduced_below(Level::warps, reduce.axis));
  if (warps > 1) {
    reduce.tile = builder.define(Convert{result, {}, combining}, dtype, gathered_results(source, reduce.axis, warps));
    reduce.mask = builder.truth(true);
    result = builder.define({Code::reduce_in_warp, reduce}, dtype, source.collapsed(reduce.axis));
  }
  op.become(Convert{result});
}

/// The same registers as a tile in which `axis` is cut into two: segments, and `length` elements within each. `length`
/// must be the stride of one of that axis's digits.
Distribution with_axis_cut(const Distribution& distribution, int axis, int64_t length) {
  Digits digits = distribution.digits();
  for (Level level : all_levels) {
    for (Digit& digit : digits[level]) {
      bool is_outer = digit.axis == axis && digit.stride >= length;
      digit.stride /= is_outer ? length : 1;
      digit.axis += digit.axis >= axis && !is_outer ? 1 : 0;
    }
  }
  Shape shape = with_extent(distribution.shape(), axis, distribution.shape()[axis] / length);
  shape.insert(shape.begin() + axis + 1, length);
  return {shape, digits};
}

/// Cuts the axis into segments that each lie within one warp, and scans each. An exclusive scan of the segments' totals
/// then gives the carry into each segment.
void split_scan(Builder& builder, Op& op) {
  Distribution source = builder.function.distribution(op.result());
  auto scan = op.as<Scan>();
  int axis = scan.axis;
  int64_t padded = source.padded_extent(axis), length = padded;
  for (Level level : levels_above_lanes) {
    for (const Digit& digit : source.digits()[level]) {
      if (digit.axis == axis) length = std::min(length, digit.stride);
    }
  }
  if (length == padded) return op.become({Code::scan_in_warp, scan});
  // Padding comes after every real element, so what it holds does not matter.
  Distribution whole(with_extent(source.shape(), axis, padded), source.digits());
  Distribution cut = with_axis_cut(whole, axis, length), each = cut.collapsed(axis + 1);
  Distribution gathered = with_axis_cut(gathered_results(source, axis, padded / length), axis, 1);

  auto add = [&](OpData data, const Distribution& layout) {
    return builder.define(std::move(data), builder.function.dtype(scan.tile), layout);
  };
  Value segments = add(Reshape{add(Slice{scan.tile, axis, 0}, whole)}, cut);
  Value totals = add({Code::reduce_in_warp, Reduce{segments, builder.truth(true), axis + 1, scan.combiner}}, each);
  Scan of_totals{.tile = add(Convert{totals, {}, combining}, gathered),
                 .axis = axis,
                 .combiner = scan.combiner,
                 .is_exclusive = true};
  Value before = add({Code::scan_in_warp, of_totals}, gathered);
  Value carries = add(Broadcast{add(Convert{before, {}, combining}, each)}, cut);
  Value within = add({Code::scan_in_warp, Scan{segments, axis + 1, scan.combiner}}, cut);
  Value result = add(Reshape{add({scan.combiner, Binary{carries, within}}, cut)}, whole);
  op.become(Slice{result, axis, 0});
}

}  // namespace

void split_reductions(Function& function) {
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::reduce) split_reduction(builder, op);
    if (op.code == Code::scan) split_scan(builder, op);
    builder.keep(op);
  });
}

}  // namespace tegula::passes
