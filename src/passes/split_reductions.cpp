#include "passes/split_reductions.h"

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

/// One element along the axis for each warp that held a part of it.
Distribution partial_results(const Distribution& source, int axis) {
  Digits digits = source.collapsed(axis).digits();
  int64_t count = 1;
  for (Level level : levels_above_lanes) {
    for (Digit& digit : digits[level] = source.digits()[level]) {
      if (digit.axis != axis) continue;
      digit.stride = count;
      count *= digit.extent;
    }
  }
  return {with_extent(source.shape(), axis, count), digits};
}

/// All `count` partial results in each of those warps.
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

Value add(Builder& builder, Code code, const Values& operands, const Shape& attributes,
          const Distribution& distribution) {
  Op& added = builder.append(code, operands, attributes, {{builder.function.dtype(operands[0]), distribution.shape()}});
  if (code == Code::convert) added.text = "to combine the warps' partial results";
  builder.function[added.result()].distribution = distribution;
  return added.result();
}

void split_reduction(Builder& builder, Op& op) {
  Distribution source = builder.function.distribution(op.operands[0]);
  int64_t warps = source.parts(Level::warps, op.axis()) * source.parts(Level::blocks, op.axis());
  Value result = add(builder, Code::reduce_in_warp, op.operands, op.attributes, partial_results(source, op.axis()));
  if (warps > 1) {
    Value gathered = add(builder, Code::convert, {result}, {}, gathered_results(source, op.axis(), warps));
    result =
        add(builder, Code::reduce_in_warp, {gathered, builder.truth(true)}, op.attributes, source.collapsed(op.axis()));
  }
  op = {Code::convert, {result}, {}, op.where, op.results};
}

/// The same registers, with `axis` as two. The second has `length` elements, which is where one of its digits starts.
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

/// The axis is cut into segments that each lie within a warp. Each gets the total of those before it.
void split_scan(Builder& builder, Op& op) {
  Distribution source = builder.function.distribution(op.result());
  int axis = op.axis();
  int64_t combiner = op.attributes[1], padded = source.padded_extent(axis), length = padded;
  for (Level level : levels_above_lanes) {
    for (const Digit& digit : source.digits()[level]) {
      if (digit.axis == axis) length = std::min(length, digit.stride);
    }
  }
  if (length == padded) {
    op.code = Code::scan_in_warp;
    return op.attributes.push_back(0);
  }
  // Padding comes after every real element, so what it holds does not matter.
  Distribution whole(with_extent(source.shape(), axis, padded), source.digits());
  Distribution cut = with_axis_cut(whole, axis, length), each = cut.collapsed(axis + 1);
  Distribution gathered = with_axis_cut(gathered_results(source, axis, padded / length), axis, 1);

  Value segments = add(builder, Code::reshape, {add(builder, Code::slice, op.operands, {axis, 0}, whole)}, {}, cut);
  Value totals = add(builder, Code::reduce_in_warp, {segments, builder.truth(true)}, {axis + 1, combiner}, each);
  Value before = add(builder, Code::scan_in_warp, {add(builder, Code::convert, {totals}, {}, gathered)},
                     {axis, combiner, 1}, gathered);
  Value carries = add(builder, Code::broadcast, {add(builder, Code::convert, {before}, {}, each)}, {}, cut);
  Value within = add(builder, Code::scan_in_warp, {segments}, {axis + 1, combiner, 0}, cut);
  Value result =
      add(builder, Code::reshape, {add(builder, static_cast<Code>(combiner), {carries, within}, {}, cut)}, {}, whole);
  op = {Code::slice, {result}, {axis, 0}, op.where, op.results};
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
