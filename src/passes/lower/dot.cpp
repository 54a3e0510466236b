// Lowers a dot to FMAs, `mma.sync` or wgmma. The registers are in the order that fragments.h gives them.
#include "ir/ranges.h"
#include "ir/tma.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The unswizzled offset of an operand's element in its tile, in the 16-byte units of a wgmma descriptor.
Value vectors_into(Builder& builder, const SharedFormat& format, int side, Value across, int64_t k) {
  Values at = side == 0 ? Values{across, builder.integer(k)} : Values{builder.integer(k), across};
  return builder.apply(Code::divide, format.unswizzled_offset(builder, at), vector_bytes / size_of(format.dtype));
}

class DotLowering {
 public:
  DotLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        dot_(op.as<Dot>()),
        parts_(lowering.source, op),
        dtype_(lowering.source.dtype(op.result())),
        sums_(lowering.elements(dot_.accumulator, parts_.accumulator())),
        b_(lowering, dot_.b) {
    if (lowering.source.type(dot_.a).space == Space::shared) a_.emplace(lowering, dot_.a);
  }

  void run() {
    if (parts_.unit == DotUnit::fma) on_scalar_units();
    if (parts_.unit == DotUnit::mma) on_warps();
    if (parts_.unit == DotUnit::wgmma) on_warpgroups();
    lowering_.set(op_.result(), sums_);
  }

 private:
  Value plus(Value value, int64_t offset) { return builder_.apply(Code::add, value, offset); }
  Value times(Value value, int64_t factor) { return builder_.apply(Code::multiply, value, factor); }
  Value packed(const Values& values, int64_t first, int64_t count) {
    return builder_.pack({values.begin() + first, values.begin() + first + count});
  }
  int64_t slab_start(int64_t slab) const { return slab * slab_rows * parts_.warps_down; }

  void unpack_sums(Value pack, int64_t first) {
    for (int64_t i = 0; i < builder_.function.shape(pack)[0]; ++i) sums_[first + i] = builder_.extract(pack, i);
  }

  /// Packs the first operand's registers into fragments, by slab and then by step along the depth. Padding along the
  /// depth is zeroed, since it would be added into real results.
  Values left_fragments() {
    const Function& source = lowering_.source;
    Distribution held = source.distribution(dot_.a);
    Values elements = lowering_.elements(dot_.a, held), fragments;
    for (int index = 0; index < held.registers(); ++index) {
      Value is_real = builder_.apply(Code::less, lowering_.coordinates(held, index)[1], held.shape()[1]);
      elements[index] = builder_.select(is_real, elements[index], builder_.constant(source.dtype(dot_.a), {}));
    }
    for (int64_t first = 0; first < held.registers(); first += parts_.step / 2)
      fragments.push_back(packed(elements, first, parts_.step / 2));
    return fragments;
  }

  /// One element, read in the widest vector that is known to hold it.
  Value element(const TileInShared& tile, const Values& at, int64_t widest) {
    Sum place = tile.place(builder_, at);
    int64_t width = std::min(widest, divisor(builder_.function.range(place.base))),
            within = floor_mod(place.offset, width);
    Value& vector = vectors_[{tile.buffer, place.base, place.offset - within}];
    if (!vector) {
      Type type{tile.format.dtype, width == 1 ? Shape{} : Shape{width}};
      vector = builder_.define({Code::read, Read{tile.buffer, place.base, builder_.truth(true), place.offset - within}},
                               type);
    }
    return builder_.extract(vector, within);
  }

  void on_scalar_units() {
    Distribution held = parts_.accumulator();
    std::vector<Values> coordinates;
    coordinates.reserve(held.registers());
    for (int index = 0; index < held.registers(); ++index) coordinates.push_back(lowering_.coordinates(held, index));
    int64_t vector = vector_bytes / size_of(dtype_);
    for (int64_t k = 0; k < parts_.depth; ++k) {
      std::map<Value, Value> lefts, rights;
      for (int index = 0; index < held.registers(); ++index) {
        Value row = coordinates[index][0], column = coordinates[index][1], &left = lefts[row], &right = rights[column];
        if (!left) left = element(*a_, {row, builder_.integer(k)}, a_->format.inner == 1 ? vector : 1);
        if (!right) right = element(b_, {builder_.integer(k), column}, b_.format.inner == 0 ? vector : 2);
        sums_[index] = builder_.add(sums_[index], builder_.multiply(left, right));
      }
    }
  }

  /// What `read_matrices` gives, for elements of 32 or 64 bits, which a lane can read by themselves.
  Values read_words(const TileInShared& tile, int side, Value first, int64_t k) {
    Value lane = lowering_.lane(), across = builder_.add(first, lowering_.digit_of(lane, 4, 8));
    Value deep = plus(times(lowering_.digit_of(lane, 1, 4), parts_.pairs_depth ? 2 : 1), k);
    int64_t widest = parts_.pairs_depth && tile.format.inner != side ? 2 : 1;
    Values words;
    for (int64_t word = 0; word < 4; ++word) {
      int64_t lower = side == 0 ? word % 2 : word / 2, later = side == 0 ? word / 2 : word % 2;
      Value row = plus(across, 8 * lower), at = plus(deep, later * (parts_.pairs_depth ? 1 : 4));
      words.push_back(element(tile, side == 0 ? Values{row, at} : Values{at, row}, widest));
    }
    return words;
  }

  /// The fragments of 16 rows of a, or of twice 8 columns of b.
  Values read_fragments(const TileInShared& tile, int side, Value first, int64_t k) {
    int64_t half = parts_.step / 4;
    if (parts_.pairs_depth || (tile.format.inner == side && !tensor_cores_transpose(tile.format.dtype))) {
      Values words = read_words(tile, side, first, k);
      return side == 0 ? Values{packed(words, 0, 4)} : Values{packed(words, 0, 2), packed(words, 2, 2)};
    }
    Value all = read_matrices(tile, side, first, k);
    return side == 0 ? Values{all} : Values{builder_.extract(all, 0, half), builder_.extract(all, half, half)};
  }

  /// One `ldmatrix` of four matrices: 16 rows of a (or columns of b) from `first`, by one step of depth from `k`.
  Value read_matrices(const TileInShared& tile, int side, Value first, int64_t k) {
    Value lane = lowering_.lane(), own_row = lowering_.digit_of(lane, 1, 8);
    Value across = builder_.add(first, times(lowering_.digit_of(lane, side == 0 ? 8 : 16, 2), 8));
    Value deep = plus(times(lowering_.digit_of(lane, side == 0 ? 16 : 8, 2), parts_.step / 2), k);
    bool transposes = tile.format.inner == side;
    (transposes ? deep : across) = builder_.add(transposes ? deep : across, own_row);
    Sum place = tile.place(builder_, side == 0 ? Values{across, deep} : Values{deep, across});
    Read read{tile.buffer, place.base, builder_.truth(true), place.offset, from_no_tile, transposes};
    return builder_.define({Code::ldmatrix, read}, {tile.format.dtype, {parts_.step / 2}});
  }

  /// ptxas 13.0 folds a choice between a sum and zero into the instruction, and for f64 then loses the sums of rows 8
  /// to 15. So it must not see where the sums come from.
  void hide_sums() {
    for (Value& sum : sums_) {
      if (builder_.function.constant(sum)) continue;
      Value bits = builder_.make(Opaque{builder_.make({Code::bitcast, Cast{sum}}, {u64}), 1}, {u64});
      sum = builder_.make({Code::bitcast, Cast{bits}}, {f64});
    }
  }

  void on_warps() {
    if (dtype_ == f64) hide_sums();
    Value warp = builder_.apply(Code::divide, lowering_.thread_index(), warp_size);
    Value top = times(lowering_.digit_of(warp, 1, parts_.warps_down), slab_rows),
          left = times(lowering_.digit_of(warp, parts_.warps_down, parts_.warps_across), parts_.width);
    if (parts_.blocks > 1) top = builder_.add(top, times(builder_.index(Code::block_rank), parts_.block_rows()));
    Values held = a_ ? Values{} : left_fragments();
    for (int64_t k = 0; k < parts_.depth; k += parts_.step) {
      Values lefts;
      for (int64_t slab = 0; slab < parts_.slabs; ++slab)
        lefts.push_back(a_ ? read_fragments(*a_, 0, plus(top, slab_start(slab)), k)[0]
                           : held[(slab * parts_.depth + k) / parts_.step]);
      Values rights;
      for (int64_t column = 0; column < parts_.width; column += 8) {
        if (column % 16 == 0) rights = read_fragments(b_, 1, plus(left, column), k);
        Value right = rights[column / 8 % 2];
        for (int64_t slab = 0; slab < parts_.slabs; ++slab) {
          int64_t first = (slab * parts_.width + column) / 2;
          unpack_sums(builder_.make(Mma{lefts[slab], right, packed(sums_, first, 4)}, {dtype_, {4}}), first);
        }
      }
    }
  }

  /// The descriptor at an offset into this warpgroup's share. Every share starts at a panel boundary, so the offset
  /// from `first_descriptor` is the same constant in all warpgroups.
  Value descriptor(const TileInShared& tile, int side, int64_t across, int64_t k) {
    return builder_.add(lowering_.descriptors.at({&op_, side}),
                        vectors_into(builder_, tile.format, side, builder_.integer(across), k));
  }

  Value fenced(Value pack) { return builder_.define(RegisterFence{pack}, builder_.function.type(pack)); }

  void on_warpgroups() {
    const Function& source = lowering_.source;
    int64_t count = parts_.width / 2;
    Values held = a_ ? Values{} : left_fragments(), sums(parts_.slabs);
    // Registers that wgmma reads must be written before `wgmma.fence`, and a register fence keeps those writes there.
    // An accumulator that comes straight from an earlier wgmma needs none.
    for (Value& fragment : held) fragment = fenced(fragment);
    for (int64_t slab = 0; slab < parts_.slabs && source.constant(dot_.accumulator) != Number{}; ++slab) {
      sums[slab] = packed(sums_, slab * count, count);
      if (builder_.function.defined_by(sums[slab], Code::pack) != nullptr) sums[slab] = fenced(sums[slab]);
    }
    builder_.fence(Code::wgmma_fence);
    Wgmma wgmma{
        {}, {}, {}, source.dtype(dot_.a), source.dtype(dot_.b), a_ && a_->format.inner == 0, b_.format.inner == 1};
    for (int64_t k = 0; k < parts_.depth; k += parts_.step) {
      for (int64_t slab = 0; slab < parts_.slabs; ++slab) {
        wgmma.a = a_ ? descriptor(*a_, 0, slab_start(slab), k) : held[(slab * parts_.depth + k) / parts_.step];
        wgmma.b = descriptor(b_, 1, dot_.first_column, k);
        wgmma.accumulator = sums[slab];
        wgmma.overwrites = dot_.overwrites && k == 0;
        sums[slab] = builder_.define(wgmma, {dtype_, {count}});
      }
    }
    builder_.append(Commit{Queue::wgmma});
    for (int64_t slab = 0; slab < parts_.slabs; ++slab) unpack_sums(sums[slab], slab * count);
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Dot dot_;
  Fragments parts_;
  DType dtype_;
  Values sums_;
  /// Empty if the first operand is in registers.
  std::optional<TileInShared> a_;
  TileInShared b_;
  std::map<std::tuple<Value, Value, int64_t>, Value> vectors_;
};

}  // namespace

void lower_dot(Lowering& lowering, const Op& op) { DotLowering(lowering, op).run(); }

// The descriptor's fields, in units of 16 bytes: the address at bit 0, the stride between panels at bit 16, and the
// stride between groups of eight rows at bit 32.
Value first_descriptor(Lowering& lowering, const Op& dot, int side, bool is_long_lived) {
  Builder& builder = lowering.builder;
  Fragments parts(lowering.source, dot);
  TileInShared tile(lowering, dot.as<Dot>().operand(side));
  const SharedFormat& format = tile.format;
  Value group = builder.apply(Code::divide, lowering.warp(), warpgroup_warps);
  int64_t groups_down = parts.warps_down / warpgroup_warps;
  Value across =
      side == 0 ? builder.apply(Code::multiply, lowering.digit_of(group, 1, groups_down),
                                int64_t{warpgroup_warps} * slab_rows)
                : builder.apply(Code::multiply, lowering.digit_of(group, groups_down, parts.warps_across), parts.width);
  Value buffer = builder.apply(Code::bit_and, builder.make(SharedAddress{tile.buffer}, {i64}), 0x3ffff);
  Value address =
      builder.add(builder.apply(Code::divide, buffer, vector_bytes), vectors_into(builder, format, side, across, 0));
  address = builder.add(address, builder.apply(Code::divide, tile.start, vector_bytes / size_of(format.dtype)));
  // Pass the address through a shuffle, which ptxas cannot rematerialise. Otherwise it would recompute the address in
  // every iteration, while the tensor cores wait.
  if (is_long_lived) {
    Value shared = builder.make(Shuffle{builder.cast(address, i32), builder.integer(0)}, {i32});
    address = builder.cast(builder.cast(shared, u32), i64);
  }
  uint64_t panel_step = format.inner == side ? format.rows() * format.row_bytes : 0;
  // The swizzle: 1 for rows of 128 bytes, 2 for 64, and 3 for 32.
  uint64_t mode = 8 - std::countr_zero<uint64_t>(format.row_bytes);
  uint64_t fields = panel_step / 16 << 16 | uint64_t{8} * format.row_bytes / 16 << 32 | mode << 62;
  return builder.apply(Code::add, address, static_cast<int64_t>(fields));
}

Values scaled_unless_by_one(Builder& builder, const std::vector<Values>& operands) {
  // Each distinct factor costs a comparison, which must save several multiplies to be worth it.
  constexpr size_t least_products_per_test = 8;
  for (size_t side = 0; side < 2 && builder.function.dtype(operands[0][0]) == f32; ++side) {
    const Values &factors = operands[side], &sums = operands[1 - side];
    std::set<Value> different(factors.begin(), factors.end());
    if (different.size() * least_products_per_test > sums.size()) continue;
    Value are_ones = builder.truth(true);
    for (Value factor : different)
      are_ones =
          builder.both(are_ones, builder.apply(Code::equal, {factor, builder.constant(f32, Number::of_real(1))}));
    return builder.branch(are_ones, [&](bool skips) {
      Values scaled = sums;
      for (size_t i = 0; i < sums.size() && !skips; ++i) scaled[i] = builder.multiply(sums[i], factors[i]);
      return scaled;
    });
  }
  return {};
}

}  // namespace tegula::passes
