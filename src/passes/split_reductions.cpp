#include "passes/split_reductions.h"

#include <algorithm>
#include <bit>

#include "ir/builder.h"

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
  digits[Level::warps] = source.digits()[Level::warps];
  int64_t count = 1;
  for (Digit& digit : digits[Level::warps]) {
    if (digit.axis != axis) continue;
    digit.stride = count;
    count *= digit.extent;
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

void split(Builder& builder, Op& op) {
  Function& function = builder.function;
  auto add = [&](Code code, const Values& operands, const Distribution& distribution) -> Op& {
    Op& added = builder.append(code, operands, code == Code::convert ? Shape{} : op.attributes,
                               {{function.dtype(op.result()), distribution.shape()}});
    function[added.result()].distribution = distribution;
    return added;
  };
  Distribution source = function.distribution(op.operands[0]);
  int64_t warps = source.parts(Level::warps, op.axis());
  Value result = add(Code::reduce_in_warp, op.operands, partial_results(source, op.axis())).result();
  if (warps > 1) {
    Op& gathered = add(Code::convert, {result}, gathered_results(source, op.axis(), warps));
    gathered.text = "to combine the warps' partial results";
    result = add(Code::reduce_in_warp, {gathered.result(), builder.truth(true)}, source.collapsed(op.axis())).result();
  }
  op.code = Code::convert;
  op.operands = {result};
  op.attributes = {};
}

}  // namespace

void split_reductions(Function& function) {
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::reduce) split(builder, op);
    builder.keep(op);
  });
}

}  // namespace tegula::passes
