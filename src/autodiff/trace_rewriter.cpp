#include "autodiff/trace_rewriter.h"

#include "ir/control.h"

namespace tegula::autodiff {

using namespace ir;

void TraceRewriter::rewrite(const Op& op) {
  if (!op.regions.empty()) return Rewriter::rewrite(op);
  if (op.code != Code::constant && !is_parameter(op.code)) return replace(op, mapped(op));
  map(op.result(), builder.intern(op, source.type(op.result())));
}

Value TraceRewriter::plain(Code code, const Values& operands) {
  return builder.define({code, operands}, elementwise_type(output, code, operands));
}

Value TraceRewriter::converted(Value tile, DType dtype) {
  return output.dtype(tile) == dtype ? tile : builder.define({Code::cast, Cast{tile}}, {dtype, output.shape(tile)});
}

Value TraceRewriter::filled(Value tile) {
  return builder.define(Fill{tile, builder.constant(output.dtype(tile), {})}, output.type(tile));
}

Value TraceRewriter::covering(Value size, int64_t extent) {
  return plain(Code::divide, {plain(Code::add, {size, builder.integer(extent - 1)}), builder.integer(extent)});
}

void TraceRewriter::rewrite_grid_as(const Op& op, const Grid& grid, const std::function<void(const Values&)>& start) {
  Region body;
  builder.enter(body, Code::grid);
  for (Value extent : grid.extents) builder.grid_index(extent);
  map(op.body().arguments, body.arguments);
  start(body.arguments);
  rewrite_ops(op.body());
  builder.leave();
  builder.append_with_body(grid, body);
}

Values TraceRewriter::copy_loop(const Op& op, const Values& initial,
                                const std::function<Values(const Values&)>& start) {
  auto loop = mapped(op).as<Loop>();
  loop.initial = initial;
  Region body;
  builder.enter(body);
  builder.loop_index(loop);
  for (Value value : initial) builder.argument(output.type(value));
  map(op.body().arguments, body.arguments);
  Values further = start({body.arguments.begin() + std::ssize(op.body().arguments), body.arguments.end()});
  rewrite_ops(op.body());
  body.yields = mapped(op.body().yields);
  body.yields.insert(body.yields.end(), further.begin(), further.end());
  builder.leave();
  Values results = builder.append_with_body(loop, body).results;
  map(op.results, results);
  return results;
}

Value TraceRewriter::from_host(Value value) {
  std::map<Value, Value> copies;
  // An operand is older than its user, so the set has them in an order in which they can be copied.
  for (Value each : sources_of(source, {value})) {
    const Op& op = *source[each].definition;
    Values operands;
    for (Value operand : op.operands) operands.push_back(copies.at(operand));
    copies[each] = builder.intern(op.with(operands), source.type(each));
  }
  return copies.at(value);
}

Value TraceRewriter::slot_in(int argument, const Values& indices, const Type& type) {
  View view{
      builder.intern({Code::memory, Argument{argument}}, {type.dtype, {}, Space::global}), {}, indices, {}, {}, {}};
  // The indices are inside, so a bound would only cost a mask.
  view.highs.assign(indices.size(), builder.integer(INT64_MAX));
  for (int64_t extent : type.shape) {
    view.axes.push_back(std::ssize(view.highs));
    view.coordinates.push_back(builder.integer(0));
    view.highs.push_back(builder.integer(extent));
  }
  for (int axis = 0; axis < std::ssize(view.highs); ++axis) {
    view.lows.push_back(builder.integer(0));
    view.strides.push_back(builder.intern({Code::stride, ArgumentAxis{argument, axis}}, {i64}));
  }
  return builder.define({type.shape.empty() ? Code::element : Code::window, view},
                        {type.dtype, type.shape, Space::view});
}

std::set<Value> sources_of(const Function& function, Values values) {
  std::set<Value> found;
  auto add = [&](const Values& more) { values.insert(values.end(), more.begin(), more.end()); };
  while (!values.empty()) {
    const Op* op = function[values.back()].definition;
    bool is_new = found.insert(values.back()).second;
    values.pop_back();
    if (!is_new || op == nullptr) continue;
    add(op->operands);
    for (const Region& region : op->regions) {
      add(region.yields);
      for (const Op* stop : find_all(region, Code::last_iteration)) add(stop->operands);
    }
  }
  return found;
}

Shape axes_ignored_by(const Function& function, const Values& values) {
  std::set<Value> sources = sources_of(function, values);
  Values extents = grid_options(function).extents;
  Shape axes;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    bool is_single = function.constant(extents[axis]) == Number{1};
    if (!is_single && !sources.contains(block_region(function).arguments[axis])) axes.push_back(axis);
  }
  return axes;
}

}  // namespace tegula::autodiff
