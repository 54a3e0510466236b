#include "passes/dots/box_ring.h"

#include <algorithm>

#include "passes/dots/rings.h"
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

BoxRing::BoxRing(Builder& builder, std::vector<Op*> fetches, int64_t stages, const std::set<const Op*>& halved)
    : builder_(builder), stages_(stages) {
  const Function& function = builder.function;
  builder.where = fetches[0]->where;
  for (Op* fetch : fetches) {
    SharedFormat format = SharedFormat::of(function, fetch->result());
    int64_t share = format.rows() / (halved.contains(fetch) ? 2 : 1);
    slots_.push_back({fetch, halved.contains(fetch), share, add_tile_buffer(builder, format, stages),
                      add_tensor_map(builder, Box::of(function, box_of(*fetch)), format.row_bytes, box_rows(share))});
  }
  Type both_kinds{u64, {2 * stages}, Space::shared};
  mbarriers_ = builder.append(Code::shared_buffer, {}, {0, static_cast<int>(Sharing::declared)}, {both_kinds}).result();
  builder.branch(builder.apply(Code::equal, builder.make(Code::thread_index, {i64}, {}), 0), [&](bool taken) {
    for (int64_t i = 0; taken && i < 2 * stages; ++i)
      builder.append(Code::mbarrier_init, {mbarriers_, builder.integer(i), builder.truth(true)},
                     {i < stages ? 1 : function.body.warps * function.cluster_size()});
    return Values{};
  });
  for (Value* counter : {&filled_, &taken_, &released_})
    *counter = builder.append(Code::counter, {}, {}, {{i32}}).result();
}

bool BoxRing::holds(Value tile) const {
  return std::any_of(slots_.begin(), slots_.end(), [&](const Slot& slot) { return slot.fetch->result() == tile; });
}

std::pair<Value, Value> BoxRing::next(Value counter) const {
  Value count = builder_.append(Code::count, {counter}, {2 * stages_}, {{i64}}).result();
  return {builder_.apply(Code::remainder, count, stages_), builder_.apply(Code::divide, count, stages_)};
}

void BoxRing::fill(Foresight& foresight) const {
  const Function& function = builder_.function;
  std::vector<Box> boxes;
  int64_t bytes = 0;
  for (const Slot& slot : slots_) {
    boxes.push_back(Box::of(function, foresight.foresee(builder_, box_of(*slot.fetch))));
    bytes += product(function.shape(slot.fetch->result())) * size_of(function.dtype(slot.fetch->result()));
  }
  builder_.where = slots_[0].fetch->where;
  auto [stage, lap] = next(filled_);
  Value always = builder_.truth(true);
  builder_.append(Code::mbarrier_wait,
                  {mbarriers_, builder_.apply(Code::add, stage, stages_), builder_.apply(Code::bit_xor, lap, 1)});
  builder_.append(Code::mbarrier_arrive, {mbarriers_, stage, always}, {bytes});
  for (size_t i = 0; i < boxes.size(); ++i) {
    const auto& [fetch, is_halved, share, buffer, map] = slots_[i];
    SharedFormat format = SharedFormat::of(function, fetch->result());
    Value first = builder_.apply(Code::multiply, builder_.make(Code::block_rank, {i64}, {}), is_halved ? share : 0);
    Value start = builder_.add(builder_.apply(Code::multiply, stage, format.elements()),
                               builder_.apply(Code::multiply, first, format.panel_width()));
    for (int64_t column = 0; column < format.shape[format.inner]; column += format.panel_width()) {
      for (int64_t row = 0; row < share; row += box_rows(share)) {
        Value offset = builder_.apply(Code::add, start, column * format.rows() + row * format.panel_width());
        Values operands{buffer, offset, always, map, mbarriers_, stage};
        for (Value coordinate : box_coordinates(builder_, boxes[i], column, builder_.apply(Code::add, first, row)))
          operands.push_back(coordinate);
        builder_.append(Code::copy_box_in, operands, {is_halved ? 1 : 0});
      }
    }
  }
}

void BoxRing::take() const {
  auto [stage, lap] = next(taken_);
  for (const Slot& slot : slots_) {
    become_slot(builder_, *slot.fetch, slot.buffer, stage);
    builder_.keep(*slot.fetch);
  }
  builder_.append(Code::mbarrier_wait, {mbarriers_, stage, lap});
}

void BoxRing::release(Value condition) const {
  const Function& function = builder_.function;
  Value lane = builder_.apply(Code::remainder, builder_.make(Code::thread_index, {i64}, {}), warp_size);
  builder_.branch(condition, [&](bool taken) {
    if (!taken) return Values{};
    Values operands{mbarriers_, builder_.apply(Code::add, next(released_).first, stages_),
                    builder_.apply(Code::less, lane, function.cluster_size())};
    if (function.is_paired) operands.push_back(lane);
    builder_.append(Code::mbarrier_arrive, operands, {0});
    return Values{};
  });
}

}  // namespace tegula::passes
