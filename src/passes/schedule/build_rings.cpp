#include "passes/schedule/build_rings.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "passes/analysis/backward_slice.h"
#include "passes/analysis/coalesced.h"
#include "passes/schedule/ring_plan.h"
#include "passes/schedule/send_reduces.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Writes a tile from registers, and zeros into its padding.
void store_to_shared(Builder& builder, Value tile, Value source) {
  Function& function = builder.function;
  SharedFormat format = SharedFormat::of(function, tile);
  Shape shape = function.shape(source);
  builder.append(Store{tile, format.offsets(builder, shape), builder.truth(true), source});
  if (shape == format.shape) return;
  Value is_real = builder.truth(true);
  for (int axis = 0; axis < 2; ++axis)
    is_real = builder.both(
        is_real,
        builder.along(builder.apply(Code::less, builder.iota(format.shape[axis]), shape[axis]), axis, format.shape));
  Distribution layout = coalesced(AccessPattern::dense(format.shape, size_of(format.dtype)),
                                  {.warps = function.body.warps, .blocks = function.schedule.blocks});
  Value zeros = builder.define(Convert{builder.broadcast(builder.constant(format.dtype, {}), format.shape)},
                               format.dtype, layout);
  builder.append(Store{tile, format.offsets(builder, format.shape), builder.apply(Code::bit_not, {is_real}), zeros});
}

/// `insert_barriers` orders this against the tile's readers.
void fill_on_the_spot(Builder& builder, const Op& op) {
  Function& function = builder.function;
  Value tile = op.result();
  SharedFormat format = SharedFormat::of(function, tile);
  // In a cluster, each block needs the parts that the others have computed.
  bool is_replicated = op.code == Code::to_shared && function.schedule.blocks > 1;
  Value buffer = add_tile_buffer(builder, format, is_replicated ? Sharing::replicated : Sharing::scratch);
  builder.redefine(tile, format.tile_in(buffer, builder.integer(0)));
  if (op.code == Code::to_shared) {
    store_to_shared(builder, tile, op.as<ToShared>().source);
  } else {
    auto load = op.as<AsyncLoad>();
    builder.append(CopyIn{load.memory, load.offsets, load.mask, tile});
    builder.append(Commit{Queue::cp_async});
    builder.append(Wait{Queue::cp_async, 0});
  }
}

/// Fills the tiles that have no ring.
void fill_other_tiles(Function& function, const std::vector<PlannedRing>& plans) {
  std::set<const Op*> in_rings;
  for (const PlannedRing& plan : plans) {
    for (const TileGroup& group : plan.groups) in_rings.insert(group.tiles.begin(), group.tiles.end());
  }
  // For each of the others: whether wgmma reads it, through the async proxy.
  std::map<const Op*, bool> others;
  walk(function.body, [&](const Op& op) {
    if ((op.code == Code::async_load || op.code == Code::to_shared) && !in_rings.contains(&op))
      others[&op] = is_read_by(function, op.result(), true);
  });
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (!others.contains(&op)) return builder.keep(op);
    fill_on_the_spot(builder, op);
    if (others.at(&op)) builder.fence(Code::proxy_fence);
  });
}

class RingBuilder {
 public:
  RingBuilder(Function& function, const std::vector<PlannedRing>& plans)
      : function_(function), owners_(find_owners(function)) {
    for (Op* view : find_all(function.body, Code::transposed_tile))
      views_.emplace(view->as<TransposedTile>().tile, view);
    for (const PlannedRing& plan : plans) declare(plan);
  }

  void run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) { visit(builder, op); });
    std::vector<Op*>& ops = function_.body.ops;
    ops.insert(ops.begin(), declarations_[nullptr].ops.begin(), declarations_[nullptr].ops.end());
    remove_dead_code(function_);
  }

 private:
  /// One group's turn in its ring.
  struct Turn {
    Filler filler;
    Value ring;
    Values buffers;
    std::vector<Op*> tiles;
    /// For building the tiles' addresses, some of which the author works out only after the stage is needed.
    BackwardSlice slice;
  };
  using Condition = std::function<Value(Builder&)>;

  void declare(const PlannedRing& plan) {
    bool prefetches = plan.filler == Filler::prefetch;
    Builder builder(function_, declarations_[prefetches ? plan.loop : nullptr]);
    builder.where = plan.groups[0].tiles[0]->where;
    RingOfStages form{.mbarriers = {}, .stages = plan.stages, .filler = plan.filler, .threads = function_.threads()};
    Values buffers;
    for (const Op* tile : plan.groups[0].tiles)
      buffers.push_back(add_tile_buffer(builder, SharedFormat::of(function_, tile->result()),
                                        prefetches ? Sharing::prefetch : Sharing::ring, plan.stages));
    if (!prefetches)
      form.mbarriers = builder.define(SharedBuffer{Sharing::ring}, {u64, {2 * plan.stages}, Space::shared});
    for (const TileGroup& group : plan.groups) {
      for (const Op* tile : group.tiles)
        form.has_thread_readers = form.has_thread_readers || is_read_by(function_, tile->result(), false);
    }
    Value ring = builder.define(form, ring_type);
    for (const TileGroup& group : plan.groups) {
      const Turn& turn = turns_.emplace_back(
          Turn{plan.filler, ring, buffers, group.tiles, BackwardSlice(function_, {{}, group.region->ops, {}})});
      takes_.emplace(prefetches ? group.region->ops.front() : group.first, &turn);
      for (const Op* tile : group.tiles) turn_of_[tile->result()] = &turn;
      if (!prefetches) plan_release(ring, group);
    }
  }

  /// A tile that a loop reads is released during the loop's last iteration, if that still has other dots to do. The
  /// producers can then start on the next one.
  void plan_release(Value ring, const TileGroup& group) {
    const Op& last = *group.last;
    const Op* reader =
        last.code == Code::loop && !stop_condition(last) ? early_last_reader(last.body(), group) : nullptr;
    if (reader == nullptr) {
      releases_[&last].emplace_back(ring, [](Builder& builder) { return builder.truth(true); });
      return;
    }
    auto loop = last.as<Loop>();
    releases_[reader].emplace_back(ring, [loop, index = index_of(last)](Builder& builder) {
      return builder.apply(Code::less_equal, {loop.end, builder.apply(Code::add, index, loop.step)});
    });
    releases_[&last].emplace_back(ring, [loop](Builder& builder) {
      return builder.apply(Code::less_equal, {loop.end, loop.begin});
    });
  }

  const Op* early_last_reader(const Region& body, const TileGroup& group) const {
    std::vector<int> phases = find_phases(function_, body);
    std::optional<size_t> last_dot;
    for (size_t i = body.ops.size(); i-- > 0;) {
      auto is_read = [&](const Op* tile) { return reads_tile(function_, *body.ops[i], tile->result()); };
      if (std::ranges::any_of(group.tiles, is_read))
        return last_dot && phases[*last_dot] > phases[i] ? body.ops[i] : nullptr;
      if (!last_dot && body.ops[i]->code == Code::dot) last_dot = i;
    }
    return nullptr;
  }

  void visit(Builder& builder, Op& op) {
    for (auto [take, end] = takes_.equal_range(&op); take != end; ++take) build_take(builder, *take->second);
    builder.where = op.where;
    for (Op* declaration : declarations_[&op].ops) builder.keep(*declaration);
    if (op.code == Code::to_shared) {
      store_computed(builder, op);
    } else if (op.code != Code::async_load && !is_view_of_copied_tile(op)) {
      builder.keep(op);
    }
    for (const auto& [ring, condition] : releases_[&op]) builder.append(Release{ring, condition(builder)});
  }

  /// Such a view moves to where its tile is taken.
  bool is_view_of_copied_tile(const Op& op) const {
    auto turn = op.code == Code::transposed_tile ? turn_of_.find(op.as<TransposedTile>().tile) : turn_of_.end();
    return turn != turn_of_.end() && turn->second->filler != Filler::consumers;
  }

  void produce(Builder& builder, Value ring, const std::function<void(Value stage)>& fill) {
    Region body;
    builder.enter(body);
    fill(builder.argument({i64}));
    builder.leave();
    builder.append_with_body(Produce{ring}, body);
  }

  /// Such a ring has one stage.
  void store_computed(Builder& builder, const Op& op) {
    const Turn& turn = *turn_of_.at(op.result());
    builder.redefine(op.result(),
                     SharedFormat::of(function_, op.result()).tile_in(turn.buffers[0], builder.integer(0)));
    produce(builder, turn.ring,
            [&](Value /*stage*/) { store_to_shared(builder, op.result(), op.as<ToShared>().source); });
  }

  void build_take(Builder& builder, const Turn& turn) {
    builder.where = turn.tiles[0]->where;
    if (turn.filler == Filler::consumers) return void(builder.define(Take{turn.ring}, {i64}));
    produce(builder, turn.ring, [&](Value stage) {
      for (size_t i = 0; i < turn.tiles.size(); ++i) {
        builder.where = turn.tiles[i]->where;
        Value tile =
            builder.define(SharedFormat::of(function_, turn.tiles[i]->result()).tile_in(turn.buffers[i], stage),
                           function_.type(turn.tiles[i]->result()));
        under_branches_of(builder, turn, *turn.tiles[i], [&] { start_copy(builder, turn, *turn.tiles[i], tile); });
      }
    });
    Value stage = builder.define(Take{turn.ring}, {i64});
    for (size_t i = 0; i < turn.tiles.size(); ++i) {
      Value tile = turn.tiles[i]->result();
      builder.redefine(tile, SharedFormat::of(function_, tile).tile_in(turn.buffers[i], stage));
      if (views_.contains(tile)) builder.keep(*views_.at(tile));
    }
  }

  /// A loop prefetches at its top, so a load that stands in a branch takes that branch's condition along.
  void under_branches_of(Builder& builder, const Turn& turn, const Op& op, const std::function<void()>& build) {
    const Op* branch = turn.filler == Filler::prefetch ? owners_.at(&op) : nullptr;
    if (branch == nullptr || branch->code != Code::branch) return build();
    under_branches_of(builder, turn, *branch, [&] {
      Value condition = BackwardSlice(turn.slice).rebuild(builder, branch->as<Branch>().condition);
      builder.when(in_first_arms_.contains(&op) ? condition : builder.apply(Code::bit_not, {condition}), build);
    });
  }

  static void start_copy(Builder& builder, const Turn& turn, const Op& op, Value tile) {
    auto load = op.as<AsyncLoad>();
    if (turn.filler != Filler::producers) load.tma = {};
    OpData copy(load);
    load = copy.with(BackwardSlice(turn.slice).rebuild(builder, copy.operands)).as<AsyncLoad>();
    builder.append(CopyIn{load.memory, load.offsets, load.mask, tile, load.tma});
  }

  static std::set<const Op*> find_first_arms(const Function& function) {
    std::set<const Op*> ops;
    for (const Op* branch : find_all(function.body, Code::branch))
      ops.insert(branch->arm(true).ops.begin(), branch->arm(true).ops.end());
    return ops;
  }

  Function& function_;
  std::map<const Op*, const Op*> owners_;
  std::set<const Op*> in_first_arms_ = find_first_arms(function_);
  std::map<Value, Op*> views_;
  std::deque<Turn> turns_;
  std::map<Value, const Turn*> turn_of_;
  /// By the loop that they stand before. Those under null open the kernel, where both roles see them.
  std::map<const Op*, Region> declarations_;
  /// By the operation that they come before, and that they come after.
  std::multimap<const Op*, const Turn*> takes_;
  std::map<const Op*, std::vector<std::pair<Value, Condition>>> releases_;
};

/// For an operand that may lie in a ring that the author has written.
void note_own_ring(const Function& function, const SharedTile& tile, int side, DotNote& note) {
  std::optional<Take> take = function.match<Take>(tile.stage);
  if (!take) return;
  note.stages[side] = function.definition<RingOfStages>(take->ring).stages;
  note.by_tma[side] = std::ranges::all_of(find_all(function.body, Code::copy_in), [&](const Op* op) {
    return op->as<CopyIn>().tma || underlying_memory(function, op->as<CopyIn>().tile) != tile.buffer;
  });
}

std::vector<DotNote> take_notes(const Function& function, const std::vector<PlannedRing>& plans) {
  std::map<Value, const PlannedRing*> rings;
  for (const PlannedRing& plan : plans) {
    for (const TileGroup& group : plan.groups) {
      for (const Op* tile : group.tiles) rings[tile->result()] = &plan;
    }
  }
  std::set<Value> copied_on_the_spot;
  for (const Op* copy : find_all(function.body, Code::copy_in)) copied_on_the_spot.insert(copy->as<CopyIn>().tile);
  std::vector<DotNote> notes;
  for (const Op* op : find_all(function.body, Code::dot)) {
    auto dot = op->as<Dot>();
    DotNote note{op->where, dot.unit, function.dtype(dot.a), function.distribution(op->result()),
                 {},        {},       dot.why_not_wgmma};
    for (int side = 0; side < 2; ++side) {
      Value tile = dot.operand(dot.transposes_result ? 1 - side : side);
      if (auto view = function.match<TransposedTile>(tile)) tile = view->tile;
      std::optional<AsyncLoad> load = function.match<AsyncLoad>(tile);
      note.stages[side] = load ? rings.at(tile)->stages : copied_on_the_spot.contains(tile) ? 1 : 0;
      note.by_tma[side] = load && load->tma && rings.at(tile)->filler == Filler::producers;
      if (auto own = function.match<SharedTile>(tile)) note_own_ring(function, *own, side, note);
    }
    notes.push_back(note);
  }
  return notes;
}

void warn_of_idle_stages(Function& function, const std::vector<PlannedRing>& plans) {
  auto runs_ahead = [](const PlannedRing& plan) { return plan.loop != nullptr && plan.filler != Filler::consumers; };
  if (function.is_derived || grid_options(function).stages <= 1 || std::ranges::any_of(plans, runs_ahead)) return;
  function.warnings.push_back({find_grid(function)->where,
                               "this grid asks for stages, but no load in a loop can run ahead, so it gets none; the "
                               "report's remarks say why"});
}

}  // namespace

std::vector<DotNote> build_rings(Function& function, const Target& target) {
  if (!pipelines_loads(function) && find_all(function.body, Code::async_load).empty()) return {};
  std::vector<PlannedRing> plans = plan_rings(function, target);
  warn_of_idle_stages(function, plans);
  fill_other_tiles(function, plans);
  send_reduces(function, target, plans);
  choose_stages(function, target, plans);
  std::vector<DotNote> notes = take_notes(function, plans);
  RingBuilder(function, plans).run();
  return notes;
}

}  // namespace tegula::passes
