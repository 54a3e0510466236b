// The warpgroup path. A ring's stage has two mbarriers: it is full once its bytes have come, and empty once every
// consumer warp has waited for the product that read it. Each side counts stages over two laps, whose number is the
// parity.
#include <algorithm>
#include <utility>

#include "passes/dots/foresight.h"
#include "passes/dots/rings.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t max_box_rows = 256;

/// The fetches of one region that one operation there uses.
struct Ring {
  std::vector<Op*> fetches = {};
  int64_t stages = 0;
  Values buffers = {}, maps = {};
  Value mbarriers = {}, filled = {}, taken = {}, released = {};
};

int64_t box_rows(int64_t share) {
  int64_t rows = std::min(share, max_box_rows);
  while (share % rows != 0) rows -= 8;
  return rows;
}

class BoxRings {
 public:
  BoxRings(Function& function, const Stages& stages)
      : function_(function), stages_(stages), builder_(function, function.body) {}

  void run() {
    uses_ = count_uses(function_);
    if (stages_.empty()) {
      Region all{{}, std::exchange(function_.body.ops, {}), {}};
      return finish(all);
    }
    function_.producer_warps = warpgroup_warps;
    builder_.where = find_all(function_.body, Code::fetch)[0]->where;
    Region work = make_persistent(function_);
    if (function_.is_paired) find_shared_fetches(work);
    set_up(work);
    function_.is_paired ? meet_other_block() : void(builder_.append(Code::barrier, {}, {0}));
    Value warp = builder_.make(Code::warp_index, {i64}, {});
    int64_t consumers = function_.body.warps, groups = consumers / warpgroup_warps;
    // The producer hands over the registers that it does not need.
    int64_t at_start = 65536 / warp_size / function_.launched_warps() / 8 * 8, kept = groups == 2 ? 40 : 32;
    builder_.branch(builder_.apply(Code::less_equal, {builder_.integer(consumers), warp}), [&](bool is_producer) {
      if (groups > 1)
        builder_.append(Code::set_registers, {},
                        {is_producer ? kept : (at_start * (groups + 1) - kept) / groups / 8 * 8, is_producer ? 0 : 1});
      if (!is_producer) {
        finish(work);
        return Values{};
      }
      Value leads = builder_.both(builder_.apply(Code::equal, warp, consumers),
                                  builder_.append(Code::elect, {}, {}, {{boolean}}).result());
      return builder_.branch(leads, [&](bool taken) {
        if (taken) produce(work, Foresight(function_, work));
        return Values{};
      });
    });
    // A block must outlive the other's arrivals at its mbarriers.
    if (function_.is_paired) meet_other_block();
  }

 private:
  void meet_other_block() {
    builder_.append(Code::cluster_arrive, {}, {0});
    builder_.append(Code::cluster_wait, {});
  }

  void find_shared_fetches(const Region& work) {
    std::set<Value> own = varying_with(work, paired_index(*find_all(work, Code::grid)[0]));
    for (const Op* fetch : find_all(work, Code::fetch)) {
      if (!own.contains(fetch->operands[3]) && SharedFormat::of(function_, fetch->result()).rows() % 16 == 0)
        halved_.insert(fetch);
    }
  }

  /// The rows that this block copies.
  int64_t share_of(const Op* fetch) const {
    return SharedFormat::of(function_, fetch->result()).rows() / (halved_.contains(fetch) ? 2 : 1);
  }

  Value counter() { return builder_.append(Code::counter, {}, {}, {{i32}}).result(); }

  void set_up(const Region& region) {
    for (Op* user : region.ops) {
      for (const Region& inner : user->regions) set_up(inner);
      Ring ring;
      for (const Op* dot : find_all({{}, {user}, {}}, Code::dot)) {
        for (Op* op : region.ops) {
          if (op->code == Code::fetch && (dot->operands[0] == op->result() || dot->operands[1] == op->result()))
            ring.fetches.push_back(op);
        }
      }
      if (!ring.fetches.empty()) rings_[user] = completed(ring);
    }
  }

  Ring completed(Ring ring) {
    ring.stages = stages_.at(ring.fetches[0]);
    builder_.where = ring.fetches[0]->where;
    for (const Op* fetch : ring.fetches) {
      SharedFormat format = SharedFormat::of(function_, fetch->result());
      ring.buffers.push_back(add_tile_buffer(builder_, format, ring.stages));
      ring.maps.push_back(add_tensor_map(builder_, Box::of(function_, fetch->operands[3]), format.row_bytes,
                                         box_rows(share_of(fetch))));
    }
    ring.mbarriers = builder_
                         .append(Code::shared_buffer, {}, {0, static_cast<int>(Sharing::declared)},
                                 {{u64, {2 * ring.stages}, Space::shared}})
                         .result();
    builder_.branch(builder_.apply(Code::equal, builder_.make(Code::thread_index, {i64}, {}), 0), [&](bool taken) {
      for (int64_t i = 0; taken && i < 2 * ring.stages; ++i)
        builder_.append(Code::mbarrier_init, {ring.mbarriers, builder_.integer(i), builder_.truth(true)},
                        {i < ring.stages ? 1 : function_.body.warps * function_.cluster_size()});
      return Values{};
    });
    ring.filled = counter();
    ring.taken = counter();
    ring.released = counter();
    return ring;
  }

  /// The stage and the lap.
  std::pair<Value, Value> next(const Ring& ring, Value counter) {
    Value count = builder_.append(Code::count, {counter}, {2 * ring.stages}, {{i64}}).result();
    return {builder_.apply(Code::remainder, count, ring.stages), builder_.apply(Code::divide, count, ring.stages)};
  }

  void fill(const Ring& ring, Foresight& foresight) {
    std::vector<Box> boxes;
    int64_t bytes = 0;
    for (const Op* fetch : ring.fetches) {
      boxes.push_back(Box::of(function_, foresight.foresee(builder_, fetch->operands[3])));
      bytes += product(function_.shape(fetch->result())) * size_of(function_.dtype(fetch->result()));
    }
    builder_.where = ring.fetches[0]->where;
    auto [stage, lap] = next(ring, ring.filled);
    Value always = builder_.truth(true);
    builder_.append(Code::mbarrier_wait, {ring.mbarriers, builder_.apply(Code::add, stage, ring.stages),
                                          builder_.apply(Code::bit_xor, lap, 1)});
    builder_.append(Code::mbarrier_arrive, {ring.mbarriers, stage, always}, {bytes});
    for (size_t i = 0; i < boxes.size(); ++i) {
      SharedFormat format = SharedFormat::of(function_, ring.fetches[i]->result());
      int64_t share = share_of(ring.fetches[i]);
      bool is_halved = halved_.contains(ring.fetches[i]);
      Value first = builder_.apply(Code::multiply, builder_.make(Code::block_rank, {i64}, {}), is_halved ? share : 0);
      Value start = builder_.add(builder_.apply(Code::multiply, stage, format.elements()),
                                 builder_.apply(Code::multiply, first, format.panel_width()));
      for (int64_t column = 0; column < format.shape[format.inner]; column += format.panel_width()) {
        for (int64_t row = 0; row < share; row += box_rows(share)) {
          Value offset = builder_.apply(Code::add, start, column * format.rows() + row * format.panel_width());
          Values operands{ring.buffers[i], offset, always, ring.maps[i], ring.mbarriers, stage};
          for (Value coordinate : box_coordinates(builder_, boxes[i], column, builder_.apply(Code::add, first, row)))
            operands.push_back(coordinate);
          builder_.append(Code::copy_box_in, operands, {is_halved ? 1 : 0});
        }
      }
    }
  }

  void produce(const Region& region, Foresight foresight) {
    for (const Op* op : region.ops) {
      builder_.where = op->where;
      if (op->code == Code::grid) {
        std::vector types(op->results.size(), Type{i64});
        foresight.assume(
            op->results,
            builder_.append(op->code, foresight.foresee(builder_, op->operands), op->attributes, types).results);
      }
      if (rings_.contains(op)) fill(rings_[op], foresight);
      auto fetches = [](const Region& inner) { return !find_all(inner, Code::fetch).empty(); };
      if (std::none_of(op->regions.begin(), op->regions.end(), fetches)) continue;
      if (op->code == Code::branch) {
        builder_.branch(foresight.foresee(builder_, op->operands[0]), [&](bool taken) {
          produce(op->regions[taken ? 0 : 1], foresight);
          return Values{};
        });
        continue;
      }
      Values bounds = foresight.foresee(builder_, Values{op->operands[0], op->operands[1]});
      Region body;
      builder_.enter(body);
      Foresight inside = foresight;
      inside.assume(op->regions[0].arguments, {builder_.loop_index(bounds[0], bounds[1], op->attributes[0])});
      produce(op->regions[0], inside);
      builder_.leave();
      builder_.append_loop(bounds, op->attributes[0], body);
    }
  }

  void take(const Ring& ring) {
    auto [stage, lap] = next(ring, ring.taken);
    builder_.append(Code::mbarrier_wait, {ring.mbarriers, stage, lap});
    for (size_t i = 0; i < ring.fetches.size(); ++i) {
      become_slot(builder_, *ring.fetches[i], ring.buffers[i], stage);
      builder_.keep(*ring.fetches[i]);
    }
  }

  void release(const Op* user, Value condition) {
    if (!rings_.contains(user)) return;
    const Ring& ring = rings_[user];
    Value lane = builder_.apply(Code::remainder, builder_.make(Code::thread_index, {i64}, {}), warp_size);
    builder_.branch(condition, [&](bool taken) {
      if (!taken) return Values{};
      Values operands{ring.mbarriers, builder_.apply(Code::add, next(ring, ring.released).first, ring.stages),
                      builder_.apply(Code::less, lane, function_.cluster_size())};
      if (function_.is_paired) operands.push_back(lane);
      builder_.append(Code::mbarrier_arrive, operands, {0});
      return Values{};
    });
  }

  /// The products of a loop that does nothing with their sums but carry them on. Each runs on while the next is
  /// started.
  std::vector<Op*> running_products(const Op& loop) const {
    std::vector<Op*> dots = find_all(loop.regions[0], Code::dot);
    std::vector<Carried> carried = carried_by(loop);
    auto runs_on = [&](const Op* dot) {
      auto is_sum = [&](const Carried& each) {
        return each.argument == dot->operands[2] && each.next == dot->result();
      };
      auto is_fetched = [&](int side) {
        return function_.defined_by(dot->operands[side], Code::fetch) != nullptr ||
               taken_.contains(dot->operands[side]);
      };
      return is_fetched(0) && is_fetched(1) && (!rings_.contains(dot) || rings_.at(dot).stages > 1) &&
             std::any_of(carried.begin(), carried.end(), is_sum) && uses_[dot->operands[2].id] == 1 &&
             uses_[dot->result().id] == 1;
    };
    return std::all_of(dots.begin(), dots.end(), runs_on) && !stop_condition(loop) ? dots : std::vector<Op*>{};
  }

  /// Gives `owner` a new result in place of `value`, which now comes after the wait.
  void settle(Op& owner, Value value) {
    Value running = function_.new_value(function_.type(value));
    function_[running] = function_[value];
    std::replace(owner.results.begin(), owner.results.end(), value, running);
    Op& settled = function_.own({Code::settle, {running}, {}, owner.where, {value}});
    function_[value].definition = &settled;
    builder_.keep(settled);
  }

  void wait(int64_t pending) { builder_.append(Code::wait, {}, {static_cast<int>(Queue::mma), pending}); }

  void consume_inside(Op& op) {
    std::vector<Op*> running = op.code == Code::loop ? running_products(op) : std::vector<Op*>{};
    running_.insert(running.begin(), running.end());
    for (Region& inner : op.regions) {
      Region old{{}, std::exchange(inner.ops, {}), {}};
      builder_.enter(inner);
      consume(old);
      if (!running.empty()) wait(std::ssize(running));
      for (const Op* dot : running) release(dot, builder_.apply(Code::less, {op.operands[0], inner.arguments[0]}));
      builder_.leave();
    }
    builder_.keep(op);
    if (running.empty()) return;
    wait(0);
    for (const Op* dot : running) release(dot, builder_.apply(Code::less, {op.operands[0], op.operands[1]}));
    for (const Carried& variable : carried_by(op)) {
      if (running_.contains(function_[variable.next].definition)) settle(op, variable.result);
    }
  }

  void consume(const Region& region) {
    for (Op* op : region.ops) {
      if (op->code == Code::fetch) continue;
      builder_.where = op->where;
      if (rings_.contains(op)) {
        take(rings_[op]);
        for (const Op* fetch : rings_[op].fetches) taken_.insert(fetch->result());
      }
      consume_inside(*op);
      if (running_.contains(op)) continue;
      if (op->code == Code::dot) {
        wait(0);
        settle(*op, op->result());
      }
      release(op, builder_.truth(true));
    }
  }

  void finish(const Region& work) {
    consume(work);
    // Shared memory must outlive the stores that read it.
    builder_.append(Code::wait, {}, {static_cast<int>(Queue::box_stores), 0});
  }

  Function& function_;
  const Stages& stages_;
  Builder builder_;
  std::vector<int> uses_;
  /// By the operation that uses them.
  std::map<const Op*, Ring> rings_;
  std::set<Value> taken_;
  std::set<const Op*> running_, halved_;
};

}  // namespace

void feed_by_producer(Function& function, const Stages& stages) { BoxRings(function, stages).run(); }

}  // namespace tegula::passes
