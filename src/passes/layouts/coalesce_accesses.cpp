#include "passes/layouts/coalesce_accesses.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "passes/analysis/coalesced.h"
#include "passes/analysis/conversion_cost.h"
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

/// A distribution for the access that is cheaper than `held`, even with the cost of converting. Empty if there is none.
std::optional<Distribution> better_distribution(const AccessPattern& pattern, const Distribution& held, bool stores) {
  std::optional<Distribution> best;
  int64_t best_cost = pattern.cost(held, stores).cycles();
  AccessPattern merged = pattern.merged();
  for (bool one_line_wide : {false, true}) {
    Distribution own = coalesced(
        merged,
        {static_cast<int>(held.count(Level::warps)), {}, one_line_wide, static_cast<int>(held.count(Level::blocks))});
    int64_t cost = merged.cost(own, stores).cycles();
    // Searching for a conversion is slow, so skip it when the access saves less than a barrier costs.
    if (own == best || cost + barrier_cost >= best_cost) continue;
    cost += cheapest_conversion(reshaping(stores ? held : own, stores ? own : held, pattern.element_bytes)).cost;
    if (cost >= best_cost) continue;
    best = own;
    best_cost = cost;
  }
  return best;
}

/// Whether the access costs at least twice what it would in the layout that suits it.
bool is_worth_a_remark(const AccessPattern& pattern, const Distribution& held, bool stores) {
  CoalescingOptions options{.warps = static_cast<int>(held.count(Level::warps)),
                            .blocks = static_cast<int>(held.count(Level::blocks))};
  return pattern.cost(held, stores).cycles() >=
         2 * pattern.cost(coalesced(pattern, options), stores).cycles() + barrier_cost;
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

/// Does the access in `own`, with a conversion between that and the layout in which the tile is held.
void change_layout(Builder& builder, Op& op, const Distribution& own) {
  Function& function = builder.function;
  Access access(op);
  DType dtype = function.dtype(access.data);
  auto conversion = [&](Value tile, const char* purpose) {
    bool keeps_shape = own.shape() == function.shape(access.data);
    return keeps_shape ? OpData(Convert{tile, {}, purpose}) : OpData(Reshape{tile, purpose});
  };
  Value offsets = merged_offsets(builder, access.offsets, own.shape()),
        mask = builder.reshape(access.mask, own.shape());
  if (!access.writes)
    return op.become(
        conversion(builder.define(Load{access.memory, offsets, mask, {}, access.part, access.overlap}, dtype, own),
                   "after a coalesced load"));
  Value data = builder.define(conversion(access.data, "to coalesce a store"), dtype, own);
  if (!access.atomic) return op.become(Store{access.memory, offsets, mask, data, {}, access.part, access.overlap});
  op.become(AtomicUpdate{access.memory, offsets, mask, data, {}, *access.atomic});
}

/// Whether `op` is a whole-tile access to global memory with a single tile of data. Its offsets and mask must be
/// recomputable, so that only the data needs converting.
bool is_candidate(const Function& function, const Op& op) {
  if (!is_access(op.code) || op.code == Code::copy_out) return false;
  Access access(op);
  if (function.defined_by(access.data, Code::convert_in_warp) != nullptr) return false;
  if (access.atomic && (!op.results.empty() || access.expected)) return false;
  return function.type(access.memory).space == Space::global && function[access.offsets].recomputable &&
         function[access.mask].recomputable;
}

}  // namespace

void coalesce_accesses(Function& function, const Target& target) {
  bool has_dots = !find_all(function.body, Code::dot).empty();
  std::vector<Distribution> pinned;
  walk(function.body, [&](const Op& op) {
    if (is_pin(op)) pinned.push_back(function.distribution(op.result()));
  });
  auto obstacle_for = [&](Value data) -> const char* {
    if (function.schedule.blocks > 1) return "its tile is spread over a cluster";
    if (function.schedule.is_frugal) return "shared memory is short";
    if (std::count(pinned.begin(), pinned.end(), function.distribution(data)) > 0) return "its layout is pinned";
    int64_t bytes = product(function.shape(data)) * size_of(function.dtype(data));
    if (has_dots && bytes > target.thresholds.coalesced_bytes_beside_a_dot)
      return "a dot's stages need the shared memory";
    return bytes > target.shared_bytes ? "its tile is larger than shared memory" : nullptr;
  };
  std::vector<Contiguity> contiguity = analyse_contiguity(function);
  std::set<const Op*> per_thread = thread_level_ops(function);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (is_candidate(function, op) && !per_thread.contains(&op)) {
      Access access(op);
      AccessPattern pattern = AccessPattern::of(function, op, contiguity);
      Distribution held = function.distribution(access.data);
      if (const char* obstacle = obstacle_for(access.data)) {
        if (is_worth_a_remark(pattern, held, access.writes))
          function.remark(op.where, "this ", op.code, " would coalesce better in a layout of its own, but ", obstacle);
      } else if (auto own = better_distribution(pattern, held, access.writes)) {
        change_layout(builder, op, *own);
      }
    }
    builder.keep(op);
  });
}

}  // namespace tegula::passes
