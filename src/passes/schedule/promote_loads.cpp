#include "passes/schedule/promote_loads.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "passes/analysis/lookahead.h"
#include "passes/schedule/promotion.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The values that decide what is accessed, and what runs.
std::set<Value> find_steering(const Function& function) {
  Values steering;
  walk(function.body, [&](const Op& op) {
    if (is_access(op.code)) steering.insert(steering.end(), {Access(op).offsets, Access(op).mask});
    if (op.code == Code::lookup || op.code == Code::branch)
      steering.insert(steering.end(), op.operands.begin(), op.operands.end());
    if (op.code == Code::loop) steering.insert(steering.end(), {op.as<Loop>().begin, op.as<Loop>().end});
  });
  return with_ingredients(function, steering);
}

class Promoter {
 public:
  Promoter(Function& function, const Target& target)
      : function_(function),
        target_(target),
        stages_(grid_options(function).stages),
        contiguity_(analyse_contiguity(function)),
        inputs_(find_inputs(function)),
        lookahead_(function),
        other_uses_(count_uses(function)) {}

  void run() {
    promote_operands();
    if (!function_.schedule.is_frugal && function_.schedule.blocks == 1) promote_others();
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::load) rewrite_load(builder, op);
      if (op.code == Code::dot) pin_first_operand(builder, op);
      builder.keep(op);
    });
  }

 private:
  /// Takes one use of `tile` away, and one of its source if that was the last.
  void spend_use(Value tile) {
    const Op& op = *function_[tile].definition;
    if (--other_uses_[tile.id] == 0 && is_movement(op.code)) spend_use(source_of(op));
  }

  void promote_operands() {
    OperandUses uses;
    std::map<Value, const Op*> loads;
    for (Op* dot : find_all(function_.body, Code::dot)) {
      for (int side = 0; side < 2; ++side) {
        Value matrix = dot->as<Dot>().operand(side);
        Loaded loaded = trace_to_load(function_, matrix, contiguity_, inputs_);
        if (loaded.load == nullptr || (is_wgmma(*dot) && !loaded.suits_wgmma(function_, side))) continue;
        spend_use(matrix);
        OperandUse use{dot, side, false};
        for (; function_.defined_by(matrix, Code::permute) != nullptr;
             matrix = function_.definition<Permute>(matrix).source)
          use.is_transposed = !use.is_transposed;
        add_use(function_, uses, matrix, use.is_transposed ? 1 - loaded.inner : loaded.inner, use);
        loads[matrix] = loaded.load;
      }
    }
    for (const auto& [key, its_uses] : uses) {
      const Op* load = loads.at(key.first);
      std::vector<Promotion>& tiles = promotions_[load];
      bool is_read = tiles.empty() && other_uses_[load->result().id] > 0;
      tiles.push_back(
          {MatrixView::leading_to(function_, key.first), format_for(function_, key, its_uses), its_uses, is_read});
      bytes_ += least_bytes(*load, tiles.back().format);
    }
  }

  /// Running ahead takes two stages at least.
  int64_t least_bytes(const Op& load, const SharedFormat& format) const {
    return format.bytes() * (lookahead_.loop_around(load) == nullptr ? 1 : stages_ > 0 ? stages_ : 2);
  }

  bool is_in_a_heavy_loop(const Op& op) const {
    const Op* loop = lookahead_.loop_around(op);
    return loop != nullptr && (has_heavy_work(loop->body()) || is_in_a_heavy_loop(*loop));
  }

  void promote_others() {
    std::set<Value> steering = find_steering(function_);
    std::set<const Op*> per_thread = thread_level_ops(function_);
    for (const Op* load : find_all(function_.body, Code::load)) {
      // A scalar that steers must stay where the producers can read it too.
      bool steers = function_.shape(load->result()).empty() && steering.contains(load->result());
      bool is_wanted = stages_ > 0 ? lookahead_.loop_around(*load) != nullptr : is_in_a_heavy_loop(*load);
      if (!is_wanted || steers || promotions_.contains(load) || per_thread.contains(load) ||
          function_.type(accessed_memory(*load)).space != Space::global)
        continue;
      if (const char* reason = try_to_promote(*load))
        function_.remark(load->where, "this load is not pipelined, because ", reason);
    }
  }

  /// Returns what stands in the way, if anything does.
  const char* try_to_promote(const Op& op) {
    auto load = op.as<Load>();
    if (!inputs_.contains(load.memory)) return "the kernel also writes its tensor";
    std::optional<Filler> filler = lookahead_.filler_of(op);
    if (!filler) return why_not_foreseen;
    AccessPattern pattern = AccessPattern::of(function_, op, contiguity_);
    if (filler == Filler::prefetch && pattern.vector_width() * pattern.element_bytes < least_cp_async_bytes)
      return "cp.async moves at least 4 aligned bytes at a time";
    MatrixView view = MatrixView::of(pattern, contiguity_[load.mask.id]);
    DType dtype = function_.dtype(op.result());
    SharedFormat format = SharedFormat::fitted(dtype == boolean ? u8 : dtype, view.shape(), 1);
    if (bytes_ + least_bytes(op, format) > target_.shared_bytes) return "shared memory has no room for its stages";
    bytes_ += least_bytes(op, format);
    promotions_[&op].push_back({view, format, {}, true});
    return nullptr;
  }

  void rewrite_load(Builder& builder, Op& op) {
    auto load = op.as<Load>();
    load.tma = {};
    for (const Promotion& promotion : promotions_[&op]) {
      Value tile = builder.define(describe_copy(builder, target_, op, promotion), promotion.format.type());
      use_shared_tile(builder, tile, promotion.uses);
      if (!promotion.is_read) continue;
      Value offsets = promotion.format.offsets(builder, promotion.view.shape());
      load = {tile, promotion.view.from_matrix(builder, offsets), builder.truth(true)};
    }
    op.become(load);
  }

  void pin_first_operand(Builder& builder, Op& op) {
    auto dot = op.as<Dot>();
    if (dot.unit == DotUnit::fma || function_.type(dot.a).space == Space::shared) return;
    Digits layout = Fragments(function_, op).left_operand(dot.depth).digits();
    dot.a = builder.define(Convert{dot.a, layout, "for the tensor cores"}, function_.type(dot.a));
    op.become(dot);
  }

  Function& function_;
  const Target& target_;
  int stages_;
  std::vector<Contiguity> contiguity_;
  std::set<Value> inputs_;
  Lookahead lookahead_;
  /// For each value: its uses, without those by dots that read it from shared memory.
  std::vector<int> other_uses_;
  std::map<const Op*, std::vector<Promotion>> promotions_;
  /// The shared memory that the promotions so far need.
  int64_t bytes_ = 0;
};

}  // namespace

void promote_loads(Function& function, const Target& target) {
  if (pipelines_loads(function)) {
    Promoter(function, target).run();
  } else {
    // Every dot may have turned out to be unused since the TMA windows were added.
    for (Op* op : find_all(function.body, Code::load)) op->edit<Load>([](Load& load) { load.tma = {}; });
  }
  remove_dead_code(function);
}

}  // namespace tegula::passes
