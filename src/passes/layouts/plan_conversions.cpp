#include "passes/layouts/plan_conversions.h"

#include <numeric>

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "passes/analysis/layout_rules.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

Value swizzled(Builder& builder, Value offsets, Swizzle swizzle) {
  if (swizzle.bits() == 0) return offsets;
  int64_t field = ((int64_t{1} << swizzle.bits()) - 1) << swizzle.base();
  Value flips = builder.apply(Code::bit_and, builder.apply(Code::shift_right, offsets, swizzle.shift()), field);
  return builder.apply(Code::bit_xor, {offsets, flips});
}

/// False where a slice of this shape overhangs its operand.
Value has_source(Builder& builder, const Slice& slice, const Shape& shape) {
  auto [source, axis, start] = slice;
  Value at = builder.apply(Code::add, builder.iota(shape[axis]), start);
  Value below_end = builder.apply(Code::less, at, builder.function.shape(source)[axis]);
  return builder.along(builder.both(builder.apply(Code::less_equal, {builder.integer(0), at}), below_end), axis, shape);
}

/// Makes a single-use mbarrier that completes when `bytes` have arrived. `start` builds at the start of the kernel.
Value expect_bytes(Builder& start, int64_t bytes) {
  Value mbarrier = start.define(SharedBuffer{}, {u64, {1}, Space::shared}), index = start.integer(0);
  Value is_first_thread = start.apply(Code::equal, start.index(Code::thread_index), 0);
  start.append(MbarrierInit{mbarrier, index, is_first_thread, 1});
  start.append(MbarrierArrive{mbarrier, index, is_first_thread, {}, bytes});
  return mbarrier;
}

/// In a cluster, the whole tile is written to every block's buffer. A cluster barrier would wait for all earlier stores
/// and invalidate L1, so a conversion that runs only once uses `st.async` instead, with an mbarrier that counts the
/// bytes.
Sharing sharing_for(const Builder& builder) {
  if (builder.function.schedule.blocks == 1) return Sharing::scratch;
  return builder.runs_once() ? Sharing::st_async : Sharing::replicated;
}

/// Stores `tile` to a new buffer, and makes `op` a load from that. `select` takes the tile of the offsets that were
/// written, and gives those to read.
void route_through_shared(Builder& builder, Builder& start, Op& op, Value tile, const Conversion& conversion,
                          const std::function<Value(Value written)>& select) {
  Function& function = builder.function;
  Type type = function.type(tile);
  SharedBuffer declared{sharing_for(builder)};
  // `st.async` moves at least 32 bits.
  bool widens = declared.sharing == Sharing::st_async && size_of(type.dtype) < 4;
  if (widens) {
    type.dtype = is_float(type.dtype) ? f32 : i32;
    tile = builder.define({Code::cast, Cast{tile}}, type.dtype, function.distribution(tile));
  }
  // For a small slice, such as the last row of a scan, only that part is stored.
  const Shape result = function.shape(op.result());
  bool stores_part =
      op.code == Code::slice && declared.sharing == Sharing::scratch && 2 * product(result) <= product(type.shape);
  const Shape& stored = stores_part ? result : type.shape;
  int64_t elements = product(stored);
  // A swizzle permutes within aligned groups, so the buffer holds whole groups.
  int64_t room = round_up(elements, int64_t{1} << (conversion.swizzle.base() + conversion.swizzle.bits()));
  start.where = op.where;
  if (declared.sharing == Sharing::st_async) declared.mbarrier = expect_bytes(start, elements * size_of(type.dtype));
  Value buffer = builder.define(declared, {type.dtype, {room}, Space::shared});
  Value packed = builder.reshape(builder.iota(elements), permuted(stored, conversion.order));
  Value places = builder.move(Permute{packed, inverse_permutation(conversion.order)}, stored);
  Value written = places, is_written = builder.truth(true);
  if (stores_part) {
    Slice back{places, op.as<Slice>().axis, -op.as<Slice>().start};
    written = builder.move(back, type.shape);
    is_written = has_source(builder, back, type.shape);
  }
  builder.append(Store{buffer, swizzled(builder, written, conversion.swizzle), is_written, tile});
  Value is_read = op.code == Code::slice ? has_source(builder, op.as<Slice>(), result) : builder.truth(true);
  Load load{buffer, swizzled(builder, stores_part ? places : select(places), conversion.swizzle), is_read};
  if (declared.mbarrier) {
    Value zero = builder.integer(0);
    builder.append(MbarrierWait{.buffer = declared.mbarrier, .index = zero, .parity = zero, .acquires_cluster = true});
  }
  if (!widens) return op.become(load);
  op.become({Code::cast, Cast{builder.define(load, type.dtype, function.distribution(op.result()))}});
}

/// The offsets that a pick reads from its tile, which is stored row-major.
Value picked_offsets(Builder& builder, const Op& op) {
  Function& function = builder.function;
  auto pick = op.as<Pick>();
  Shape from = function.shape(pick.tile), to = function.shape(op.result()), strides = dense_strides(from);
  Value offsets = builder.broadcast(builder.integer(0), to);
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (from[axis] == 1 || (axis == pick.axis && pick.indices)) continue;
    Value positions = builder.apply(Code::bit_xor, builder.iota(to[axis]), axis == pick.axis ? pick.flips : 0);
    offsets = builder.add(offsets, builder.along(builder.apply(Code::multiply, positions, strides[axis]), axis, to));
  }
  if (!pick.indices) return offsets;
  Value stride = builder.integer(strides[pick.axis]);
  if (function[pick.indices].recomputable) return builder.add(offsets, builder.multiply(pick.indices, stride));
  Distribution layout = function.distribution(op.result());
  Value steps = builder.define({Code::multiply, Binary{pick.indices, stride}}, i64, layout);
  return builder.define({Code::add, Binary{steps, offsets}}, i64, layout);
}

/// A pick goes through shared memory, unless it only exchanges registers and lanes.
void plan_pick(Builder& builder, Builder& start, Op& op) {
  Value tile = op.as<Pick>().tile;
  if (flips_within_warp(op.as<Pick>(), builder.function.distribution(tile))) return;
  Conversion row_major{.method = Method::shared, .order = Shape(builder.function.shape(tile).size())};
  std::iota(row_major.order.begin(), row_major.order.end(), 0);
  route_through_shared(builder, start, op, tile, row_major, [&](Value) { return picked_offsets(builder, op); });
}

std::string purpose_of(const Op& movement) {
  std::string stated;
  if (movement.code == Code::convert) stated = movement.as<Convert>().purpose;
  if (movement.code == Code::reshape) stated = movement.as<Reshape>().purpose;
  return stated.empty() ? cat("for the ", movement.code) : stated;
}

}  // namespace

std::vector<ConversionNote> plan_conversions(Function& function) {
  std::vector<ConversionNote> notes;
  std::set<const Op*> per_thread = thread_level_ops(function);
  Region prologue;
  Builder start(function, prologue);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    // Of the threads that hold copies of an element, only its owner does the atomic operation and gets the old value.
    bool only_owners_know = op.code == Code::atomic && !per_thread.contains(&op) && !op.results.empty() &&
                            function.distribution(op.result()).has_copies();
    if (only_owners_know) {
      Value old = builder.define(op, function.dtype(op.result()), function.distribution(op.result()));
      op.become(Convert{old, {}, "to share an atomic operation's result"});
    }
    if (only_owners_know || (is_movement(op.code) && !function[source_of(op)].recomputable)) {
      Transfer transfer = transfer_of(function, op);
      Conversion conversion = only_owners_know ? through_shared(transfer) : cheapest_conversion(transfer);
      if (conversion.method != Method::rename)
        notes.push_back(
            {op.where, purpose_of(op), function.dtype(op.result()), transfer.from, transfer.to, conversion});
      // Applied to the tile of offsets, the movement gives the offset in the buffer of each element of its result.
      auto moved = [&](Value written) {
        return op.code == Code::convert ? written : builder.move(op.with({written}), function.shape(op.result()));
      };
      if (conversion.method == Method::shared)
        route_through_shared(builder, start, op, source_of(op), conversion, moved);
    }
    if (op.code == Code::pick) plan_pick(builder, start, op);
    builder.keep(op);
  });
  function.body.ops.insert(function.body.ops.begin(), prologue.ops.begin(), prologue.ops.end());
  return notes;
}

}  // namespace tegula::passes
