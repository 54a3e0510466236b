#include "passes/plan_conversions.h"

#include "ir/builder.h"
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

/// False where a slice overhangs its operand.
Value has_source(Builder& builder, const Op& op) {
  if (op.code != Code::slice) return builder.truth(true);
  const Shape& shape = builder.function.shape(op.result());
  Value at = builder.apply(Code::add, builder.iota(shape[op.axis()]), op.attributes[1]);
  Value below_end = builder.apply(Code::less, at, builder.function.shape(op.operands[0])[op.axis()]);
  return builder.along(builder.both(builder.apply(Code::less_equal, {builder.integer(0), at}), below_end), op.axis(),
                       shape);
}

/// An mbarrier whose one phase ends when `bytes` have arrived. It is set up at the kernel's start.
Value expect_bytes(Builder& start, int64_t bytes) {
  Value mbarrier =
      start.append(Code::shared_buffer, {}, {0, static_cast<int>(Sharing::declared)}, {{u64, {1}, Space::shared}})
          .result();
  Values operands{mbarrier, start.integer(0), start.apply(Code::equal, start.make(Code::thread_index, {i64}, {}), 0)};
  start.append(Code::mbarrier_init, operands, {1});
  start.append(Code::mbarrier_arrive, operands, {bytes});
  return mbarrier;
}

Value add_like(Builder& builder, Code code, const Values& operands, DType dtype, Value model) {
  Value value = builder.append(code, operands, {}, {{dtype, builder.function.shape(model)}}).result();
  builder.function[value].distribution = builder.function[model].distribution;
  return value;
}

/// A cluster's barrier waits for every store and empties L1. A tile that passes only once can do without one.
void route_through_shared(Builder& builder, Builder& start, Op& op, const Conversion& conversion) {
  Value tile = op.operands[0];
  Type type = builder.function.type(tile);
  Sharing sharing = builder.function.blocks == 1 ? Sharing::passing
                    : builder.depth() == 0       ? Sharing::sent
                                                 : Sharing::mirrored;
  bool widens = sharing == Sharing::sent && size_of(type.dtype) < 4;
  if (widens) tile = add_like(builder, Code::cast, {tile}, type.dtype = is_float(type.dtype) ? f32 : i32, tile);
  int64_t elements = product(type.shape);
  // A swizzle permutes within aligned groups, so the buffer holds whole groups.
  int64_t room = round_up(elements, int64_t{1} << (conversion.swizzle.base() + conversion.swizzle.bits()));
  start.where = op.where;
  Values mbarrier = sharing == Sharing::sent ? Values{expect_bytes(start, elements * size_of(type.dtype))} : Values{};
  Value buffer =
      builder
          .append(Code::shared_buffer, mbarrier, {0, static_cast<int>(sharing)}, {{type.dtype, {room}, Space::shared}})
          .result();
  Value packed = builder.reshape(builder.iota(elements), permuted(type.shape, conversion.order));
  Value written = builder.move(Code::permute, packed, type.shape, inverse_permutation(conversion.order));
  builder.append(Code::store, {buffer, swizzled(builder, written, conversion.swizzle), builder.truth(true), tile});
  Value read = op.code == Code::convert
                   ? written
                   : builder.move(op.code, written, builder.function.shape(op.result()), op.attributes);
  op.operands = {buffer, swizzled(builder, read, conversion.swizzle), has_source(builder, op)};
  if (!mbarrier.empty())
    builder.append(Code::mbarrier_wait, {mbarrier[0], builder.integer(0), builder.integer(0)}, {1});
  if (widens) op.operands = {add_like(builder, Code::load, op.operands, type.dtype, op.result())};
  op.code = widens ? Code::cast : Code::load;
  op.attributes = {};
}

}  // namespace

std::vector<ConversionNote> plan_conversions(Function& function) {
  std::vector<ConversionNote> notes;
  std::set<const Op*> per_thread = thread_level_ops(function);
  Region prologue;
  Builder start(function, prologue);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    bool only_owners_know = op.code == Code::atomic && !per_thread.contains(&op) && !op.results.empty() &&
                            function.distribution(op.result()).has_copies();
    if (only_owners_know) {
      Value old = builder.append(op.code, op.operands, op.attributes, {function.type(op.result())}).result();
      function[old].distribution = function.distribution(op.result());
      op = {Code::convert, {old}, {}, op.where, op.results, {}, "to share an atomic operation's result"};
    }
    if (only_owners_know || (is_movement(op.code) && !function[op.operands[0]].recomputable)) {
      Transfer transfer = transfer_of(function, op);
      Conversion conversion = only_owners_know ? through_shared(transfer) : cheapest_conversion(transfer);
      if (conversion.method != Method::rename) {
        std::string purpose = op.text.empty() ? cat("for the ", op.code) : op.text;
        notes.push_back({op.where, purpose, function.dtype(op.result()), transfer.from, transfer.to, conversion});
      }
      if (conversion.method == Method::shared) route_through_shared(builder, start, op, conversion);
    }
    builder.keep(op);
  });
  function.body.ops.insert(function.body.ops.begin(), prologue.ops.begin(), prologue.ops.end());
  return notes;
}

}  // namespace tegula::passes
