// How a dot is shared among warps, and how its operands lie in shared memory.
//
// A warp owns slabs of 16 rows and `width` columns of the result. Lane l holds rows l / 4 and l / 4 + 8 of a slab, and
// in each group of 8 columns the pair that starts at 2 * (l % 4). One wgmma works on four consecutive warps. In a
// cluster, each block owns a run of rows.
#pragma once

#include "ir/shared_format.h"

namespace tegula::ir {

inline constexpr int slab_rows = 16, warpgroup_warps = 4;
/// The depth (K) of one mma or wgmma, in elements.
inline int64_t instruction_depth(DType dtype) { return std::max(32 / size_of(dtype), 8); }

struct Fragments {
  Fragments(const Function& function, const Op& op);

  /// The layout of the dot's result.
  Distribution accumulator() const;
  /// For a first operand in registers.
  Distribution left_operand(int64_t unpadded_depth) const;
  /// The format of operand `side` in shared memory. `inner` is the preferred contiguous axis, which is overridden if
  /// the unit can read this type only along K.
  SharedFormat format(int side, DType dtype, int inner) const;
  int64_t block_rows() const { return slab_rows * warps_down * slabs; }

  DotUnit unit;
  bool transposes_result;
  /// Shared memory serves a vector at twice the rate if each lane reads the same one as the lane 1 or 2 from it. With
  /// bit 0 of the lane along the columns and bit 1 along the rows, that holds for both operands of an FMA.
  bool alternates_lanes;
  /// For f64 on the tensor cores. A lane then takes two neighbouring k in place of the instruction's k and k + 4, so
  /// that it can read them as one vector. Both operands do, so the sum has the same terms.
  bool pairs_depth;
  /// Of a @ b.
  Shape shape;
  int64_t blocks, warps_down, warps_across, slabs, width;
  /// Along K, in elements: the depth of one instruction, and that of the whole dot, padded to a multiple of it.
  int64_t step, depth;
};

bool is_wgmma(const Op& op);

}  // namespace tegula::ir
