#include "passes/lower/lowering.h"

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
      registers_(source.value_count()) {
  walk(source.body, [&](const Op& op) {
    if (is_access(op.code)) access_numbers.emplace(&op, access_numbers.size());
  });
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
  if (is_movement(op.code)) return known = compute(source_of(op), source_coordinates(op, coordinates), computed);
  Values operands;
  for (Value operand : op.operands) operands.push_back(compute(operand, coordinates, computed));
  return known = builder.make(op.with(operands), {source.dtype(tile)});
}

Values Lowering::elements(Value tile, const Distribution& distribution) {
  if (!source[tile].recomputable) return registers_[tile.id];
  Computed computed;
  Values values;
  for (int index = 0; index < distribution.registers(); ++index) {
    values.push_back(compute(tile, coordinates(distribution, index), computed));
  }
  return values;
}

TileInShared::TileInShared(Lowering& lowering, Value tile)
    : format(SharedFormat::of(lowering.source, tile)),
      buffer(lowering.scalar(lowering.source.definition<SharedTile>(tile).buffer)),
      start(lowering.scalar(lowering.source.definition<SharedTile>(tile).offset)) {}

Sum TileInShared::place(Builder& builder, const Values& at) const {
  Value offset = builder.add(start, format.offset(builder, at));
  Sum sum = split_offset(builder.function, offset);
  return sum.base ? sum : Sum{offset};
}

}  // namespace tegula::passes
