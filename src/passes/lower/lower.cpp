// The walk over the block's program, with elementwise operations, the grid and control.
#include "passes/lower/lower.h"

#include <algorithm>

#include "ir/dead_code.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Walk : Lowering {
 public:
  using Lowering::Lowering;

  Function run() {
    lower_ops(source.body);
    if (source.blocks > 1) await_cluster();
    remove_dead_code(target);
    return std::move(target);
  }

 private:
  /// A block's shared memory exists only once it has started.
  void await_cluster() {
    std::vector<Op*>& ops = target.body.ops;
    auto first_meeting = std::find_if(ops.begin(), ops.end(), [](Op* outer) {
      bool meets = false;
      walk({{}, {outer}, {}},
           [&](const Op& op) { meets = meets || op.code == Code::write_peer || op.code == Code::cluster_arrive; });
      return meets;
    });
    if (first_meeting == ops.end()) return;
    ops.insert(first_meeting, &target.own({Code::cluster_wait, {}, {}, (*first_meeting)->where}));
    auto last_init = std::find_if(ops.rbegin(), ops.rend(), [](Op* op) { return op->code == Code::mbarrier_init; });
    ops.insert(last_init.base(), &target.own({Code::cluster_arrive, {}, {0}, ops[0]->where}));
  }

  void lower_barrier() {
    if (source.blocks > 1) builder.append(Code::cluster_arrive, {}, {1});
    builder.append(source.blocks > 1 ? Code::cluster_wait : Code::barrier, {});
  }

  void lower_ops(const Region& region) {
    SourceLine outer = builder.where;
    for (const Op* op : region.ops) {
      builder.where = op->where;
      lower_op(*op);
    }
    builder.where = outer;
  }

  void lower_op(const Op& op) {
    bool is_deferred =
        op.code == Code::iota || ((is_elementwise(op.code) || is_movement(op.code)) &&
                                  source[op.result()].recomputable && !source.shape(op.result()).empty());
    if (is_deferred) return;
    if (is_elementwise(op.code)) return lower_elementwise(op);
    if (is_movement(op.code)) return lower_movement(*this, op);
    switch (op.code) {
      case Code::scan_in_warp: return lower_scan(*this, op);
      case Code::atomic:
      case Code::load:
      case Code::store: return lower_access(*this, op);
      case Code::reduce_in_warp: return lower_reduction(*this, op);
      case Code::grid: return lower_grid(op);
      case Code::threads:
        per_thread = true;
        lower_ops(op.regions[0]);
        per_thread = false;
        return;
      case Code::expect:
      case Code::print:
      case Code::assembly: return lower_effect(*this, op);
      case Code::opaque: return lower_opaque(op);
      case Code::shuffle:
      case Code::ballot: return lower_elementwise(op);
      case Code::loop: return lower_loop(op);
      case Code::branch: return lower_branch(op);
      case Code::barrier: return lower_barrier();
      default: break;
    }
    Values operands;
    for (Value operand : op.operands) operands.push_back(scalar(operand));
    if (effect_of(op.code) == Effect::none)
      return set(op.result(), {builder.make(op.code, source.type(op.result()), operands, op.attributes)});
    if (op.results.empty()) return void(builder.append(op.code, operands, op.attributes));
    set(op.result(), builder.append(op.code, operands, op.attributes, {source.type(op.result())}).results);
  }

  void lower_opaque(const Op& op) {
    Values words = flatten(op.operands, op.results);
    for (Value& word : words) word = builder.intern(op.code, target.type(word), {word}, op.attributes);
    unflatten(op.results, words.begin());
  }

  void lower_elementwise(const Op& op) {
    Distribution distribution = source.distribution(op.result());
    DType dtype = source.dtype(op.result());
    std::vector<Values> operands;
    for (Value operand : op.operands) operands.push_back(elements(operand, distribution));
    if (op.code == Code::cast && is_half(dtype)) return set(op.result(), round_in_pairs(*this, operands[0], dtype));
    Values results;
    for (int index = 0; index < distribution.registers(); ++index) {
      Values scalars;
      for (const Values& operand : operands) scalars.push_back(operand[index]);
      results.push_back(builder.make(op.code, {dtype}, scalars, op.attributes));
    }
    set(op.result(), results);
  }

  /// Blocks are numbered in one dimension, so CUDA's small limits on y and z never apply.
  void lower_grid(const Op& op) {
    Value rest = builder.make(Code::block_index, {i64}, {});
    for (size_t i = grid_order; i < op.attributes.size(); ++i) {
      Value extent = scalar(op.operands[op.attributes[i]]), declared = op.results[op.attributes[i]];
      // No block runs unless every extent is positive, and the last index is in range by itself.
      tighten(extent, 1, INT64_MAX);
      Value index = rest;
      if (i + 1 < op.attributes.size()) std::tie(rest, index) = divide_by_extent(rest, extent, op.attributes[i]);
      tighten(index, 0, source.facts(declared).max);
      set(declared, {index});
    }
  }

  /// The quotient and the remainder. Every load waits for them, so the host works out a reciprocal where it can.
  std::pair<Value, Value> divide_by_extent(Value number, Value extent, int64_t axis) {
    if (source.signature.wide || target.constant(extent)) {
      return {builder.apply(Code::divide, {number, extent}), builder.apply(Code::remainder, {number, extent})};
    }
    Value multiplier = builder.cast(builder.make(Code::grid_reciprocal, {u32}, {}, {axis, 0}), i64);
    Value shift = builder.make(Code::grid_reciprocal, {i64}, {}, {axis, 1});
    Value quotient = builder.apply(Code::shift_right, {builder.multiply(number, multiplier), shift});
    tighten(quotient, 0, target.facts(number).max);
    return {quotient, builder.apply(Code::subtract, {number, builder.multiply(quotient, extent)})};
  }

  void tighten(Value value, int64_t min, int64_t max) {
    Facts& facts = target[value].facts;
    if (facts.max < min) return;
    facts.min = std::max(facts.min, min);
    facts.max = std::min(facts.max, max);
  }

  /// 16-bit floats cross a region's border two to a register.
  int packed_width(Value tile) const {
    return is_half(source.dtype(tile)) && source.distribution(tile).registers() % 2 == 0 ? 2 : 1;
  }

  /// The registers of `tiles`, each in the distribution of the result that it becomes.
  Values flatten(const Values& tiles, const Values& results) {
    Values flat;
    for (size_t i = 0; i < tiles.size(); ++i) {
      Values registers = elements(tiles[i], source.distribution(results[i]));
      int width = packed_width(results[i]);
      for (auto next = registers.begin(); next != registers.end(); next += width)
        flat.push_back(builder.pack({next, next + width}));
    }
    return flat;
  }

  void unflatten(const Values& tiles, Values::const_iterator flat) {
    for (Value tile : tiles) {
      Values registers;
      for (int width = packed_width(tile); std::ssize(registers) < source.distribution(tile).registers(); ++flat) {
        for (int i = 0; i < width; ++i) registers.push_back(builder.extract(*flat, i));
      }
      set(tile, registers);
    }
  }

  void lower_loop(const Op& op) {
    const Region& old_body = op.regions[0];
    Values operands{scalar(op.operands[0]), scalar(op.operands[1])};
    Values initial = flatten({op.operands.begin() + 2, op.operands.end()}, op.results);
    Region body;
    builder.enter(body);
    set(old_body.arguments[0], {builder.loop_index(operands[0], operands[1], op.attributes[0])});
    for (Value value : initial) builder.argument(target.type(operands.emplace_back(value)));
    unflatten({old_body.arguments.begin() + 1, old_body.arguments.end()}, body.arguments.begin() + 1);
    lower_ops(old_body);
    body.yields = flatten(old_body.yields, op.results);
    builder.leave();
    unflatten(op.results, builder.append_loop(operands, op.attributes[0], body).results.begin());
  }

  void lower_branch(const Op& op) {
    Values results = builder.branch(scalar(op.operands[0]), [&](bool taken) {
      const Region& arm = op.regions[taken ? 0 : 1];
      lower_ops(arm);
      return flatten(arm.yields, op.results);
    });
    unflatten(op.results, results.begin());
  }
};

}  // namespace

Function lower(const Function& function, const Target& target) { return Walk(function, target).run(); }

}  // namespace tegula::passes
