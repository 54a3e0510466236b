#include "passes/dots/take_turns.h"

#include <algorithm>
#include <utility>

#include "passes/dots/fragments.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The lower names are the whole block's and all its consumers'.
constexpr int64_t first_turn_name = 2;

class Turns {
 public:
  explicit Turns(Function& function) : function_(function), groups_(function.body.warps / warpgroup_warps) {}

  void run() {
    std::vector<Op*> grids = find_all(function_.body, Code::grid);
    int64_t option = grids.empty() ? -1 : grids[0]->attributes[grid_ping_pong];
    if (option == 0 || groups_ < 2 || function_.producer_warps == 0) return;
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      op.code == Code::loop ? share_loop(builder, op, option == 1 ? 1 : 2) : builder.keep(op);
    });
    if (function_.takes_turns) give_first_turn();
  }

 private:
  Value group(Builder& builder) const {
    return builder.apply(Code::divide, builder.make(Code::warp_index, {i64}, {}), warpgroup_warps);
  }
  void await(Builder& builder) const {
    builder.append(Code::await_turn, {builder.apply(Code::add, group(builder), first_turn_name)});
  }
  void pass(Builder& builder) const {
    Value next = builder.apply(Code::remainder, builder.apply(Code::add, group(builder), 1), groups_);
    builder.append(Code::pass_turn, {builder.apply(Code::add, next, first_turn_name)});
  }

  void give_first_turn() {
    Builder builder(function_, function_.body);
    std::vector<Op*>& ops = function_.body.ops;
    Op* roles = *std::find_if(ops.begin(), ops.end(), [](Op* op) {
      return !find_all({{}, {op}, {}}, Code::await_turn).empty();
    });
    std::vector<Op*> rest(std::find(ops.begin(), ops.end(), roles), ops.end());
    ops.resize(ops.size() - rest.size());
    builder.where = roles->where;
    builder.branch(builder.apply(Code::equal, group(builder), groups_ - 1), [&](bool is_last) {
      if (is_last) pass(builder);
      return Values{};
    });
    ops.insert(ops.end(), rest.begin(), rest.end());
  }

  bool computes(Op& outer) const {
    bool found = false;
    walk({{}, {&outer}, {}}, [&](const Op& op) {
      found = found ||
              ((is_elementwise(op.code) || op.code == Code::reduce_in_warp) && !function_[op.result()].recomputable);
    });
    return found;
  }

  void share_loop(Builder& builder, Op& loop, size_t fewest_dots) {
    Region& body = loop.regions[0];
    // For each product, and then for the body's end: whether arithmetic comes before it.
    std::vector<bool> follows_work{false};
    for (Op* op : body.ops) {
      if (op->code == Code::dot) follows_work.push_back(false);
      if (computes(*op)) follows_work.back() = true;
    }
    size_t dots = follows_work.size() - 1, next = 0;
    follows_work.front() = follows_work.back() = follows_work.front() || follows_work.back();
    if (dots < fewest_dots || dots != find_all(body, Code::dot).size() || !find_all(body, Code::barrier).empty() ||
        std::count(follows_work.begin(), follows_work.end(), true) == 0)
      return builder.keep(loop);

    function_.takes_turns = true;
    bool wraps = !follows_work.front();
    if (wraps) await(builder);
    std::vector<Op*> ops = std::exchange(body.ops, {});
    builder.enter(body);
    for (Op* op : ops) {
      builder.where = op->where;
      if (op->code == Code::dot && follows_work[next]) {
        // Otherwise the arithmetic could be put off until the turn has come.
        for (Value& operand : op->operands) {
          // Only whole registers can be held.
          bool is_whole = &operand == &op->operands[2] || is_half(function_.dtype(operand));
          if (function_[operand].distribution && is_whole) operand = settled(builder, operand);
        }
        await(builder);
      }
      builder.keep(*op);
      if (op->code == Code::dot && follows_work[++next]) pass(builder);
    }
    builder.leave();
    builder.keep(loop);
    if (wraps) pass(builder);
  }

  Value settled(Builder& builder, Value tile) {
    Value result = builder.append(Code::settle, {tile}, {}, {function_.type(tile)}).result();
    function_[result].distribution = function_[tile].distribution;
    return result;
  }

  Function& function_;
  int64_t groups_;
};

}  // namespace

void take_turns(Function& function) { Turns(function).run(); }

}  // namespace tegula::passes
