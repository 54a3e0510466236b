#include "passes/schedule/tma_ring.h"

#include <algorithm>

#include "ir/tma.h"
#include "passes/schedule/rings.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t max_box_rows = 256;

int64_t box_rows(int64_t share) {
  int64_t rows = std::min(share, max_box_rows);
  while (share % rows != 0) rows -= 8;
  return rows;
}

}  // namespace

TmaRing::TmaRing(Builder& builder, std::vector<Op*> loads, int64_t stages, const std::set<const Op*>& multicast)
    : builder_(builder), stages_(stages) {
  const Function& function = builder.function;
  builder.where = loads[0]->where;
  for (Op* load : loads) {
    SharedFormat format = SharedFormat::of(function, load->result());
    int64_t share = format.rows() / (multicast.contains(load) ? 2 : 1);
    slots_.push_back({load, multicast.contains(load), share, add_tile_buffer(builder, format, stages),
                      add_tensor_map(builder, function.definition<TmaWindow>(load->as<AsyncLoad>().tma),
                                     format.row_bytes, box_rows(share))});
  }
  Type both_kinds{u64, {2 * stages}, Space::shared};
  mbarriers_ = builder.define(SharedBuffer{}, both_kinds);
  builder.when(builder.apply(Code::equal, builder.index(Code::thread_index), 0), [&] {
    int readers = function.body.warps * function.cluster_size();
    for (int64_t i = 0; i < 2 * stages; ++i)
      builder.append(MbarrierInit{mbarriers_, builder.integer(i), builder.truth(true), i < stages ? 1 : readers});
  });
  for (Value* counter : {&filled_, &taken_, &released_}) *counter = builder.define({Code::counter, Index{}}, {i32});
}

bool TmaRing::holds(Value tile) const {
  return std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) { return slot.load->result() == tile; });
}

std::pair<Value, Value> TmaRing::next(Value counter) const {
  Value count = builder_.define(Count{counter, 2 * stages_}, {i64});
  return {builder_.apply(Code::remainder, count, stages_), builder_.apply(Code::divide, count, stages_)};
}

void TmaRing::fill(BackwardSlice& slice) const {
  const Function& function = builder_.function;
  std::vector<TmaWindow> windows;
  int64_t bytes = 0;
  for (const Slot& slot : slots_) {
    windows.push_back(function.definition<TmaWindow>(slice.rebuild(builder_, slot.load->as<AsyncLoad>().tma)));
    bytes += product(function.shape(slot.load->result())) * size_of(function.dtype(slot.load->result()));
  }
  builder_.where = slots_[0].load->where;
  auto [stage, phase] = next(filled_);
  Value always = builder_.truth(true);
  builder_.append(
      MbarrierWait{mbarriers_, builder_.apply(Code::add, stage, stages_), builder_.apply(Code::bit_xor, phase, 1)});
  builder_.append(MbarrierArrive{.buffer = mbarriers_, .index = stage, .predicate = always, .bytes = bytes});
  for (size_t i = 0; i < windows.size(); ++i) {
    const auto& [load, is_multicast, share, buffer, map] = slots_[i];
    SharedFormat format = SharedFormat::of(function, load->result());
    Value first = builder_.apply(Code::multiply, builder_.index(Code::block_rank), is_multicast ? share : 0);
    Value start = builder_.add(builder_.apply(Code::multiply, stage, format.elements()),
                               builder_.apply(Code::multiply, first, format.panel_width()));
    for (int64_t column = 0; column < format.shape[format.inner]; column += format.panel_width()) {
      for (int64_t row = 0; row < share; row += box_rows(share)) {
        Value offset = builder_.apply(Code::add, start, column * format.rows() + row * format.panel_width());
        Values at = tma_coordinates(builder_, windows[i], column, builder_.apply(Code::add, first, row));
        builder_.append(TmaLoad{buffer, offset, always, map, mbarriers_, stage, at, is_multicast});
      }
    }
  }
}

void TmaRing::take() const {
  auto [stage, phase] = next(taken_);
  for (const Slot& slot : slots_) {
    become_slot(builder_, *slot.load, slot.buffer, stage);
    builder_.keep(*slot.load);
  }
  builder_.append(MbarrierWait{mbarriers_, stage, phase});
}

void TmaRing::release(Value condition) const {
  const Function& function = builder_.function;
  Value lane = builder_.apply(Code::remainder, builder_.index(Code::thread_index), warp_size);
  // One lane arrives for each block that fills this stage.
  builder_.when(condition, [&] {
    builder_.append(MbarrierArrive{mbarriers_, builder_.apply(Code::add, next(released_).first, stages_),
                                   builder_.apply(Code::less, lane, function.cluster_size()),
                                   function.schedule.multicasts ? lane : Value{}});
  });
}

}  // namespace tegula::passes
