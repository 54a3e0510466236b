#include "ir/fragments.h"

#include "ir/tma.h"
#include "support/numbers.h"

namespace tegula::ir {

Fragments::Fragments(const Function& function, const Op& op) : blocks(function.schedule.blocks) {
  auto dot = op.as<Dot>();
  unit = dot.unit;
  transposes_result = dot.transposes_result;
  alternates_lanes = dot.alternates_lanes;
  shape = permuted(function.shape(op.result()), transposes_result ? Shape{1, 0} : Shape{0, 1});
  warps_down = dot.warps_down;
  warps_across = dot.warps_across;
  slabs = ceil_div(shape[0], slab_rows * warps_down * blocks);
  width = round_up(ceil_div(shape[1], warps_across), 16);
  step = instruction_depth(function.dtype(dot.a));
  pairs_depth = unit == DotUnit::mma && function.dtype(dot.a) == f64;
  depth = round_up(dot.depth, step);
}

Distribution Fragments::accumulator() const {
  Digits digits;
  digits[Level::registers] = {{2, 1, 1}, {2, 0, 8}, {width / 8, 1, 8}, {slabs, 0, slab_rows * warps_down}};
  digits[Level::lanes] = {{4, 1, 2}, {8, 0, 1}};
  if (alternates_lanes) digits[Level::lanes] = {{2, 1, 2}, {2, 0, 1}, {2, 1, 4}, {4, 0, 2}};
  digits[Level::warps] = {{warps_down, 0, slab_rows}, {warps_across, 1, width}};
  digits[Level::blocks] = {{blocks, 0, block_rows()}};
  Distribution product(shape, digits);
  return transposes_result ? product.permuted({1, 0}) : product;
}

Distribution Fragments::left_operand(int64_t unpadded_depth) const {
  int64_t word = step / 8;
  Digits digits;
  digits[Level::registers] = {
      {word, 1, 1}, {2, 0, 8}, {depth / (4 * word), 1, 4 * word}, {slabs, 0, slab_rows * warps_down}};
  digits[Level::lanes] = {{4, 1, word}, {8, 0, 1}};
  if (pairs_depth) {
    digits[Level::registers] = {{2, 0, 8}, {2, 1, 1}, {depth / step, 1, step}, {slabs, 0, slab_rows * warps_down}};
    digits[Level::lanes] = {{4, 1, 2}, {8, 0, 1}};
  }
  digits[Level::warps] = {{warps_down, 0, slab_rows}, {warps_across}};
  digits[Level::blocks] = {{blocks, 0, block_rows()}};
  return {{shape[0], unpadded_depth}, digits};
}

SharedFormat Fragments::format(int side, DType dtype, int inner) const {
  // Where `ldmatrix` cannot transpose, threads read whole words one by one.
  bool reads_words = unit == DotUnit::fma || (unit == DotUnit::mma && size_of(dtype) >= 4);
  if (!reads_words && !tensor_cores_transpose(dtype)) inner = 1 - side;
  Shape padded = side == 0 ? Shape{block_rows() * blocks, depth} : Shape{depth, width * warps_across};
  // Each warpgroup's wgmma must start at the first column of a panel, so a panel is no wider than its share.
  int64_t run = side == 1 && inner == 1 && unit == DotUnit::wgmma ? width : padded[inner];
  // Eight lanes read 64 bytes of each of two rows at once, and rows of 128 would put those in the same banks.
  if (pairs_depth && inner != side) run = step;
  return {dtype, padded, inner, power_of_two_in(run * size_of(dtype), most_row_bytes)};
}

bool is_wgmma(const Op& op) { return op.code == Code::dot && op.as<Dot>().unit == DotUnit::wgmma; }

}  // namespace tegula::ir
