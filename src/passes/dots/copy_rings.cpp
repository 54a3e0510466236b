// The generic path: all threads copy together, and barriers order the copies and the products.
#include <algorithm>
#include <utility>

#include "passes/dots/foresight.h"
#include "passes/dots/rings.h"
#include "passes/infer/coalesced.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int copies = static_cast<int>(Queue::copies);

class CopyRings {
 public:
  CopyRings(Function& function, const Stages& stages)
      : function_(function), stages_(stages), contiguity_(analyse_contiguity(function)) {}

  void run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::fetch && stages_.at(&op) == 1) copy_at_once(builder, op);
      if (op.code == Code::loop) return pipeline(builder, op);
      builder.keep(op);
    });
  }

 private:
  /// `address` stands for the fetch's operands.
  void start_copy(Builder& builder, const Op& fetch, Values address, Value buffer, Value slot) {
    SharedFormat format = SharedFormat::of(function_, fetch.result());
    Distribution distribution = coalesced(AccessPattern::of(function_, fetch, contiguity_), {function_.body.warps});
    Value start = builder.apply(Code::multiply, slot, format.elements());
    address.push_back(
        builder.append(Code::shared_tile, {buffer, start}, format.attributes(), {format.type()}).result());
    builder.append(Code::copy_in, address, distribution.encoded());
  }

  void copy_at_once(Builder& builder, Op& fetch) {
    Value buffer = add_tile_buffer(builder, SharedFormat::of(function_, fetch.result()), 1);
    if (builder.depth() > 0) builder.append(Code::barrier, {});
    start_copy(builder, fetch, fetch.operands, buffer, builder.integer(0));
    builder.append(Code::commit, {}, {copies});
    builder.append(Code::wait, {}, {copies, 0});
    builder.append(Code::barrier, {});
    become_slot(builder, fetch, buffer, builder.integer(0));
  }

  void pipeline(Builder& builder, Op& loop) {
    Region& body = loop.regions[0];
    std::vector<Op*> fetches;
    std::copy_if(body.ops.begin(), body.ops.end(), std::back_inserter(fetches),
                 [](Op* op) { return op->code == Code::fetch; });
    if (fetches.empty()) return builder.keep(loop);
    int64_t stages = stages_.at(fetches[0]), step = loop.attributes[0];
    Value begin = loop.operands[0], end = loop.operands[1], index = body.arguments[0];
    Values buffers;
    for (const Op* fetch : fetches)
      buffers.push_back(add_tile_buffer(builder, SharedFormat::of(function_, fetch->result()), stages));
    const Foresight foresight(function_, body);
    // Every trip commits a group, even an empty one, so that the waits can count.
    auto start_trip = [&](Value from, Value trips_on, Value slot) {
      Value distance = builder.apply(Code::multiply, trips_on, step);
      builder.branch(
          builder.apply(Code::less, {distance, builder.apply(Code::subtract, {end, from})}), [&](bool taken) {
            Foresight later = foresight;
            later.assume({index}, {builder.add(from, distance)});
            for (size_t i = 0; taken && i < fetches.size(); ++i)
              start_copy(builder, *fetches[i], later.foresee(builder, fetches[i]->operands), buffers[i], slot);
            return Values{};
          });
      builder.append(Code::commit, {}, {copies});
    };

    if (builder.depth() > 0) builder.append(Code::barrier, {});
    Region first_trips;
    builder.enter(first_trips);
    Value trip = builder.loop_index(builder.integer(0), builder.integer(stages - 1), 1);
    start_trip(begin, trip, trip);
    builder.leave();
    builder.append_loop({builder.integer(0), builder.integer(stages - 1)}, 1, first_trips);

    std::vector<Op*> rest = std::exchange(body.ops, {});
    builder.enter(body);
    trip =
        builder.apply(Code::divide, builder.apply(Code::max, builder.apply(Code::subtract, {index, begin}), 0), step);
    builder.append(Code::wait, {}, {copies, stages - 2});
    builder.append(Code::barrier, {});
    start_trip(index, builder.integer(stages - 1),
               builder.apply(Code::remainder, builder.apply(Code::add, trip, stages - 1), stages));
    for (size_t i = 0; i < fetches.size(); ++i)
      become_slot(builder, *fetches[i], buffers[i], builder.apply(Code::remainder, trip, stages));
    builder.leave();
    body.ops.insert(body.ops.end(), rest.begin(), rest.end());
    builder.keep(loop);
  }

  Function& function_;
  const Stages& stages_;
  std::vector<Contiguity> contiguity_;
};

}  // namespace

std::vector<Op*> early_fetches(const Function& function, const Op& loop) {
  if (stop_condition(loop)) return {};
  Foresight foresight(function, loop.regions[0]);
  std::vector<Op*> fetches;
  for (Op* op : loop.regions[0].ops) {
    if (op->code == Code::fetch && foresight.can_foresee(op->operands[1]) && foresight.can_foresee(op->operands[2]))
      fetches.push_back(op);
  }
  return fetches;
}

void feed_by_copies(Function& function, const Stages& stages) { CopyRings(function, stages).run(); }

}  // namespace tegula::passes
