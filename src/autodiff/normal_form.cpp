#include "autodiff/normal_form.h"

#include <algorithm>

#include "autodiff/index_bounds.h"
#include "autodiff/rectifiers.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/simplify/simplify_loops.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// The scalars that are never absent. Only these may be simplified, since folding x * 0 would lose the edges of x.
std::set<Value> find_present_scalars(const Function& function) {
  std::set<Value> present;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::grid) present.insert(op.body().arguments.begin(), op.body().arguments.end());
    if (op.code == Code::loop) present.insert(index_of(op));
    bool is_arithmetic = op.code == Code::constant || is_parameter(op.code) || is_elementwise(op.code) ||
                         op.code == Code::convert || op.code == Code::thread_index;
    if (is_arithmetic && function.shape(op.result()).empty() &&
        std::ranges::all_of(op.operands, [&](Value operand) { return present.contains(operand); }))
      present.insert(op.result());
  });
  return present;
}

/// The one-sided branch or the loop in which a region does all that it does, if there is one.
const Op* find_shell(const Region& region) {
  std::vector<Op*> writers = region.ops;
  std::erase_if(writers, [](const Op* op) { return !has_effect(*op, Effect::writes); });
  if (writers.size() != 1 || !writers[0]->results.empty()) return nullptr;
  const Op* op = writers[0];
  return (op->code == Code::branch && op->arm(false).ops.empty()) || (op->code == Code::loop && !stop_condition(*op))
             ? op
             : nullptr;
}

class Normaliser : public Rewriter {
 public:
  Normaliser(const Function& function, const std::vector<bool>& wanted, const SerialAxes& serial)
      : Rewriter(function),
        wanted_(wanted),
        serial_axes_(serial.axes),
        has_parts_(serial.has_parts),
        peels_loops_(serial.peels_loops),
        present_(find_present_scalars(function)),
        written_(written_memories(function)) {}

 private:
  void rewrite(const Op& op) override {
    bool is_for_host = op.code == Code::require || (op.results.size() == 1 && present_.contains(op.result()));
    if (op.code == Code::grid) return rewrite_grid(op);
    if (shells_.contains(&op)) return rewrite_ops(op.regions.front());
    if (builder.depth() == 0 && !is_for_host) return before_grid_.push_back(&op);
    switch (op.code) {
      case Code::expect:
      case Code::print: return;
      case Code::convert: return map(op.result(), mapped(op.as<Convert>().source));
      case Code::threads: return rewrite_threads(op);
      case Code::load_view: return rewrite_load(op);
      // Their results depend on where they stand.
      case Code::thread_index:
      case Code::shuffle:
      case Code::ballot: return replace(op, mapped(op));
      default: break;
    }
    if (effect_of(op.code) != Effect::none) return Rewriter::rewrite(op);
    const Type& type = source.type(op.result());
    builder.hoists_all = type.shape.empty() || type.space == Space::view || is_index(op);
    map(op.result(), present_.contains(op.result()) ? builder.make(mapped(op), type) : shared(mapped(op), type));
    builder.hoists_all = false;
  }

  /// A gather can leave a loop only if its indices do.
  bool is_index(const Op& op) const { return source[op.result()].recomputable && !is_float(source.dtype(op.result())); }

  /// One thread cannot use a tile of the whole block, even an equal one.
  Value shared(const OpData& data, const Type& type) {
    return builder.least_depth > 0 && !type.shape.empty() ? builder.define(data, type) : builder.intern(data, type);
  }

  void rewrite_threads(const Op& op) {
    builder.least_depth = builder.depth() + 1;
    Rewriter::rewrite(op);
    builder.least_depth = 0;
  }

  void rewrite_load(const Op& op) {
    const Op& view = *source[op.as<LoadView>().view].definition;
    Value memory = memory_of_view(source, view.result());
    std::optional<int> argument = argument_number(source, memory);
    // A scalar may be the index of a wanted load, which cannot move without it.
    bool should_move = argument && (wanted_[*argument] || source.shape(op.result()).empty());
    if (!should_move || written_.contains(memory) || view.code == Code::pointers) return replace(op, mapped(op));
    const Type& type = source.type(op.result());
    builder.hoists_all = true;
    if (view.code == Code::element) {
      // Its index may be inside only where it stood, so it gets the bounds that a gather has.
      Value bounded = shared({Code::gather, mapped(view).as<View>()}, source.type(view.result()));
      Value loaded = shared(LoadView{bounded}, type);
      map(op.result(), shared(Fill{loaded, builder.constant(type.dtype, {})}, type));
    } else {
      map(op.result(), shared(mapped(op), type));
    }
    builder.hoists_all = false;
  }

  void rewrite_grid(const Op& op) {
    auto given = mapped(op).as<Grid>();
    Grid grid{{}, {}};
    grid.fast_math = given.fast_math;
    // The other options suit the forward kernel, and need not suit its gradient.
    if (!find_all(source.body, Code::threads).empty()) grid.threads = given.threads;
    // With no other axis, a few blocks each run a long loop, and only loads that run ahead keep memory busy. A loop of
    // dots gets its stages anyway.
    if (serial_axes_.size() == given.extents.size() && grid.threads == 0 && find_all(source.body, Code::dot).empty())
      grid.stages = 3;
    auto parts = Argument{static_cast<int>(source.signature.arguments.size()) - 1};
    if (has_parts_) grid.extents.push_back(builder.intern({Code::scalar, parts}, {i64}));
    Values indices;
    for (int axis = 0; axis < std::ssize(given.extents); ++axis) {
      if (std::ranges::count(serial_axes_, axis) > 0) continue;
      grid.extents.push_back(given.extents[axis]);
      indices.push_back(op.body().arguments[axis]);
    }
    if (grid.extents.empty()) grid.extents.push_back(builder.integer(1));
    for (int64_t axis = std::ssize(grid.extents); axis-- > 0;) grid.order.push_back(axis);

    Region body;
    builder.enter(body, Code::grid);
    for (Value extent : grid.extents) builder.grid_index(extent);
    map(indices, {body.arguments.end() - std::ssize(indices), body.arguments.end()});
    if (serial_axes_.empty()) {
      rewrite_block(op);
    } else {
      rewrite_serially(op, body.arguments.front(), grid.extents.front());
    }
    builder.leave();
    builder.append_with_body(grid, body);
  }

  /// With all that it is computed from, which includes no region's result.
  Value rewritten_now(Value value) {
    if (const Op* op = source[value].definition; op != nullptr && early_.insert(op).second) {
      for (Value operand : op->operands) rewritten_now(operand);
      rewrite(*op);
    }
    return mapped(value);
  }

  void rewrite_serially(const Op& grid, Value part, Value parts) {
    Values extents = mapped(grid.as<Grid>().extents);
    Loop all{builder.integer(0), builder.integer(1)};
    for (int64_t axis : serial_axes_) all.end = builder.multiply(all.end, builder.apply(Code::max, extents[axis], 0));
    auto writes = [](const Op* op) { return has_effect(*op, Effect::writes); };
    bool may_peel = serial_axes_.size() == 1 && std::ranges::none_of(before_grid_, writes);
    const Op* shell = find_shell(grid.body());
    if (shell != nullptr && shell->code == Code::branch && serial_axes_.size() > 1)
      remark_on_guard(*shell, "that loop covers several axes");
    peel(grid, may_peel ? shell : nullptr, all,
         [&](const Loop& narrowed) { write_serial_loop(grid, narrowed, part, parts); });
  }

  void remark_on_guard(const Op& branch, const char* reason) {
    output.remark(branch.where,
                  "the gradient loops over blocks of the grid, and tests this condition for each. It does not ",
                  "become that loop's bounds, since ", reason);
  }

  /// Takes the shells around the block's work outside the serial loop, as far as it can. A branch becomes that loop's
  /// bounds. A loop goes around it.
  void peel(const Op& grid, const Op* shell, Loop serial, const std::function<void(const Loop&)>& write) {
    if (shell == nullptr) return write(serial);
    Value index = grid.body().arguments[serial_axes_[0]];
    auto go_on = [&] {
      shells_.insert(shell);
      peel(grid, find_shell(shell->regions.front()), serial, write);
    };
    Copy copy = [&](Value value) { return rewritten_now(value); };
    if (shell->code == Code::branch) {
      bool is_peeled = narrow_to(source, shell->as<Branch>().condition, index, serial.begin, serial.end, builder, copy);
      if (is_peeled) return go_on();
      remark_on_guard(*shell,
                      "it is not comparisons, joined by &, in which one side only rises or only falls with the index");
      return write(serial);
    }
    auto own = shell->as<Loop>();
    if (!peels_loops_ || !can_precede(source, own.begin, {index}) || !can_precede(source, own.end, {index}))
      return write(serial);
    // It may not have run at all, if the serial loop is empty.
    Value begin = copy(own.begin), runs = builder.apply(Code::less, {serial.begin, serial.end});
    Loop loop{begin, builder.select(runs, copy(own.end), begin), {}, own.step};
    Region body;
    builder.enter(body);
    map(index_of(*shell), builder.loop_index(loop));
    go_on();
    builder.leave();
    builder.append_with_body(loop, body);
  }

  void write_serial_loop(const Op& grid, const Loop& all, Value part, Value parts) {
    Values extents = mapped(grid.as<Grid>().extents);
    // The parts take turns, so that neighbouring blocks stay at neighbouring addresses.
    Value first = builder.add(all.begin, part), left = builder.apply(Code::subtract, {all.end, first});
    Value turns = builder.apply(Code::divide, {builder.apply(Code::add, builder.add(left, parts), -1), parts});
    // The bounds tell the passes the ranges, which the division and the product hide.
    Loop loop = has_parts_ ? Loop{builder.integer(0), builder.apply(Code::min, {turns, all.end})} : all;
    Region body;
    builder.enter(body);
    Value rest = builder.loop_index(loop);
    if (has_parts_) {
      rest = builder.add(first, builder.multiply(rest, parts));
      rest = builder.apply(Code::max, builder.apply(Code::min, {rest, builder.apply(Code::add, all.end, -1)}), 0);
    }
    for (size_t i = serial_axes_.size(); i-- > 0;) {
      Value extent = extents[serial_axes_[i]];
      map(grid.body().arguments[serial_axes_[i]], i == 0 ? rest : builder.apply(Code::remainder, {rest, extent}));
      rest = builder.apply(Code::divide, {rest, extent});
    }
    rewrite_block(grid);
    builder.leave();
    builder.append_with_body(loop, body);
  }

  void rewrite_block(const Op& grid) {
    for (const Op* op : before_grid_) {
      builder.where = op->where;
      rewrite(*op);
    }
    builder.where = grid.where;
    rewrite_ops(grid.body());
  }

  const std::vector<bool>& wanted_;
  const Shape& serial_axes_;
  bool has_parts_, peels_loops_;
  std::set<Value> present_, written_;
  std::vector<const Op*> before_grid_;
  /// Those that have been peeled, and what their conditions and bounds are computed from.
  std::set<const Op*> shells_;
  std::set<const Op*> early_;
};

void add_grid_of_one(Function& function) {
  Builder builder(function, function.body);
  Grid grid{{builder.integer(1)}, {}, {0}};
  Region body;
  builder.enter(body, Code::grid);
  builder.grid_index(grid.extents.front());
  builder.leave();
  builder.append_with_body(grid, body);
}

}  // namespace

Function normal_form(const Function& traced, const std::vector<bool>& wanted, const SerialAxes& serial) {
  Function function = traced.clone();
  if (find_grid(function) == nullptr) add_grid_of_one(function);
  // The chain rule needs each step of the author's own reductions.
  for (Op* op : find_all(function.body, Code::reduce)) {
    if (Value tree = op->as<Reduce>().tree) op->become(Convert{tree});
  }
  passes::simplify_while_loops_too(function);
  give_rectifiers_a_rule(function);
  // Simplifying must not rely on the strides and the divisors of this one call.
  function.signature.wide = true;
  for (ArgumentTraits& argument : function.signature.arguments) {
    argument.axes = {};
    argument.descends = argument.is_huge = true;
  }
  if (serial.has_parts) function.signature.arguments.push_back({ArgumentTraits::Kind::scalar, i64});
  return Normaliser(function, wanted, serial).run();
}

}  // namespace tegula::autodiff
