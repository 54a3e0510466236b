// The walk over the block's program, with elementwise operations, the grid and control.
#include "passes/lower/lower.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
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
    find_accumulators();
    lower_ops(source.body);
    if (source.schedule.blocks > 1) await_cluster();
    remove_dead_code(output);
    return std::move(output);
  }

 private:
  /// A block may touch another's shared memory only once that block has started and initialised its mbarriers. So each
  /// block arrives at the cluster barrier right after its initialisation, and waits there only just before its first
  /// remote write or cluster barrier.
  void await_cluster() {
    std::vector<Op*>& ops = output.body.ops;
    auto first_meeting = std::find_if(ops.begin(), ops.end(), [](Op* outer) {
      bool meets = false;
      walk(*outer,
           [&](const Op& op) { meets = meets || op.code == Code::write_dsmem || op.code == Code::cluster_arrive; });
      return meets;
    });
    if (first_meeting == ops.end()) return;
    ops.insert(first_meeting, &output.own({{Code::cluster_wait, Fence{}}, (*first_meeting)->where}));
    auto last_init = std::find_if(ops.rbegin(), ops.rend(), [](Op* op) { return op->code == Code::mbarrier_init; });
    ops.insert(last_init.base(), &output.own({ClusterArrive{}, ops[0]->where}));
  }

  void lower_barrier() {
    if (source.schedule.packed_indices > 1) {
      builder.fence(Code::warp_barrier);
    } else if (warps < source.launched_warps()) {
      builder.append(Barrier{consumers_barrier, warps * warp_size});
    } else if (source.schedule.blocks > 1) {
      builder.append(ClusterArrive{.releases = true});
      builder.fence(Code::cluster_wait);
    } else {
      builder.append(Barrier{});
    }
  }

  /// Any one thread may make the atomic access that goes with a fence. A barrier extends its order to the others.
  void lower_fence(Code code) {
    if (!per_thread && code == Code::release_fence) lower_barrier();
    builder.fence(code);
    if (!per_thread && code == Code::acquire_fence) lower_barrier();
  }

  void lower_ops(const Region& region) {
    SourceLine outer = builder.where;
    std::pair outer_warps(warps, is_producer);
    if (region.warps > 0 && &region != &source.body) {
      warps = region.warps;
      is_producer = region.first_warp > 0;
    }
    for (const Op* op : region.ops) {
      builder.where = op->where;
      if (op->code == Code::shared_tile || op->code == Code::transposed_tile) {
        lower_shared_tile(*op, region);
      } else {
        lower_op(*op);
      }
    }
    builder.where = outer;
    std::tie(warps, is_producer) = outer_warps;
  }

  void lower_shared_tile(const Op& op, const Region& region) {
    for (const Op* dot : find_all(region, Code::dot)) {
      bool is_nested = std::count(region.ops.begin(), region.ops.end(), dot) == 0;
      for (int side = 0; side < 2 && is_wgmma(*dot); ++side) {
        if (dot->as<Dot>().operand(side) == op.result())
          descriptors[{dot, side}] = first_descriptor(*this, *dot, side, is_nested);
      }
    }
  }

  void lower_op(const Op& op) {
    // A recomputable tile emits nothing here: `elements` computes it at each use, in the layout of that use.
    bool is_deferred =
        op.code == Code::iota || ((is_elementwise(op.code) || is_movement(op.code)) &&
                                  source[op.result()].recomputable && !source.shape(op.result()).empty());
    if (is_deferred) return;
    if (is_elementwise(op.code)) return lower_elementwise(op);
    if (is_movement(op.code)) return lower_movement(*this, op);
    switch (op.code) {
      case Code::scan_in_warp: return lower_scan(*this, op);
      case Code::pick: return lower_pick(*this, op);
      case Code::atomic:
      case Code::load: return lower_access(*this, op);
      case Code::store: return lower_matrix_store(*this, op) ? void() : lower_access(*this, op);
      case Code::lookup: return void(lookup_depths[op.result()] = builder.depth());
      case Code::reduce_in_thread:
      case Code::reduce_in_warp:
        return op.as<Reduce>().is_own() ? lower_own_reduction(*this, op) : lower_reduction(*this, op);
      case Code::grid: return lower_grid(*this, op, [&] { lower_ops(op.body()); });
      case Code::dot: return lower_dot(*this, op);
      case Code::copy_in: return lower_copy_in(*this, op);
      case Code::copy_out: return lower_copy_out(*this, op);
      case Code::send: return lower_send(*this, op);
      case Code::convert_in_warp: return lower_convert_in_warp(*this, op);
      case Code::threads:
        per_thread = true;
        lower_ops(op.body());
        per_thread = false;
        return;
      case Code::expect:
      case Code::warn_if:
      case Code::print:
      case Code::assembly: return lower_effect(*this, op);
      case Code::register_fence:
      case Code::opaque: return lower_by_words(op);
      case Code::sample: return lower_sample(op);
      case Code::shuffle:
      case Code::ballot: return lower_elementwise(op);
      case Code::loop: return lower_loop(op);
      case Code::branch: return lower_branch(op);
      case Code::barrier: return lower_barrier();
      case Code::release_fence:
      case Code::acquire_fence: return lower_fence(op.code);
      default: break;
    }
    Values operands;
    for (Value operand : op.operands) operands.push_back(scalar(operand));
    if (effect_of(op.code) == Effect::none)
      return set(op.result(), {builder.make(op.with(operands), source.type(op.result()))});
    if (op.results.empty()) return void(builder.append(op.with(operands)));
    set(op.result(), {builder.define(op.with(operands), source.type(op.result()))});
  }

  void lower_by_words(const Op& op) {
    Values words = flatten(op.operands, op.results);
    for (Value& word : words) word = builder.define(op.with({word}), output.type(word));
    unflatten(op.results, words.begin());
  }

  void lower_elementwise(const Op& op) {
    Distribution distribution = source.distribution(op.result());
    DType dtype = source.dtype(op.result());
    std::vector<Values> operands;
    for (Value operand : op.operands) operands.push_back(elements(operand, distribution));
    if (op.code == Code::cast && is_half(dtype)) return set(op.result(), round_in_pairs(*this, operands[0], dtype));
    if (op.code == Code::cast && is_fp8(source.dtype(op.as<Cast>().x)))
      return set(op.result(), widen_in_pairs(builder, operands[0]));
    if (op.code == Code::select && is_half(dtype))
      return set(op.result(), select_in_pairs(builder, operands[0], operands[1], operands[2]));
    if (op.code == Code::multiply && starting_sums_.contains(op.result())) {
      if (Values scaled = scaled_unless_by_one(builder, operands); !scaled.empty()) return set(op.result(), scaled);
    }
    Values results;
    for (int index = 0; index < distribution.registers(); ++index) {
      Values scalars;
      for (const Values& operand : operands) scalars.push_back(operand[index]);
      results.push_back(builder.make(op.with(scalars), {dtype}));
    }
    set(op.result(), results);
  }

  /// A point's channels come from one instruction, which the builder shares.
  void lower_sample(const Op& op) {
    auto [memory, coordinates, channel] = op.as<Sample>();
    Distribution layout = source.distribution(op.result());
    std::vector<Values> points(layout.registers());
    for (Value coordinate : coordinates) {
      Values along = elements(coordinate, layout);
      for (size_t index = 0; index < points.size(); ++index) points[index].push_back(along[index]);
    }
    Values results;
    for (const Values& point : points)
      results.push_back(builder.extract(builder.make(Sample{scalar(memory), point}, {f32, {4}}), channel));
    set(op.result(), results);
  }

  /// Finds the wgmma accumulators. Each slab stays one pack across fences and iterations, since an asynchronous wgmma
  /// may still be writing its registers.
  void find_accumulators() {
    walk(source.body, [&](const Op& op) {
      if (op.code == Code::register_fence) widths_[op.result()] = packed_width(op.as<RegisterFence>().value);
      if (op.code == Code::dot) {
        Value sum = op.as<Dot>().accumulator;
        auto fence = source.match<RegisterFence>(sum);
        starting_sums_.insert(fence ? fence->value : sum);
        Fragments parts(source, op);
        if (parts.unit == DotUnit::wgmma) widths_[op.result()] = static_cast<int>(parts.width / 2);
        if (fence && is_wgmma(op)) widths_[sum] = widths_[op.result()];
      }
      for (const Carried& variable : op.code == Code::loop ? carried_by(op) : std::vector<Carried>{}) {
        if (const Op* dot = source.defined_by(variable.next, Code::dot); dot != nullptr && is_wgmma(*dot))
          widths_[variable.argument] = widths_[variable.result] = static_cast<int>(Fragments(source, *dot).width / 2);
      }
    });
  }

  /// How many of a tile's elements form one value when they enter or leave a region: a whole slab of a wgmma
  /// accumulator, a pair of 16-bit floats, or else one.
  int packed_width(Value tile) const {
    if (widths_.contains(tile)) return widths_.at(tile);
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
    auto old = op.as<Loop>();
    Loop loop{scalar(old.begin), scalar(old.end), flatten(old.initial, op.results), old.step};
    Region body;
    builder.enter(body);
    set(index_of(op), {builder.loop_index(loop)});
    for (Value value : loop.initial) builder.argument(output.type(value));
    unflatten(carried_arguments(op), body.arguments.begin() + 1);
    lower_ops(op.body());
    body.yields = flatten(op.body().yields, op.results);
    builder.leave();
    unflatten(op.results, builder.append_with_body(loop, body).results.begin());
  }

  void lower_branch(const Op& op) {
    Values results = builder.branch(scalar(op.as<Branch>().condition), [&](bool taken) {
      const Region& arm = op.arm(taken);
      lower_ops(arm);
      return flatten(arm.yields, op.results);
    });
    unflatten(op.results, results.begin());
  }

  std::map<Value, int> widths_;
  /// The tiles that dots take as their accumulators.
  std::set<Value> starting_sums_;
};

}  // namespace

void lower(Function& function, const Target& target) { function = Walk(function, target).run(); }

}  // namespace tegula::passes
