#include "passes/infer/stage_accesses.h"

#include <algorithm>
#include "ir/box.h"
#include "ir/builder.h"
#include "passes/conversion.h"
#include "passes/infer/coalesced.h"
#include "passes/infer/infer_layouts.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

Transfer reshaping(const Distribution& from, const Distribution& to, int element_bytes) {
  auto source_of = [source = from.shape(), strides = dense_strides(to.shape())](const Shape& at) {
    return coordinates_of(dot_product(at, strides), source);
  };
  return {from, to, source_of, element_bytes};
}

/// The distribution in which to do the access, if that is cheaper, with its conversion, than doing it in `held`.
std::optional<Distribution> better_distribution(const AccessPattern& pattern, const Distribution& held, bool stores) {
  std::optional<Distribution> best;
  int64_t best_cost = pattern.cost(held, stores);
  AccessPattern merged = pattern.merged();
  for (bool one_line_wide : {false, true}) {
    Distribution own = coalesced(merged, {static_cast<int>(held.count(Level::warps)), {}, one_line_wide});
    int64_t cost = merged.cost(own, stores);
    if (own == best || cost + barrier_cost >= best_cost) continue;
    cost += cheapest_conversion(reshaping(stores ? held : own, stores ? own : held, pattern.element_bytes)).cost;
    if (cost >= best_cost) continue;
    best = own;
    best_cost = cost;
  }
  return best;
}

/// `offsets` under a shape in which packed axes are merged, written so that the merged axis is visibly contiguous.
Value merged_offsets(Builder& builder, Value offsets, const Shape& merged) {
  Shape shape = builder.function.shape(offsets);
  if (shape == merged) return offsets;
  int long_axis = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (merged[axis] != shape[axis]) offsets = builder.slice(offsets, axis, 0, 1);
    if (merged[axis] > shape[axis]) long_axis = axis;
  }
  Value first = builder.broadcast(offsets, merged);
  return builder.add(first, builder.along(builder.iota(merged[long_axis]), long_axis, merged));
}

void stage(Builder& builder, Op& op, const Distribution& own) {
  Function& function = builder.function;
  Access access(op);
  Type type{function.dtype(access.data), own.shape()};
  Code movement = own.shape() == function.shape(access.data) ? Code::convert : Code::reshape;
  Values address{access.memory, merged_offsets(builder, access.offsets, own.shape()),
                 builder.reshape(access.mask, own.shape())};
  Op& added = access.writes ? builder.append(movement, {access.data}, {}, {type})
                            : builder.append(Code::load, address, {}, {type});
  function[added.result()].distribution = own;
  if (access.writes) {
    op.operands = address;
    op.operands.push_back(added.result());
    added.text = "to coalesce a store";
  } else {
    op.code = movement;
    op.operands = {added.result()};
    op.text = "after a coalesced load";
  }
}

}  // namespace

void stage_accesses(Function& function) {
  // Such a tile is too large to pass through shared memory.
  if (function.rations_registers()) return;
  bool has_dots = !find_all(function.body, Code::dot).empty();
  std::vector<Distribution> pinned;
  walk(function.body, [&](const Op& op) {
    if (is_pin(op)) pinned.push_back(function.distribution(op.result()));
  });
  std::vector<Contiguity> contiguity = analyse_contiguity(function);
  std::set<const Op*> per_thread = thread_level_ops(function);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::load || (op.code == Code::store && !box_of(op)) ||
        (op.code == Code::atomic && op.results.empty() && op.operands.size() == 4)) {
      Access access(op);
      bool is_pinned = std::find(pinned.begin(), pinned.end(), function.distribution(access.data)) != pinned.end();
      // Beside a product, shared memory is better spent on its operands.
      bool is_large = has_dots && product(function.shape(access.data)) * size_of(function.dtype(access.data)) > 32768;
      if (!is_pinned && !is_large && !per_thread.contains(&op) && function.type(access.memory).space == Space::global &&
          function[access.offsets].recomputable && function[access.mask].recomputable) {
        AccessPattern pattern = AccessPattern::of(function, op, contiguity);
        auto own = better_distribution(pattern, function.distribution(access.data), access.writes);
        if (own) stage(builder, op, *own);
      }
    }
    builder.keep(op);
  });
}

}  // namespace tegula::passes
