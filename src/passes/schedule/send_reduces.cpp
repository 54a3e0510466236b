#include "passes/schedule/send_reduces.h"

#include "ir/access.h"
#include "ir/fragments.h"
#include "ir/tma.h"
#include "passes/analysis/lookahead.h"

namespace tegula::passes {
namespace {

using namespace ir;

SharedFormat whole_format(const Function& function, const CopyOut& copy) {
  return SharedFormat::fitted(function.dtype(copy.data), function.shape(copy.data),
                              SharedFormat::of(function, copy.staging).inner);
}

bool has_spare_producer(const Function& function, const Target& target, const std::vector<PlannedRing>& plans) {
  for (const PlannedRing& plan : plans) {
    if (plan.filler != Filler::producers) continue;
    for (const Op* load : plan.groups[0].tiles) {
      if (needs_all_producers(function, target, load->result(), load->as<AsyncLoad>().tma)) return false;
    }
  }
  return true;
}

const char* why_none_is_sent(const Function& function, const Target& target, const std::vector<PlannedRing>& plans) {
  if (function.body.warps <= warpgroup_warps)
    return "a single warpgroup gains more from a second block on its multiprocessor, which needs the room";
  if (function.schedule.is_frugal) return "the kernel's other buffers need the room";
  return has_spare_producer(function, target, plans) ? nullptr : "the loads need all the producer warps";
}

const char* why_not_sent(const Function& function, const Op& op, const Lookahead& lookahead) {
  auto copy = op.as<CopyOut>();
  SharedFormat format = whole_format(function, copy);
  if (!is_always_usable(function, function.definition<TmaWindow>(copy.tma)))
    return "some of its tiles may have an edge that TMA cannot clip";
  if (format.row_bytes == 0 || format.rows() > max_box_extent) return "its tile does not make whole boxes";
  return lookahead.producers_foresee(op, {copy.tma}) ? nullptr : why_not_foreseen;
}

/// `declarations` opens the kernel, where both roles see it.
void replace_by_send(Builder& builder, Builder& declarations, const CopyOut& copy) {
  SharedFormat format = whole_format(builder.function, copy);
  declarations.where = builder.where;
  Value buffer = add_tile_buffer(declarations, format, Sharing::ring);
  Value tile = declarations.define(format.tile_in(buffer, declarations.integer(0)), format.type());
  RingOfStages form{.mbarriers = declarations.define(SharedBuffer{Sharing::ring}, {u64, {2}, Space::shared}),
                    .stages = 1,
                    .filler = Filler::consumers,
                    .threads = builder.function.threads(),
                    .is_sent = true};
  Value ring = declarations.define(form, ring_type);

  Region body;
  builder.enter(body);
  builder.argument({i64});
  builder.append(Store{tile, format.offsets(builder, format.shape), builder.truth(true), copy.data});
  builder.leave();
  builder.append_with_body(Produce{ring}, body);
  builder.append(Send{copy.memory, tile, copy.tma, ring});
}

}  // namespace

void send_reduces(Function& function, const Target& target, std::vector<PlannedRing>& plans) {
  if (function.schedule.producer_warps == 0) return;
  Lookahead lookahead(function);
  // Only a copy that adds can stand in a loop.
  std::vector<Op*> reduces = find_all(function.body, Code::copy_out);
  std::erase_if(reduces, [&](const Op* op) { return lookahead.loop_around(*op) == nullptr; });
  if (reduces.empty()) return;

  const char* common_reason = why_none_is_sent(function, target, plans);
  int64_t room = spare_shared_bytes(function, target, plans);
  // A sent tile's staging goes, or it would take room from the stages.
  std::set<const Op*> sent, staging;
  for (const Op* op : reduces) {
    int64_t bytes = whole_format(function, op->as<CopyOut>()).bytes() + swizzle_period;
    const char* reason = common_reason;
    if (reason == nullptr)
      reason = bytes > room ? "the loads' stages need the room" : why_not_sent(function, *op, lookahead);
    if (reason != nullptr) {
      function.remark(op->where, "no producer warp starts this bulk reduce, because ", reason);
      continue;
    }
    sent.insert(op);
    Value panel = op->as<CopyOut>().staging;
    staging.insert({function[panel].definition, function[underlying_memory(function, panel)].definition});
    room -= bytes;
  }
  if (sent.empty()) return;

  Region opening;
  Builder declarations(function, opening);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (staging.contains(&op)) return;
    if (!sent.contains(&op)) return builder.keep(op);
    replace_by_send(builder, declarations, op.as<CopyOut>());
  });
  function.body.ops.insert(function.body.ops.begin(), opening.ops.begin(), opening.ops.end());
}

}  // namespace tegula::passes
