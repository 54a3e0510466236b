#include "passes/lower/lowering.h"

#include <algorithm>
#include <utility>

#include "ir/movement.h"
#include "ir/parameters.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The digits of the thread index. Lanes and warps that continue each other are one digit.
std::vector<Digit> thread_digits(const Distribution& distribution) {
  std::vector<Digit> digits = distribution.digits()[Level::lanes];
  const std::vector<Digit>& warps = distribution.digits()[Level::warps];
  digits.insert(digits.end(), warps.begin(), warps.end());
  return merged(digits);
}

}  // namespace

Lowering::Lowering(const Function& source, const Target& target)
    : source(source),
      target(target),
      inputs(find_inputs(source)),
      contiguity(analyse_contiguity(source)),
      output(source.empty_copy()),
      builder(output, output.body),
      warps(source.launched_warps()),
      registers_(source.value_count()) {
  output.body.warps *= source.schedule.packed_indices;
  walk(source.body, [&](const Op& op) {
    if (is_access(op.code)) access_numbers.emplace(&op, access_numbers.size());
    bool needs_lookup = op.code == Code::lookup ||
                        std::ranges::any_of(op.operands, [&](Value each) { return looked_up.contains(each); });
    if (needs_lookup && op.results.size() == 1 && source[op.result()].recomputable) looked_up.insert(op.result());
  });
}

Value Lowering::thread_index() {
  if (source.schedule.packed_indices > 1) return lane();
  if (!is_producer) return builder.index(Code::thread_index);
  // The range that `thread_index` is known to have leaves out the producers, so only its lane can be trusted here.
  Value warp = builder.apply(Code::remainder, builder.index(Code::warp_index), warps);
  return builder.add(lane(), builder.apply(Code::multiply, warp, warp_size));
}

Value Lowering::digit_of(Value number, int64_t weight, int64_t extent) {
  return builder.apply(Code::remainder, builder.apply(Code::divide, number, weight), extent);
}

std::vector<std::pair<Digit, Value>> Lowering::own_digits(const Distribution& distribution) {
  std::vector<std::pair<Digit, Value>> found;
  auto read = [&](const std::vector<Digit>& digits, Value number) {
    int64_t weight = 1;
    for (const Digit& digit : digits) {
      found.emplace_back(digit, digit_of(number, weight, digit.extent));
      weight *= digit.extent;
    }
  };
  read(thread_digits(distribution), thread_index());
  if (source.schedule.blocks > 1) read(distribution.digits()[Level::blocks], builder.index(Code::block_rank));
  return found;
}

Values Lowering::coordinates(const Distribution& distribution, int index) {
  Values at;
  for (int64_t offset : distribution.coordinates({{index}})) at.push_back(builder.integer(offset));
  for (const auto& [digit, steps] : own_digits(distribution)) {
    if (!digit.copies())
      at[digit.axis] = builder.add(at[digit.axis], builder.apply(Code::multiply, steps, digit.stride));
  }
  return at;
}

Value Lowering::owns(const Distribution& distribution) {
  // The owner is the thread whose copy digits are all 0. None is negative, so it is enough to test their sum.
  Value copy = builder.integer(0);
  for (const auto& [digit, steps] : own_digits(distribution)) {
    if (digit.copies() && !per_thread) copy = builder.add(copy, steps);
  }
  return builder.apply(Code::equal, copy, 0);
}

Value Lowering::without_padding(Value mask, const Distribution& distribution, int index) {
  Values at = coordinates(distribution, index);
  for (size_t axis = 0; axis < at.size(); ++axis)
    mask = builder.both(mask, builder.apply(Code::less, at[axis], distribution.shape()[axis]));
  return mask;
}

Values Lowering::source_coordinates(const Op& movement, const Values& coordinates) {
  const Shape &from = source.shape(source_of(movement)), &to = source.shape(movement.result());
  Values at(from.size(), builder.integer(0));
  if (movement.code == Code::reshape) {
    for (const AxisGroup& group : reshape_groups(from, to)) {
      Value index = builder.integer(0);
      for (int axis : group.to) index = builder.add(builder.apply(Code::multiply, index, to[axis]), coordinates[axis]);
      int64_t weight = 1;
      for (size_t i = group.from.size(); i-- > 1; weight *= from[group.from[i]]) {
        at[group.from[i]] = digit_of(index, weight, from[group.from[i]]);
      }
      at[group.from[0]] = builder.apply(Code::divide, index, weight);
    }
    return at;
  }
  if (movement.code == Code::unfold) {
    const Value* next = coordinates.data();
    for (auto [axis, step] : unfolded_axes(movement.as<Unfold>()))
      at[axis] = builder.add(at[axis], builder.apply(Code::multiply, *next++, step));
    return at;
  }
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (movement.code == Code::broadcast && from[axis] == 1) continue;
    at[source_axis(movement, axis)] = coordinates[axis];
  }
  if (movement.code == Code::slice) {
    auto slice = movement.as<Slice>();
    at[slice.axis] = builder.apply(Code::add, at[slice.axis], slice.start);
  }
  return at;
}

Value Lowering::compute(Value tile, const Values& coordinates, Computed& computed) {
  if (source.shape(tile).empty() && !registers_[tile.id].empty()) return scalar(tile);
  Value& known = computed[{tile, coordinates}];
  if (known) return known;
  const Op& op = *source[tile].definition;
  if (op.code == Code::iota) return known = coordinates[0];
  if (op.code == Code::lookup) return known = look_up(op, coordinates, computed);
  if (is_movement(op.code)) return known = compute(source_of(op), source_coordinates(op, coordinates), computed);
  Values operands;
  for (Value operand : op.operands) operands.push_back(compute(operand, coordinates, computed));
  return known = builder.make(op.with(operands), {source.dtype(tile)});
}

Value Lowering::look_up(const Op& op, const Values& coordinates, Computed& computed) {
  auto lookup = op.as<Lookup>();
  Value offset = compute(lookup.offsets, coordinates, computed), mask = compute(lookup.mask, coordinates, computed);
  // Padding asks for elements outside the tile, of which its mask says nothing.
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    mask = builder.both(mask, builder.apply(Code::less_equal, {builder.integer(0), coordinates[axis]}));
    mask = builder.both(mask, builder.apply(Code::less, coordinates[axis], source.shape(op.result())[axis]));
  }
  DType dtype = source.dtype(op.result());
  Value& read = lookups_[{op.result(), offset, mask}];
  if (!read) {
    read = builder.define_hoisted({Code::read, Read{scalar(lookup.memory), offset, mask}},
                                  {dtype == boolean ? u8 : dtype}, lookup_depths.at(op.result()));
  }
  return builder.cast(read, dtype);
}

Values Lowering::elements_at(Value tile, const std::vector<Values>& coordinates) {
  Computed computed;
  Values values;
  for (const Values& at : coordinates) values.push_back(compute(tile, at, computed));
  return values;
}

Values Lowering::elements(Value tile, const Distribution& distribution) {
  if (!source[tile].recomputable) return registers_[tile.id];
  // NVRTC hoists arithmetic out of loops by itself, but no read.
  bool hoisted = std::exchange(builder.hoists, builder.hoists || looked_up.contains(tile));
  Computed computed;
  Values values;
  for (int index = 0; index < distribution.registers(); ++index) {
    values.push_back(compute(tile, coordinates(distribution, index), computed));
  }
  builder.hoists = hoisted;
  return values;
}

TileInShared::TileInShared(Lowering& lowering, Value tile) : format(SharedFormat::of(lowering.source, tile)) {
  if (auto view = lowering.source.match<TransposedTile>(tile)) tile = view->tile;
  auto own = lowering.source.definition<SharedTile>(tile);
  buffer = lowering.scalar(own.buffer);
  start = lowering.builder.apply(Code::multiply, lowering.scalar(own.stage), format.elements());
}

Sum TileInShared::place(Builder& builder, const Values& at) const {
  Value offset = builder.add(start, format.offset(builder, at));
  Sum sum = split_offset(builder.function, offset);
  return sum.base ? sum : Sum{offset};
}

}  // namespace tegula::passes
