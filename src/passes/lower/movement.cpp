// The movements that stay within a warp: registers are renamed, or shuffled from other lanes.
#include "ir/movement.h"

#include "passes/analysis/conversion_cost.h"
#include "passes/analysis/layout_rules.h"
#include "passes/lower/lowering.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// `Distribution::holder` at run time, for the registers or the lanes.
Value holder_at(Lowering& lowering, const Distribution& distribution, Level level, const Values& coordinates) {
  Builder& builder = lowering.builder;
  Value index = builder.integer(0);
  int64_t weight = 1;
  for (const Digit& digit : distribution.digits()[level]) {
    Value steps = digit.copies() ? lowering.digit_of(lowering.thread_index(), weight, digit.extent)
                                 : lowering.digit_of(coordinates[digit.axis], digit.stride, digit.extent);
    index = builder.add(index, builder.apply(Code::multiply, steps, weight));
    weight *= digit.extent;
  }
  return index;
}

/// A shuffle takes the same register from every lane, so each register that some lane needs is shuffled in turn.
Value shuffle_from(Lowering& lowering, const Distribution& from, const Values& held, const std::vector<int>& candidates,
                   const Values& coordinates) {
  Builder& builder = lowering.builder;
  Value lane = holder_at(lowering, from, Level::lanes, coordinates);
  Value wanted = holder_at(lowering, from, Level::registers, coordinates), result;
  for (int candidate : candidates) {
    Value shuffled = builder.make(Shuffle{held[candidate], lane}, lowering.output.type(held[candidate]));
    result = result ? builder.select(builder.apply(Code::equal, wanted, candidate), shuffled, result) : shuffled;
  }
  return result;
}

}  // namespace

void lower_pick(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  Distribution layout = lowering.source.distribution(op.result());
  Holder flips = flips_within_warp(op.as<Pick>(), layout).value();
  Values held = lowering.elements(op.as<Pick>().tile, layout), registers;
  for (int64_t index = 0; index < std::ssize(held); ++index) {
    Value value = held[index ^ flips[Level::registers]];
    Shuffle exchange{.value = value, .lane = builder.integer(flips[Level::lanes]), .is_xor = true};
    registers.push_back(flips[Level::lanes] == 0 ? value : builder.make(exchange, lowering.output.type(value)));
  }
  lowering.set(op.result(), registers);
}

void lower_movement(Lowering& lowering, const Op& op) {
  Distribution to = lowering.source.distribution(op.result());
  if (lowering.source[source_of(op)].recomputable) {
    return lowering.set(op.result(), lowering.elements(op.code == Code::convert ? source_of(op) : op.result(), to));
  }
  Transfer transfer = transfer_of(lowering.source, op);
  std::optional<RegisterMoves> moves = moves_within_warp(transfer);
  if (!moves) internal_error("a movement between warps reached lowering");
  Values held = lowering.elements(source_of(op), transfer.from), registers;
  for (const std::vector<int>& sources : moves->sources) {
    if (sources.empty()) {
      registers.push_back(lowering.builder.constant(lowering.source.dtype(op.result()), {}));
    } else if (!moves->needs_shuffles) {
      registers.push_back(held[sources[0]]);
    } else {
      Values at = lowering.source_coordinates(op, lowering.coordinates(to, static_cast<int>(registers.size())));
      registers.push_back(shuffle_from(lowering, transfer.from, held, sources, at));
    }
  }
  lowering.set(op.result(), registers);
}

}  // namespace tegula::passes
