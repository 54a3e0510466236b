#include "passes/dots/feed_dots.h"

#include <algorithm>

#include "ir/dead_code.h"
#include "passes/dots/rings.h"
#include "passes/place_shared.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t most_box_stages = 8, most_copy_stages = 4;

/// An operand that was computed in registers is written to shared memory, with zeros for its padding.
void stage_operand(Builder& builder, Op& dot, int side) {
  Function& function = builder.function;
  Value& operand = dot.operands[side];
  Distribution held = function.distribution(operand);
  const std::vector<Digit>& registers = held.digits()[Level::registers];
  Fragments fragments(function, dot);
  SharedFormat format = fragments.format(side, function.dtype(operand), registers.empty() ? 1 : registers[0].axis);
  Value buffer = add_tile_buffer(builder, format, 1), always = builder.truth(true);
  auto offsets_for = [&](const Shape& shape) {
    return format.offset(
        builder, {builder.along(builder.iota(shape[0]), 0, shape), builder.along(builder.iota(shape[1]), 1, shape)});
  };
  builder.append(Code::barrier, {});
  if (format.shape != held.shape()) {
    Shape all{format.elements()};
    Value zeros =
        builder.append(Code::broadcast, {builder.constant(format.dtype, {})}, {}, {{format.dtype, all}}).result();
    zeros = builder.append(Code::convert, {zeros}, {}, {{format.dtype, all}}).result();
    Digits digits{{{{{ceil_div(all[0], function.threads()), 0, function.threads()}},
                    {{warp_size, 0, 1}},
                    {{function.body.warps, 0, warp_size}}}}};
    function[zeros].distribution = Distribution(all, digits);
    builder.append(Code::store, {buffer, builder.iota(all[0]), always, zeros});
  }
  builder.append(Code::store, {buffer, builder.broadcast(offsets_for(held.shape()), held.shape()), always, operand});
  if (fragments.unit == DotUnit::warpgroup) builder.append(Code::proxy_fence, {});
  builder.append(Code::barrier, {});
  operand =
      builder.append(Code::shared_tile, {buffer, builder.integer(0)}, format.attributes(), {format.type()}).result();
}

/// The copy engine takes a product's result from each warp's own buffers, so no warp waits for another. It finishes
/// late, so nothing else may touch that argument.
void route_store(Builder& builder, Op& store, const std::vector<Distribution>& accumulators, bool is_alone) {
  Function& function = builder.function;
  Value data = store.operands[3];
  const Shape& shape = function.shape(data);
  bool is_product = std::count(accumulators.begin(), accumulators.end(), function.distribution(data)) > 0;
  bool is_unpadded = function.distribution(data).padded_extent(1) == shape[1] &&
                     function.distribution(data).padded_extent(0) == shape[0];
  if (!is_alone || !is_product || !is_unpadded || !is_half(function.dtype(data)) ||
      Box::of(function, box_of(store)).inner != 1)
    return drop_box(store);
  int64_t row_bytes = power_of_two_in(2 * shape[1] / function.distribution(data).parts(Level::warps, 1), 128);
  SharedFormat format{function.dtype(data), {slab_rows, row_bytes / 2}, 1, row_bytes};
  Value buffer = add_tile_buffer(builder, format, int64_t{2} * function.body.warps);
  store.operands.push_back(
      builder.append(Code::shared_tile, {buffer, builder.integer(0)}, format.attributes(), {format.type()}).result());
}

void find_lone_accesses(const Region& region, bool repeats, std::map<Value, int>& counts) {
  for (const Op* op : region.ops) {
    if (is_access(op->code)) counts[op->operands[0]] += repeats ? 2 : 1;
    for (const Region& inner : op->regions) find_lone_accesses(inner, repeats || op->code == Code::loop, counts);
  }
}

/// A fetch that runs ahead gets as many stages as fit. The others get one.
Stages choose_stages(const Function& function, const Target& target, bool has_producer) {
  std::set<const Op*> early;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Op* op : has_producer ? loop->regions[0].ops : early_fetches(function, *loop)) early.insert(op);
  }
  // The mbarriers take the last few bytes.
  int64_t room = target.shared_bytes - round_up(least_shared_bytes(function), swizzle_period) - swizzle_period,
          stage_bytes = 0;
  for (const Op* fetch : find_all(function.body, Code::fetch)) {
    SharedFormat format = SharedFormat::of(function, fetch->result());
    int64_t bytes = format.elements() * size_of(format.dtype);
    early.contains(fetch) ? stage_bytes += bytes : room -= bytes;
  }
  const Op* grid = find_grid(function);
  int64_t count = grid != nullptr ? grid->attributes[grid_stages] : 0,
          fitting = room / std::max<int64_t>(stage_bytes, 1);
  // Without a producer, it takes a second block to keep the tensor cores busy.
  if (!has_producer && fitting >= 6) fitting /= 2;
  if (count == 0) count = std::clamp<int64_t>(fitting, 1, has_producer ? most_box_stages : most_copy_stages);
  Stages stages;
  for (const Op* fetch : find_all(function.body, Code::fetch)) stages[fetch] = early.contains(fetch) ? count : 1;
  return stages;
}

}  // namespace

void become_slot(Builder& builder, Op& fetch, Value buffer, Value slot) {
  fetch.operands = {buffer,
                    builder.apply(Code::multiply, slot, SharedFormat::of(builder.function, fetch.result()).elements())};
  fetch.code = Code::shared_tile;
}

std::vector<DotNote> feed_dots(Function& function, const Target& target) {
  std::vector<Op*> dots = find_all(function.body, Code::dot);
  if (dots.empty()) return {};
  std::vector<Distribution> accumulators;
  accumulators.reserve(dots.size());
  for (const Op* dot : dots) accumulators.push_back(function.distribution(dot->result()));
  std::map<Value, int> accesses;
  find_lone_accesses(function.body, false, accesses);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    for (int side = 0; op.code == Code::dot && side < 2; ++side) {
      bool needs_shared = side == 1 || Fragments(function, op).unit == DotUnit::scalar;
      if (needs_shared && function.type(op.operands[side]).space == Space::registers) stage_operand(builder, op, side);
    }
    if (op.code == Code::store && box_of(op)) route_store(builder, op, accumulators, accesses[op.operands[0]] == 1);
    builder.keep(op);
  });
  bool has_producer = Fragments(function, *dots[0]).unit == DotUnit::warpgroup;
  Stages stages = choose_stages(function, target, has_producer);
  std::vector<DotNote> notes;
  for (const Op* dot : dots) {
    auto stages_of = [&](int side) {
      return function.defined_by(dot->operands[side], Code::fetch) != nullptr
                 ? stages.at(function[dot->operands[side]].definition)
                 : 0;
    };
    notes.push_back({dot->where,
                     Fragments(function, *dot).unit,
                     function.dtype(dot->operands[0]),
                     function.distribution(dot->result()),
                     {stages_of(0), stages_of(1)},
                     dot->text});
  }
  has_producer ? feed_by_producer(function, target, stages) : feed_by_copies(function, stages);
  remove_dead_code(function);
  return notes;
}

}  // namespace tegula::passes
