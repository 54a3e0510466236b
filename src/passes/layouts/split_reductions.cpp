#include "passes/layouts/split_reductions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/builder.h"
#include "ir/dead_code.h"
#include "ir/formula.h"
#include "passes/analysis/layout_cost.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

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

/// The layout that a reduce-scatter leaves. In each round of shuffles, a lane gives half of its results to its partner
/// and combines the other half, so the lanes that lay along `axis` come to stand for a thread's results. Only those
/// lanes that are left over still lie along it, and its elements are numbered anew.
Distribution with_results_scattered(const Distribution& source, int axis) {
  Distribution in_warps = source.reduced_below(Level::warps, axis);
  Digits digits = in_warps.digits();
  int64_t left_over = 1;
  digits[Level::lanes].clear();
  for (const Digit& digit : source.digits()[Level::lanes]) {
    if (digit.axis != axis) digits[Level::lanes].push_back(digit);
    for (int64_t bit = 1; digit.axis == axis && bit < digit.extent; bit *= 2) {
      auto results =
          std::ranges::find_if(digits[Level::registers], [](const Digit& each) { return each.extent % 2 == 0; });
      if (results == digits[Level::registers].end()) {
        digits[Level::lanes].push_back({2, axis, std::exchange(left_over, 2 * left_over)});
        continue;
      }
      digits[Level::lanes].push_back({2, results->axis, results->stride});
      *results = {results->extent / 2, results->axis, 2 * results->stride};
    }
  }
  for (Level level : levels_above_lanes) {
    for (Digit& digit : digits[level]) digit.stride *= digit.axis == axis ? left_over : 1;
  }
  return {with_extent(source.shape(), axis, left_over * in_warps.shape()[axis]), digits};
}

constexpr const char* combining = "to combine the warps' partial results";

void split_reduction(Builder& builder, Op& op) {
  auto reduce = op.as<Reduce>();
  DType dtype = builder.function.dtype(reduce.tile);
  Distribution source = builder.function.distribution(reduce.tile);
  int64_t warps = source.parts(Level::warps, reduce.axis) * source.parts(Level::blocks, reduce.axis);
  if (scatters_results(source, reduce.axis, dtype)) {
    source = with_results_scattered(source, reduce.axis);
  } else if (int64_t results = column_results(source, reduce.axis, dtype); results > 1) {
    builder.function.remark(op.where, "each of a thread's ", results, " results takes shuffles of its own here: lanes ",
                            "can share them out only if that number is even");
  }
  Value result = builder.define({Code::reduce_in_warp, reduce}, dtype, source.reduced_below(Level::warps, reduce.axis));
  if (warps > 1) {
    reduce.tile = builder.define(Convert{result, {}, combining}, dtype, gathered_results(source, reduce.axis, warps));
    reduce.mask = builder.truth(true);
    result = builder.define({Code::reduce_in_warp, reduce}, dtype, source.collapsed(reduce.axis));
  }
  op.become(Convert{result});
}

/// For the partial results that `source` leaves along `axis`: whether each has any real element behind it.
Value are_real(Builder& builder, const Distribution& source, int axis) {
  Distribution partial = source.reduced_below(Level::warps, axis);
  int64_t count = partial.shape()[axis];
  Value mask = builder.truth(true);
  for (int64_t part = 0; part < count; ++part) {
    Holder first = partial.holder(with_extent(Shape(source.shape().size()), axis, part));
    if (source.contains(source.coordinates(first))) continue;
    mask = builder.both(mask, builder.apply(Code::not_equal, builder.iota(count), part));
  }
  return builder.function.constant(mask) ? mask : builder.along(mask, axis, partial.shape());
}

/// Gives all the tiles of a reduction by the author's own function.
Values split_own_reduction(Builder& builder, Reduce reduce) {
  Distribution source = builder.function.distribution(reduce.tile);
  Distribution partial = source.reduced_below(Level::warps, reduce.axis);
  if (int64_t results = column_results(source, reduce.axis, builder.function.dtype(reduce.tile)); results > 1) {
    builder.function.remark(builder.where, "each of a thread's ", results, " results takes shuffles of its own here: ",
                            "lanes share them out only in the built-in reductions");
  }
  auto in_warp = [&](const Distribution& layout) {
    Values results;
    for (reduce.gives = 0; reduce.gives < std::ssize(reduce.tiles); ++reduce.gives) {
      DType dtype = builder.function.dtype(reduce.tiles[reduce.gives]);
      results.push_back(builder.define({Code::reduce_in_warp, reduce}, dtype, layout));
    }
    return results;
  };
  reduce.tiles = in_warp(partial);
  int64_t warps = partial.shape()[reduce.axis];
  if (warps == 1) return reduce.tiles;
  Distribution gathered = gathered_results(source, reduce.axis, warps);
  for (Value& tile : reduce.tiles)
    tile = builder.define(Convert{tile, {}, combining}, builder.function.dtype(tile), gathered);
  reduce.tile = reduce.tiles[0];
  reduce.mask = are_real(builder, source, reduce.axis);
  return in_warp(source.collapsed(reduce.axis));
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
class ScanSplitter {
 public:
  ScanSplitter(Builder& builder, const Op& op)
      : builder_(builder),
        function_(builder.function),
        scan_(op.as<Scan>()),
        axis_(scan_.axis),
        source_(function_.distribution(op.result())),
        padded_(source_.padded_extent(axis_)) {}

  /// Gives all the scan's tiles.
  Values run() {
    int64_t length = segment_length(source_, axis_);
    if (length == padded_) return scanned(scan_.tiles, axis_, Prefix::inclusive, source_);
    Distribution whole(with_extent(source_.shape(), axis_, padded_), source_.digits());
    Values tiles = on_each(Slice{{}, axis_, 0}, scan_.tiles, whole);
    // In a forward scan, padding comes after every real element, so what it holds does not matter.
    if (scan_.is_reverse && padded_ > source_.shape()[axis_]) pad_with_identities(tiles, whole);
    return on_each(Slice{{}, axis_, 0}, in_segments(tiles, whole, length), source_);
  }

 private:
  Values on_each(const OpData& movement, Values tiles, const Distribution& layout) {
    for (Value& tile : tiles) tile = builder_.define(movement.with({tile}), function_.dtype(tile), layout);
    return tiles;
  }

  Values scanned(const Values& tiles, int axis, Prefix prefix, const Distribution& layout) {
    Scan part = scan_;
    part.tiles = tiles;
    part.axis = axis;
    part.prefix = prefix;
    Values results;
    for (part.gives = 0; part.gives < std::ssize(tiles); ++part.gives)
      results.push_back(builder_.define({Code::scan_in_warp, part}, function_.dtype(tiles[part.gives]), layout));
    return results;
  }

  void pad_with_identities(Values& tiles, const Distribution& whole) {
    Value is_real = builder_.along(builder_.apply(Code::less, builder_.iota(padded_), source_.shape()[axis_]), axis_,
                                   whole.shape());
    for (size_t i = 0; i < tiles.size(); ++i)
      tiles[i] = builder_.define(Select{is_real, tiles[i], scan_.identities[i]}, function_.dtype(tiles[i]), whole);
  }

  Values in_segments(const Values& tiles, const Distribution& whole, int64_t length) {
    Distribution cut = with_axis_cut(whole, axis_, length), each = cut.collapsed(axis_ + 1);
    Distribution gathered = with_axis_cut(gathered_results(source_, axis_, padded_ / length), axis_, 1);
    Values segments = on_each(Reshape{}, tiles, cut);
    Values totals = on_each(Convert{{}, {}, combining}, scanned(segments, axis_ + 1, Prefix::total, each), gathered);
    Values before = on_each(Convert{{}, {}, combining}, scanned(totals, axis_, Prefix::exclusive, gathered), each);
    Values carries = on_each(Broadcast{}, before, cut), within = scanned(segments, axis_ + 1, Prefix::inclusive, cut);
    Values results =
        Formula::of(function_, scan_)
            .run(combiner_inputs(carries, within, scan_.captured),
                 [&](const Formula::Step& step, const Values& operands) { return apply(step, operands, cut); });
    // A combiner may give a scalar that it has captured.
    for (Value& result : results) {
      if (function_.shape(result).empty())
        result = builder_.define(Convert{builder_.broadcast(result, cut.shape())}, function_.dtype(result), cut);
    }
    return on_each(Reshape{}, results, whole);
  }

  Value apply(const Formula::Step& step, const Values& operands, const Distribution& layout) {
    if (std::ranges::all_of(operands, [&](Value operand) { return function_.shape(operand).empty(); }))
      return builder_.make({step.code, operands}, {step.dtype});
    return builder_.define({step.code, operands}, step.dtype, layout);
  }

  Builder& builder_;
  Function& function_;
  Scan scan_;
  int axis_;
  Distribution source_;
  int64_t padded_;
};

}  // namespace

void split_reductions(Function& function) {
  // The operations that give different tiles of one result are split only once.
  struct Split {
    const Region* region;
    OpData first;
    Values results;
  };
  std::vector<Split> splits;
  auto tiles_of = [&](Builder& builder, const Op& op) {
    OpData first = giving_the_first(op);
    for (const Split& split : splits) {
      if (split.region == &builder.region() && split.first == first) return split.results;
    }
    Values results =
        op.code == Code::scan ? ScanSplitter(builder, op).run() : split_own_reduction(builder, op.as<Reduce>());
    splits.push_back({&builder.region(), first, results});
    return results;
  };
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::scan) {
      op.become(Convert{tiles_of(builder, op)[op.as<Scan>().gives]});
    } else if (op.code == Code::reduce && op.as<Reduce>().is_own()) {
      op.become(Convert{tiles_of(builder, op)[op.as<Reduce>().gives]});
    } else if (op.code == Code::reduce) {
      split_reduction(builder, op);
    }
    builder.keep(op);
  });
  if (!splits.empty()) remove_dead_code(function);
}

}  // namespace tegula::passes
