#include "passes/schedule/ping_pong.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/fragments.h"
#include "passes/schedule/runs.h"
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
      function_.remark(
          find_grid(function_)->where,
          "there is no ping-pong: that takes wgmma with producer warps, two warpgroups or more, and a loop with "
          "work between its dots, no barrier, and no dot in an inner loop or a branch");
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

  /// Whether a warpgroup would wait, during its turn, for a stage that the others release only in theirs.
  static bool reuses_a_stage(const std::vector<Op*>& turn) {
    std::set<Value> released;
    return std::ranges::any_of(turn, [&](const Op* op) {
      if (op->code == Code::release) released.insert(op->as<Release>().ring);
      return op->code == Code::take && released.contains(op->as<Take>().ring);
    });
  }

  /// What would leave the warpgroups waiting for each other for ever, if anything would.
  static const Op* find_obstacle(const Region& body, const std::vector<Run>& runs, bool wraps) {
    if (std::vector<Op*> barriers = find_all(body, Code::barrier); !barriers.empty()) return barriers.front();
    for (const Run& run : runs) {
      size_t end = wraps && &run == &runs.back() ? body.ops.size() + runs.front().last : run.last;
      std::vector<Op*> turn;
      for (size_t i = run.first; i < end; ++i) turn.push_back(body.ops[i % body.ops.size()]);
      if (reuses_a_stage(turn)) return body.ops[run.first];
    }
    return nullptr;
  }

  void share_loop(Builder& builder, Op& loop, int64_t fewest_dots) {
    Region& body = work_of(loop);
    std::vector<Run> runs = find_runs(function_, body);
    auto counts = [](const Op* op) { return is_wgmma(*op); };
    int64_t dots = std::ranges::count_if(body.ops, counts);
    if (dots < fewest_dots || dots != std::ranges::count_if(find_all(loop.body(), Code::dot), counts) ||
        !has_work(function_, body, 0, body.ops.size()))
      return builder.keep(loop);
    bool wraps = !has_work(function_, body, 0, runs.front().first) &&
                 !has_work(function_, body, runs.back().last, body.ops.size());
    if (const Op* obstacle = find_obstacle(body, runs, wraps)) {
      function_.remark(obstacle->where, "the loop around this line has no ping-pong, because this line needs ",
                       obstacle->code == Code::barrier ? "a barrier" : "a second stage");
      return builder.keep(loop);
    }

    function_.schedule.ping_pong = true;
    if (wraps) await(builder);
    std::vector<Op*> ops = std::exchange(body.ops, {});
    builder.enter(body);
    auto run = runs.begin();
    for (size_t i = 0; i < ops.size(); ++i) {
      builder.where = ops[i]->where;
      if (run != runs.end() && i == run->first && !(wraps && run == runs.begin())) {
        fence_operands(builder,
                       {ops.begin() + static_cast<int64_t>(i), ops.begin() + static_cast<int64_t>(run->last) + 1});
        await(builder);
      }
      builder.keep(*ops[i]);
      if (run != runs.end() && i == run->last && !(++run == runs.end() && wraps)) pass(builder);
    }
    builder.leave();
    builder.keep(loop);
    if (wraps) pass(builder);
  }

  /// The fences keep NVRTC from moving the arithmetic past the wait, into this warpgroup's turn. They hold whole
  /// registers only, which rules out operands of 8 bits.
  void fence_operands(Builder& builder, const std::vector<Op*>& run) {
    std::map<Value, Value> fenced;
    auto fence = [&](Value& tile) {
      if (!function_[tile].distribution || std::ranges::count(run, function_[tile].definition) > 0) return;
      Value& held = fenced[tile];
      if (!held) held = builder.define(RegisterFence{tile}, function_.dtype(tile), function_.distribution(tile));
      tile = held;
    };
    for (Op* op : run) {
      if (op->code != Code::dot) continue;
      op->edit<Dot>([&](Dot& dot) {
        if (is_half(function_.dtype(dot.a))) fence(dot.a);
        fence(dot.accumulator);
      });
    }
  }

  Function& function_;
  int64_t groups_;
};

}  // namespace

void ping_pong(Function& function) { PingPonger(function).run(); }

}  // namespace tegula::passes
