#include "passes/simplify/unfold_slices.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/uses.h"
#include "passes/analysis/access_pattern.h"
#include "passes/analysis/patches.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The slices of one shape that are taken from one tile.
struct Slices {
  Value tile;
  Shape shape;
  /// The last operation of each, with its start along every axis.
  std::vector<std::pair<Op*, Shape>> starts = {};
  /// The operations that give the tile from its loads, if it is cheap to load again.
  std::set<const Op*> reloading = {};
  /// The unfolding, and a thread's block of results.
  Shape steps = {}, unfolded_shape = {}, block = {};
  /// For each tile that has been unfolded.
  std::map<Value, Value> unfolded = {};
};

/// Follows a slice back through others that lie inside their sources. Returns the tile that they start from.
Value trace_slices(const Function& function, Value tile, Shape& start) {
  while (std::optional<Slice> slice = function.match<Slice>(tile)) {
    if (slice->start < 0 ||
        slice->start + function.shape(tile)[slice->axis] > function.shape(slice->source)[slice->axis])
      break;
    start[slice->axis] += slice->start;
    tile = slice->source;
  }
  return tile;
}

std::vector<Slices> find_slices(const Function& function) {
  std::vector<Op*> ops = find_all(function.body, Code::slice);
  std::erase_if(ops, [&](const Op* op) { return function[op->result()].recomputable; });
  if (ops.size() < 2) return {};
  std::vector<int> other_uses = count_uses(function);
  for (const Op* op : ops) --other_uses[op->as<Slice>().source.id];
  std::set<const Op*> per_thread = thread_level_ops(function);
  std::vector<Slices> groups;
  for (Op* op : ops) {
    const Shape& shape = function.shape(op->result());
    Shape start(shape.size());
    Value tile = trace_slices(function, op->result(), start);
    if (other_uses[op->result().id] == 0 || tile == op->result() || per_thread.contains(op)) continue;
    auto same =
        std::ranges::find_if(groups, [&](const Slices& each) { return each.tile == tile && each.shape == shape; });
    (same != groups.end() ? *same : groups.emplace_back(Slices{tile, shape})).starts.emplace_back(op, start);
  }
  return groups;
}

/// Adds the operations that give `tile` from loads by casts and fills. Returns false if it comes from anything else.
bool find_reloading(const Function& function, Value tile, std::set<const Op*>& ops) {
  if (function[tile].recomputable) return true;
  const Op* op = function[tile].definition;
  if (op == nullptr || (op->code != Code::load && op->code != Code::cast && op->code != Code::select)) return false;
  if (!ops.insert(op).second) return true;
  return std::ranges::all_of(op->operands, [&](Value operand) {
    return op->code == Code::load ? function[operand].recomputable : find_reloading(function, operand, ops);
  });
}

/// Returns false if the slices are to stay as they are.
bool plan(Function& function, Slices& slices) {
  auto rank = static_cast<int>(slices.shape.size());
  Stencil stencil{slices.shape, Shape(rank), std::ssize(slices.starts), size_of(function.dtype(slices.tile)), rank - 1};
  for (const auto& [op, start] : slices.starts)
    std::ranges::transform(start, stencil.reach, stencil.reach.begin(), std::ranges::max);
  if (!stencil.overlaps()) return false;
  if (!find_reloading(function, slices.tile, slices.reloading)) slices.reloading.clear();
  for (const Op* op : slices.reloading) {
    if (op->code != Code::load) continue;
    AccessPattern pattern = AccessPattern::of(function, *op, analyse_contiguity(function));
    stencil.fastest_axis = pattern.axes_by_stride()[0];
  }
  std::optional<Shape> block = choose_blocks(stencil, grid_options(function).threads);
  if (!block) {
    function.remark(slices.starts[0].first->where,
                    "these overlapping slices each move between threads, since a thread's patch of their tile does not "
                    "fit in registers; use smaller tiles");
    return false;
  }
  slices.block = *block;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t step = slices.steps.emplace_back(stencil.reach[axis] > 0 ? slices.block[axis] : 0);
    slices.unfolded_shape.push_back(step > 0 ? slices.shape[axis] / step : slices.shape[axis]);
    if (step > 0) slices.unfolded_shape.push_back(step + stencil.reach[axis]);
  }
  return true;
}

Value unfolded(Builder& builder, Slices& slices, Value tile) {
  if (builder.function.shape(tile).empty()) return tile;
  auto found = slices.unfolded.find(tile);
  return found != slices.unfolded.end() ? found->second
                                        : builder.move(Unfold{tile, slices.steps}, slices.unfolded_shape);
}

void build_unfolded_copy(Builder& builder, Slices& slices, const Op& op) {
  Values operands;
  for (Value operand : op.operands) {
    bool is_memory = builder.function.type(operand).space != Space::registers;
    operands.push_back(is_memory ? operand : unfolded(builder, slices, operand));
  }
  slices.unfolded[op.result()] =
      builder.define(op.with(operands), {builder.function.dtype(op.result()), slices.unfolded_shape});
}

void take_from_patches(Builder& builder, Slices& slices, Op& op, const Shape& start) {
  Value part = unfolded(builder, slices, slices.tile);
  int place = 0;
  for (size_t axis = 0; axis < start.size(); ++axis, ++place) {
    if (slices.steps[axis] > 0) part = builder.slice(part, ++place, start[axis], slices.block[axis]);
  }
  op.become(Reshape{part});
}

}  // namespace

void unfold_slices(Function& function) {
  // A dot fixes the layouts around it, and those leave no room for patches.
  if (!find_all(function.body, Code::dot).empty()) return;
  std::vector<Slices> groups;
  for (Slices& slices : find_slices(function)) {
    if (plan(function, slices)) groups.push_back(std::move(slices));
  }
  if (groups.empty()) return;
  edit_in_place(function, [&](Builder& builder, Op& op) {
    for (Slices& slices : groups) {
      if (slices.reloading.contains(&op)) build_unfolded_copy(builder, slices, op);
      auto start = std::ranges::find(slices.starts, &op, &std::pair<Op*, Shape>::first);
      if (start != slices.starts.end()) take_from_patches(builder, slices, op, start->second);
    }
    builder.keep(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
