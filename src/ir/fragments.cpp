#include "ir/fragments.h"

#include "ir/tma.h"
#include "support/numbers.h"

namespace tegula::ir {

SharedFormat SharedFormat::of(const Function& function, Value tile) {
  auto from = [&](const auto& form) {
    return SharedFormat{function.dtype(tile), function.shape(tile), form.inner, form.row_bytes};
  };
  std::optional<AsyncLoad> load = function.match<AsyncLoad>(tile);
  return load ? from(*load) : from(function.definition<SharedTile>(tile));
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

// The XOR is applied to the column alone. A swizzle of the whole offset would hide its constant parts, which lowering
// needs in order to find vectors and displacements.
Value SharedFormat::offset(Builder& builder, const Values& at) const {
  Value turn = builder.apply(Code::remainder, builder.apply(Code::divide, at[1 - inner], 128 / row_bytes),
                             row_bytes / vector_bytes);
  Value column = builder.apply(Code::remainder, at[inner], panel_width());
  Value flips = builder.apply(Code::multiply, turn, vector_bytes / size_of(dtype));
  Value swizzled = builder.apply(Code::bit_xor, {column, flips});
  return builder.add(row_start(builder, at), swizzled);
}

Fragments::Fragments(const Function& function, const Op& dot)
    : unit(dot.as<Dot>().unit),
      shape(function.shape(dot.result())),
      warps_down(dot.as<Dot>().warps_down),
      warps_across(dot.as<Dot>().warps_across),
      slabs(ceil_div(shape[0], slab_rows * warps_down)),
      width(round_up(ceil_div(shape[1], warps_across), 16)),
      step(step_bytes / size_of(function.dtype(dot.as<Dot>().a))),
      depth(round_up(function.shape(dot.as<Dot>().a)[1], step)) {}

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
  if (unit != DotUnit::fma && !tensor_cores_transpose(dtype)) inner = 1 - side;
  Shape padded = side == 0 ? Shape{slab_rows * warps_down * slabs, depth} : Shape{depth, width * warps_across};
  // Each warpgroup's wgmma must start at the first column of a panel, so a panel is no wider than its share.
  int64_t run = side == 1 && inner == 1 && unit == DotUnit::wgmma ? width : padded[inner];
  return {dtype, padded, inner, power_of_two_in(run * size_of(dtype), 128)};
}

Value add_tile_buffer(Builder& builder, const SharedFormat& format, int64_t count) {
  Type type{format.dtype, {count * format.elements()}, Space::shared};
  return builder.define(SharedBuffer{.alignment = swizzle_period}, type);
}

int64_t registers_at_entry(const Target& target, int64_t consumer_warps) {
  return target.block_registers / warp_size / (consumer_warps + warpgroup_warps) / 8 * 8;
}

}  // namespace tegula::ir
