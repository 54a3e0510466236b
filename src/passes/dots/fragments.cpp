#include "passes/dots/fragments.h"

#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

SharedFormat SharedFormat::of(const Function& function, Value tile) {
  const Shape& attributes = function[tile].definition->attributes;
  return {function.dtype(tile), function.shape(tile), static_cast<int>(attributes[0]), attributes[1]};
}

int64_t SharedFormat::elements() const { return round_up(product(shape), swizzle_period / size_of(dtype)); }

Value SharedFormat::row_start(Builder& builder, const Values& at) const {
  Value panel = builder.apply(Code::divide, at[inner], panel_width());
  Value row = builder.add(builder.apply(Code::multiply, panel, rows()), at[1 - inner]);
  return builder.apply(Code::multiply, row, panel_width());
}

Value SharedFormat::unswizzled_offset(Builder& builder, const Values& at) const {
  Value start = row_start(builder, at);
  return builder.add(start, builder.apply(Code::remainder, at[inner], panel_width()));
}

// Written by rows, not as a swizzle of the whole offset, so that the constant parts stay constants.
Value SharedFormat::offset(Builder& builder, const Values& at) const {
  Value turn = builder.apply(Code::remainder, builder.apply(Code::divide, at[1 - inner], 128 / row_bytes),
                             row_bytes / vector_bytes);
  Value column = builder.apply(Code::remainder, at[inner], panel_width());
  Value flips = builder.apply(Code::multiply, turn, vector_bytes / size_of(dtype));
  Value swizzled = builder.apply(Code::bit_xor, {column, flips});
  return builder.add(row_start(builder, at), swizzled);
}

Fragments::Fragments(const Function& function, const Op& dot)
    : unit(static_cast<DotUnit>(dot.attributes[dot_unit])),
      shape(function.shape(dot.result())),
      warps_down(dot.attributes[dot_warps_down]),
      warps_across(dot.attributes[dot_warps_across]),
      slabs(ceil_div(shape[0], slab_rows * warps_down)),
      width(round_up(ceil_div(shape[1], warps_across), 16)),
      step(step_bytes / size_of(function.dtype(dot.operands[0]))),
      depth(round_up(function.shape(dot.operands[0])[1], step)) {}

Distribution Fragments::accumulator() const {
  Digits digits;
  digits[Level::registers] = {{2, 1, 1}, {2, 0, 8}, {width / 8, 1, 8}, {slabs, 0, slab_rows * warps_down}};
  digits[Level::lanes] = {{4, 1, 2}, {8, 0, 1}};
  digits[Level::warps] = {{warps_down, 0, slab_rows}, {warps_across, 1, width}};
  return {shape, digits};
}

Distribution Fragments::left_operand(int64_t unpadded_depth) const {
  int64_t word = step / 8;
  Digits digits;
  digits[Level::registers] = {
      {word, 1, 1}, {2, 0, 8}, {depth / (4 * word), 1, 4 * word}, {slabs, 0, slab_rows * warps_down}};
  digits[Level::lanes] = {{4, 1, word}, {8, 0, 1}};
  digits[Level::warps] = {{warps_down, 0, slab_rows}, {warps_across}};
  return {{shape[0], unpadded_depth}, digits};
}

SharedFormat Fragments::format(int side, DType dtype, int inner) const {
  // The tensor cores transpose only 16-bit elements.
  if (unit != DotUnit::scalar && !is_half(dtype)) inner = 1 - side;
  Shape padded = side == 0 ? Shape{slab_rows * warps_down * slabs, depth} : Shape{depth, width * warps_across};
  // An instruction's columns start where a panel does.
  int64_t run = side == 1 && inner == 1 && unit == DotUnit::warpgroup ? width : padded[inner];
  return {dtype, padded, inner, power_of_two_in(run * size_of(dtype), 128)};
}

Value add_tile_buffer(Builder& builder, const SharedFormat& format, int64_t count) {
  Type type{format.dtype, {count * format.elements()}, Space::shared};
  return builder.append(Code::shared_buffer, {}, {0, static_cast<int>(Sharing::declared), swizzle_period}, {type})
      .result();
}

int64_t registers_at_entry(const Target& target, int64_t consumer_warps) {
  return target.block_registers / warp_size / (consumer_warps + warpgroup_warps) / 8 * 8;
}

}  // namespace tegula::passes
