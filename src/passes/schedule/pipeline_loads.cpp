#include "passes/schedule/pipeline_loads.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "passes/analysis/shared_packing.h"
#include "passes/schedule/rings.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// An operand that was computed in registers is written to shared memory, with zeros for its padding.
void write_operand_to_shared(Builder& builder, Op& dot, int side) {
  Function& function = builder.function;
  Value operand = dot.as<Dot>().operand(side);
  function.remark(dot.where, "this dot's ", side == 0 ? "first" : "second",
                  " operand goes from registers to shared memory between two barriers. Only a load is copied there "
                  "asynchronously, if the kernel never writes its tensor and its addresses need no loaded tile");
  Distribution held = function.distribution(operand);
  const std::vector<Digit>& registers = held.digits()[Level::registers];
  Fragments fragments(function, dot);
  SharedFormat format = fragments.format(side, function.dtype(operand), registers.empty() ? 1 : registers[0].axis);
  Value buffer = add_tile_buffer(builder, format, 1), always = builder.truth(true);
  auto offsets_for = [&](const Shape& shape) {
    return format.offset(
        builder, {builder.along(builder.iota(shape[0]), 0, shape), builder.along(builder.iota(shape[1]), 1, shape)});
  };
  builder.append(Barrier{});
  if (format.shape != held.shape()) {
    Shape all{format.elements()};
    Value zeros = builder.define(Broadcast{builder.constant(format.dtype, {})}, {format.dtype, all});
    Digits digits{{{{{ceil_div(all[0], function.threads()), 0, function.threads()}},
                    {{warp_size, 0, 1}},
                    {{function.body.warps, 0, warp_size}}}}};
    zeros = builder.define(Convert{zeros}, format.dtype, Distribution(all, digits));
    builder.append(Store{buffer, builder.iota(all[0]), always, zeros});
  }
  builder.append(Store{buffer, builder.broadcast(offsets_for(held.shape()), held.shape()), always, operand});
  if (fragments.unit == DotUnit::wgmma) builder.fence(Code::proxy_fence);
  builder.append(Barrier{});
  Value tile = builder.define(format.tile_in(buffer, builder.integer(0)), format.type());
  dot.edit<Dot>([&](Dot& form) { form.operand(side) = tile; });
}

const char* why_not_tma(const Function& function, const Store& store, const std::vector<Distribution>& accumulators,
                        bool is_alone) {
  Distribution held = function.distribution(store.data);
  // A TMA store finishes late, and nothing waits for it before the kernel's end.
  if (!is_alone) return "it is in a loop, or the kernel touches its tensor elsewhere too";
  if (std::count(accumulators.begin(), accumulators.end(), held) == 0) return "its tile is not in a dot's layout";
  if (held.padded_extent(0) != held.shape()[0] || held.padded_extent(1) != held.shape()[1])
    return "its tile does not divide evenly among the warps";
  if (!is_half(function.dtype(store.data))) return "its elements are not 16-bit floats";
  return function.definition<TmaWindow>(store.tma).inner != 1 ? "its rows are not contiguous" : nullptr;
}

/// TMA takes a dot's result from each warp's own two buffers, so no warp waits for another.
void route_store(Builder& builder, Op& op, const std::vector<Distribution>& accumulators, bool is_alone) {
  Function& function = builder.function;
  auto store = op.as<Store>();
  if (const char* reason = why_not_tma(function, store, accumulators, is_alone)) {
    function.remark(op.where, "this store does not use TMA, because ", reason);
    store.tma = {};
  } else {
    Distribution held = function.distribution(store.data);
    int64_t row_bytes = power_of_two_in(2 * held.shape()[1] / held.parts(Level::warps, 1), 128);
    SharedFormat format{function.dtype(store.data), {slab_rows, row_bytes / 2}, 1, row_bytes};
    Value buffer = add_tile_buffer(builder, format, int64_t{2} * function.body.warps);
    store.buffers = builder.define(format.tile_in(buffer, builder.integer(0)), format.type());
  }
  op.become(store);
}

void find_lone_accesses(const Region& region, bool repeats, std::map<Value, int>& counts) {
  for (const Op* op : region.ops) {
    if (is_access(op->code)) counts[accessed_memory(*op)] += repeats ? 2 : 1;
    for (const Region& inner : op->regions) find_lone_accesses(inner, repeats || op->code == Code::loop, counts);
  }
}

/// A load that runs ahead gets as many stages as fit. The others get one.
Stages choose_stages(Function& function, const Target& target, bool has_producer) {
  std::set<const Op*> early;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* op : has_producer ? loop->body().ops : prefetchable_loads(function, *loop)) early.insert(op);
  }
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* load : find_all(loop->body(), Code::async_load)) {
      if (early.contains(load)) continue;
      function.remark(load->where,
                      "this load is not pipelined, because it is under a branch, its loop can end early, "
                      "or its address depends on an earlier iteration");
    }
  }
  // The mbarriers take the last few bytes.
  int64_t room = target.shared_bytes - round_up(pack_shared(function, 0).bytes, swizzle_period) - swizzle_period,
          stage_bytes = 0;
  for (const Op* load : find_all(function.body, Code::async_load)) {
    SharedFormat format = SharedFormat::of(function, load->result());
    int64_t bytes = format.elements() * size_of(format.dtype);
    if (early.contains(load)) {
      stage_bytes += bytes;
    } else {
      room -= bytes;
    }
  }
  const Thresholds& limits = target.thresholds;
  int64_t count = grid_options(function).stages, fitting = room / std::max<int64_t>(stage_bytes, 1);
  if (!has_producer && fitting >= limits.stages_for_two_blocks) fitting /= 2;
  if (count == 0)
    count = std::clamp<int64_t>(fitting, 1, has_producer ? limits.most_tma_stages : limits.most_cp_async_stages);
  Stages stages;
  for (const Op* load : find_all(function.body, Code::async_load)) stages[load] = early.contains(load) ? count : 1;
  return stages;
}

}  // namespace

void become_slot(Builder& builder, Op& load, Value buffer, Value slot) {
  SharedFormat format = SharedFormat::of(builder.function, load.result());
  load.become(format.tile_in(buffer, builder.apply(Code::multiply, slot, format.elements())));
}

std::vector<DotNote> pipeline_loads(Function& function, const Target& target) {
  std::vector<Op*> dots = find_all(function.body, Code::dot);
  if (dots.empty()) return {};
  std::vector<Distribution> accumulators;
  accumulators.reserve(dots.size());
  for (const Op* dot : dots) accumulators.push_back(function.distribution(dot->result()));
  std::map<Value, int> accesses;
  find_lone_accesses(function.body, false, accesses);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    for (int side = 0; op.code == Code::dot && side < 2; ++side) {
      bool needs_shared = side == 1 || Fragments(function, op).unit == DotUnit::fma;
      if (needs_shared && function.type(op.as<Dot>().operand(side)).space == Space::registers)
        write_operand_to_shared(builder, op, side);
    }
    if (op.code == Code::store && op.as<Store>().tma)
      route_store(builder, op, accumulators, accesses[accessed_memory(op)] == 1);
    builder.keep(op);
  });
  bool has_producer = Fragments(function, *dots[0]).unit == DotUnit::wgmma;
  Stages stages = choose_stages(function, target, has_producer);
  std::vector<DotNote> notes;
  for (const Op* dot : dots) {
    auto form = dot->as<Dot>();
    auto stages_of = [&](int side) {
      const Op* load = function.defined_by(form.operand(side), Code::async_load);
      return load != nullptr ? stages.at(load) : 0;
    };
    notes.push_back({dot->where,
                     Fragments(function, *dot).unit,
                     function.dtype(form.a),
                     function.distribution(dot->result()),
                     {stages_of(0), stages_of(1)},
                     form.why_not_wgmma});
  }
  if (has_producer) {
    specialise_warps(function, target, stages);
  } else {
    pipeline_with_cp_async(function, stages);
  }
  remove_dead_code(function);
  return notes;
}

}  // namespace tegula::passes
