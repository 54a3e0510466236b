#include "passes/schedule/own_rings.h"

#include <algorithm>

#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "passes/analysis/lookahead.h"
#include "passes/schedule/promotion.h"
#include "passes/schedule/ring_plan.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// One tile of a ring's stages.
struct Part {
  /// With the dots' uses after every take.
  Promotion promotion;
  Value buffer = {};
};

class OwnRingBuilder {
 public:
  OwnRingBuilder(Function& function, const Target& target)
      : function_(function),
        target_(target),
        contiguity_(analyse_contiguity(function)),
        inputs_(find_inputs(function)) {}

  void run() {
    add_producer_warps();
    for (const Op* put : find_all(function_.body, Code::put)) plan_parts(*put);
    for (Op* dot : find_all(function_.body, Code::dot)) {
      for (int side = 0; side < 2; ++side) plan_operand(dot, side);
    }
    Region declarations;
    Builder start(function_, declarations);
    for (const Op* declaration : find_all(function_.body, Code::declare_ring)) declare(start, *declaration);
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::put) return build_produce(builder, op);
      if (op.code == Code::slot) build_slot(builder, op);
      if (op.code != Code::declare_ring) builder.keep(op);
    });
    function_.body.ops.insert(function_.body.ops.begin(), declarations.ops.begin(), declarations.ops.end());
    remove_dead_code(function_);
    finish_rings();
  }

 private:
  void add_producer_warps() {
    SourceLine where = find_all(function_.body, Code::declare_ring)[0]->where;
    Grid options = grid_options(function_);
    if (!target_.tma) fail_at(where, "rings need sm_90 or later, and this is ", target_.name);
    if (options.blocks > 1) fail_at(where, "a ring belongs to one block, and this kernel runs in clusters");
    if (options.threads % warpgroup_threads != 0 || options.threads > 4 * warpgroup_threads)
      fail_at(where, "beside a producer, a block has 128, 256, 384 or 512 threads, not ", options.threads);
    if (function_.body.warps == 0) function_.body.warps = std::max(options.threads / warp_size, warpgroup_warps);
    function_.schedule.producer_warps = warpgroup_warps;
  }

  void plan_parts(const Op& op) {
    auto [ring, tiles] = op.as<Put>();
    std::vector<Part>& parts = parts_[ring];
    for (size_t i = 0; i < tiles.size(); ++i) {
      Loaded loaded = trace_to_load(function_, tiles[i], contiguity_, inputs_);
      if (loaded.load == nullptr || !Lookahead(function_).producers_foresee(op, loaded.load->operands)) {
        fail_at(op.where,
                "a producer copies from tensors that the kernel does not write. Its addresses, conditions and "
                "loops' lengths must follow from indices, arguments and scalars that it loads from such tensors");
      }
      if (i < parts.size()) continue;
      SharedFormat format = SharedFormat::fitted(function_.dtype(tiles[i]), function_.shape(tiles[i]), loaded.inner);
      parts.push_back({{MatrixView::leading_to(function_, tiles[i]), format, {}, true}});
    }
  }

  Part& part_of(const Slot& slot) { return parts_.at(function_.definition<Take>(slot.stage).ring)[slot.index]; }

  /// A dot reads a stage's tile where it lies, if it can take rows along that axis. Otherwise it goes through
  /// registers.
  void plan_operand(Op* dot, int side) {
    OperandUse use{dot, side, false};
    Value matrix = dot->as<Dot>().operand(side);
    for (; function_.defined_by(matrix, Code::permute) != nullptr;
         matrix = function_.definition<Permute>(matrix).source)
      use.is_transposed = !use.is_transposed;
    std::optional<Slot> slot = function_.match<Slot>(matrix);
    if (!slot) return;
    Promotion& promotion = part_of(*slot).promotion;
    int inner = promotion.format.inner;
    DType dtype = function_.dtype(matrix);
    bool is_readable = !is_wgmma(*dot) || inner == use.depth_axis() || tensor_cores_transpose(dtype);
    if (!is_readable || use.format(function_, dtype, inner).inner != inner) return;
    promotion.uses.push_back(use);
    promotion.format = format_for(function_, {matrix, inner}, promotion.uses);
    uses_[matrix].push_back(use);
  }

  /// At the start of the kernel, where both roles see it.
  void declare(Builder& builder, const Op& op) {
    builder.where = op.where;
    int64_t stages = op.as<DeclareRing>().stages;
    for (Part& part : parts_[op.result()])
      part.buffer = add_tile_buffer(builder, part.promotion.format, Sharing::ring, stages);
    Value mbarriers = builder.define(SharedBuffer{Sharing::ring}, {u64, {2 * stages}, Space::shared});
    builder.redefine(op.result(),
                     RingOfStages{.mbarriers = mbarriers, .stages = stages, .threads = function_.threads()});
  }

  void build_produce(Builder& builder, const Op& op) {
    auto [ring, tiles] = op.as<Put>();
    std::vector<AsyncLoad> copies;
    for (size_t i = 0; i < tiles.size(); ++i)
      copies.push_back(describe_copy(builder, target_, *function_[tiles[i]].definition, parts_.at(ring)[i].promotion));
    Region body;
    builder.enter(body);
    Value stage = builder.argument({i64});
    for (size_t i = 0; i < tiles.size(); ++i) {
      const auto& [promotion, buffer] = parts_.at(ring)[i];
      Value tile = builder.define(promotion.format.tile_in(buffer, stage), promotion.format.type());
      builder.append(CopyIn{copies[i].memory, copies[i].offsets, copies[i].mask, tile, copies[i].tma});
    }
    builder.leave();
    builder.append_with_body(Produce{ring}, body);
  }

  /// The slot itself becomes a load into registers, which is dropped if only dots use the tile.
  void build_slot(Builder& builder, Op& op) {
    const auto& [promotion, buffer] = part_of(op.as<Slot>());
    Value tile = builder.define(promotion.format.tile_in(buffer, op.as<Slot>().stage), promotion.format.type());
    use_shared_tile(builder, tile, uses_[op.result()]);
    op.become(Load{tile, promotion.format.offsets(builder, function_.shape(op.result())), builder.truth(true)});
  }

  void finish_rings() {
    for (Op* ring : find_all(function_.body, Code::ring)) {
      bool is_read_by_threads = false;
      for (const Op* tile : find_all(function_.body, Code::shared_tile)) {
        const Op* take = function_.defined_by(tile->as<SharedTile>().stage, Code::take);
        if (take != nullptr && take->as<Take>().ring == ring->result())
          is_read_by_threads = is_read_by_threads || is_read_by(function_, tile->result(), false);
      }
      ring->edit<RingOfStages>([&](RingOfStages& form) { form.has_thread_readers = is_read_by_threads; });
    }
    delay_releases(function_.body);
  }

  /// A taken tile is a value, which the author may use after its release, and passes may have moved its dots. So each
  /// release goes after the last reader of the stage that it gives back, if that was taken in the same region.
  void delay_releases(Region& region) {
    std::map<Value, std::deque<Value>> held;
    for (Op* op : std::vector(region.ops)) {
      for (Region& inner : op->regions) delay_releases(inner);
      if (op->code == Code::take) held[op->as<Take>().ring].push_back(op->result());
      if (op->code != Code::release || held[op->as<Release>().ring].empty()) continue;
      std::deque<Value>& stages = held[op->as<Release>().ring];
      auto place = std::ranges::find(region.ops, op), last = place;
      for (auto user = place; user != region.ops.end(); ++user)
        last = reads_stage(region, **user, stages.front()) ? user : last;
      std::rotate(place, place + 1, last + 1);
      stages.pop_front();
    }
  }

  bool reads_stage(const Region& region, Op& user, Value stage) const {
    return std::ranges::any_of(region.ops, [&](const Op* tile) {
      return tile->code == Code::shared_tile && tile->as<SharedTile>().stage == stage &&
             reads_tile(function_, user, tile->result());
    });
  }

  Function& function_;
  const Target& target_;
  std::vector<Contiguity> contiguity_;
  std::set<Value> inputs_;
  /// By the ring, and by the slot.
  std::map<Value, std::vector<Part>> parts_;
  std::map<Value, std::vector<OperandUse>> uses_;
};

}  // namespace

void build_own_rings(Function& function, const Target& target) {
  if (has_own_rings(function)) OwnRingBuilder(function, target).run();
}

}  // namespace tegula::passes
