#include "passes/schedule/ping_pong.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/fragments.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// What each iteration runs. In the loop of a persistent kernel, that is the grid's region.
Region& work_of(Op& loop) {
  std::vector<Op*>& ops = loop.body().ops;
  return !ops.empty() && ops.back()->code == Code::grid ? ops.back()->body() : loop.body();
}

class PingPonger {
 public:
  explicit PingPonger(Function& function) : function_(function), groups_(function.body.warps / warpgroup_warps) {}

  void run() {
    PingPong option = grid_options(function_).ping_pong;
    if (option != PingPong::off && groups_ >= 2 && function_.schedule.producer_warps > 0) {
      edit_in_place(function_, [&](Builder& builder, Op& op) {
        if (op.code != Code::loop) return builder.keep(op);
        share_loop(builder, op, option == PingPong::on ? 1 : 2);
      });
    }
    if (function_.schedule.ping_pong) give_first_turn();
    if (option == PingPong::on && !function_.schedule.ping_pong) {
      function_.remark(find_grid(function_)->where,
                       "there is no ping-pong: that takes wgmma with TMA, two warpgroups or more, and a loop with "
                       "arithmetic between its dots, no barrier, and no dot in an inner loop or a branch");
    }
  }

 private:
  Value group(Builder& builder) const {
    return builder.apply(Code::divide, builder.index(Code::warp_index), warpgroup_warps);
  }
  void await(Builder& builder) const {
    builder.append(
        {Code::ping_pong_wait, PingPongBarrier{builder.apply(Code::add, group(builder), first_ping_pong_barrier)}});
  }
  void pass(Builder& builder) const {
    Value next = builder.apply(Code::remainder, builder.apply(Code::add, group(builder), 1), groups_);
    builder.append({Code::ping_pong_arrive, PingPongBarrier{builder.apply(Code::add, next, first_ping_pong_barrier)}});
  }

  void give_first_turn() {
    Builder builder(function_, function_.body);
    std::vector<Op*>& ops = function_.body.ops;
    Op* roles = *std::find_if(ops.begin(), ops.end(),
                              [](Op* op) { return op->code == Code::branch && op->arm(true).warps > 0; });
    std::vector<Op*> rest(std::find(ops.begin(), ops.end(), roles), ops.end());
    ops.resize(ops.size() - rest.size());
    builder.where = roles->where;
    builder.when(builder.apply(Code::equal, group(builder), groups_ - 1), [&] { pass(builder); });
    ops.insert(ops.end(), rest.begin(), rest.end());
  }

  bool computes(Op& outer) const {
    bool found = false;
    walk(outer, [&](const Op& op) {
      found = found ||
              ((is_elementwise(op.code) || op.code == Code::reduce_in_warp) && !function_[op.result()].recomputable);
    });
    return found;
  }

  void share_loop(Builder& builder, Op& loop, size_t fewest_dots) {
    Region& body = work_of(loop);
    // For each product, and then for the body's end: whether arithmetic comes before it.
    std::vector<bool> follows_work{false};
    for (Op* op : body.ops) {
      if (op->code == Code::dot) follows_work.push_back(false);
      if (computes(*op)) follows_work.back() = true;
    }
    size_t dots = follows_work.size() - 1, next = 0;
    follows_work.front() = follows_work.back() = follows_work.front() || follows_work.back();
    if (dots < fewest_dots || dots != find_all(loop.body(), Code::dot).size() ||
        std::count(follows_work.begin(), follows_work.end(), true) == 0)
      return builder.keep(loop);
    if (std::vector<Op*> barriers = find_all(loop.body(), Code::barrier); !barriers.empty()) {
      function_.remark(barriers.front()->where,
                       "the loop around this line has no ping-pong, because this line needs a barrier");
      return builder.keep(loop);
    }

    function_.schedule.ping_pong = true;
    bool wraps = !follows_work.front();
    if (wraps) await(builder);
    std::vector<Op*> ops = std::exchange(body.ops, {});
    builder.enter(body);
    for (Op* op : ops) {
      builder.where = op->where;
      if (op->code == Code::dot && follows_work[next]) {
        // The fences keep NVRTC from moving the arithmetic past the wait, into this warpgroup's turn. They hold whole
        // registers only, which rules out operands of 8 bits.
        auto dot = op->as<Dot>();
        for (Value* operand : {&dot.a, &dot.b, &dot.accumulator}) {
          bool is_whole = operand == &dot.accumulator || is_half(function_.dtype(*operand));
          if (function_[*operand].distribution && is_whole) *operand = fenced(builder, *operand);
        }
        op->become(dot);
        await(builder);
      }
      builder.keep(*op);
      if (op->code == Code::dot && follows_work[++next]) pass(builder);
    }
    builder.leave();
    builder.keep(loop);
    if (wraps) pass(builder);
  }

  Value fenced(Builder& builder, Value tile) {
    return builder.define(RegisterFence{tile}, function_.dtype(tile), function_.distribution(tile));
  }

  Function& function_;
  int64_t groups_;
};

}  // namespace

void ping_pong(Function& function) { PingPonger(function).run(); }

}  // namespace tegula::passes
