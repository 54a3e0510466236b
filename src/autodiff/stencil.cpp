#include "autodiff/stencil.h"

#include <algorithm>

#include "autodiff/index_bounds.h"
#include "autodiff/trace_rewriter.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/parameters.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// How the blocks tile the results. The lists have an entry for each axis of a tile.
class Lattice {
 public:
  Lattice(const Function& function, const Op& store) : function_(function), grid_(*find_grid(function)) {
    const Op& window = *function[store.as<StoreView>().view].definition;
    extents = function.shape(window.result());
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      Linear start = start_of(window, axis);
      bool steps = start.terms.size() == 1 && start.terms.begin()->second == extents[axis] &&
                   std::ranges::count(grid_.body().arguments, start.terms.begin()->first) > 0 &&
                   std::ranges::count(indices, start.terms.begin()->first) == 0;
      indices.push_back(steps ? start.terms.begin()->first : Value{});
    }
  }

  /// How far the window starts from the block's own place. Empty unless it moves with the block along this axis.
  std::optional<int64_t> shift_of(const Op& window, int axis) const {
    Linear start = start_of(window, axis);
    bool steps = indices[axis] && start.terms == std::map<Value, int64_t>{{indices[axis], extents[axis]}};
    return steps ? std::optional(start.constant) : std::nullopt;
  }

  bool is_fixed(const Values& values) const {
    std::set<Value> sources = sources_of(function_, values);
    return std::ranges::none_of(indices, [&](Value index) { return sources.contains(index); });
  }

  /// Whether the window moves with the block, apart from axes along which it is one fixed element.
  bool fits(const Op& window) const {
    auto view = window.as<View>();
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (shift_of(window, axis)) {
        view.coordinates[view.axes[axis]] = view.memory;
      } else if (indices[axis] && function_.shape(window.result())[axis] > 1) {
        return false;
      }
    }
    return is_fixed(OpData(window.code, view).operands);
  }

  int grid_axis(int axis) const {
    return static_cast<int>(std::ranges::find(grid_.body().arguments, indices[axis]) - grid_.body().arguments.begin());
  }

  Shape extents;
  /// The grid's index that steps along the axis, or null.
  Values indices;

 private:
  Linear start_of(const Op& window, int axis) const {
    auto view = window.as<View>();
    return linear_coordinate(function_, view.coordinates[view.axes[axis]]);
  }

  const Function& function_;
  const Op& grid_;
};

/// Finds the taps of one argument.
class Taps {
 public:
  Taps(const Function& function, const Lattice& lattice, int argument)
      : function_(function), lattice_(lattice), argument_(argument) {}

  /// Returns whether the tile, from `offsets` on, is the same function of the place in every block.
  bool visit(Value value, Shape offsets) {
    if (!seen_.emplace(value, offsets).second) return true;
    const Shape& shape = function_.shape(value);
    if (shape.empty()) return is_level(value);
    const Op& op = *function_[value].definition;
    if (!is_as_large(shape)) return false;
    if (op.code == Code::window) return visit_window(op, offsets);
    if (op.code == Code::slice) {
      if (!lattice_.indices[op.as<Slice>().axis]) return false;
      offsets[op.as<Slice>().axis] += op.as<Slice>().start;
    }
    if (op.code == Code::broadcast) return is_level(op.as<Broadcast>().source);
    is_linear = is_linear && keeps_linear(op);
    constexpr std::array others{Code::slice, Code::load_view, Code::fill, Code::convert, Code::with_gradient};
    return (is_elementwise(op.code) || std::ranges::count(others, op.code) > 0) &&
           std::ranges::all_of(op.operands, [&](Value operand) { return visit(operand, offsets); });
  }

  size_t operations() const { return seen_.size(); }

  std::set<Shape> distances;
  bool is_linear = true;
  /// One of the argument's windows.
  const Op* window = nullptr;

 private:
  bool keeps_linear(const Op& op) const {
    auto is_weight = [&](Value value) {
      return function_.shape(value).empty() || function_.defined_by(value, Code::broadcast) != nullptr;
    };
    if (op.code == Code::multiply) return std::ranges::any_of(op.operands, is_weight);
    if (op.code == Code::divide) return is_weight(op.as<Binary>().b);
    constexpr std::array codes{Code::add,     Code::subtract, Code::negate, Code::cast,
                               Code::convert, Code::fill,     Code::slice,  Code::load_view};
    return std::ranges::count(codes, op.code) > 0;
  }

  /// Whether it has the results' extents, or more along the axes that the grid steps through.
  bool is_as_large(const Shape& shape) const {
    for (size_t axis = 0; axis < shape.size() && shape.size() == lattice_.extents.size(); ++axis) {
      if (lattice_.indices[axis] ? shape[axis] < lattice_.extents[axis] : shape[axis] != lattice_.extents[axis])
        return false;
    }
    return shape.size() == lattice_.extents.size();
  }

  /// Whether it is the same at every place, as a weight is.
  bool is_level(Value value) const {
    const Shape& shape = function_.shape(value);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (lattice_.indices[axis] && shape[axis] > 1) return false;
    }
    auto is_argument = [&](Value each) { return argument_number(function_, each) == argument_; };
    return lattice_.is_fixed({value}) && std::ranges::none_of(sources_of(function_, {value}), is_argument);
  }

  bool visit_window(const Op& op, Shape offsets) {
    if (argument_number(function_, op.as<View>().memory) != argument_) return lattice_.fits(op);
    for (int axis = 0; axis < std::ssize(offsets); ++axis) {
      std::optional<int64_t> shift = lattice_.shift_of(op, axis);
      if (lattice_.indices[axis] && !shift) return false;
      offsets[axis] += shift.value_or(0);
    }
    distances.insert(offsets);
    if (window == nullptr) window = &op;
    // The new grid must cover all that any of them loads.
    auto view = op.as<View>(), first = window->as<View>();
    return lattice_.fits(op) && view.highs == first.highs && view.axes == first.axes &&
           std::ranges::all_of(view.lows, [&](Value low) { return function_.range(low).min >= 0; }) &&
           std::ranges::all_of(view.highs, [&](Value high) { return is_known_on_host(function_, high); });
  }

  const Function& function_;
  const Lattice& lattice_;
  int argument_;
  std::set<std::pair<Value, Shape>> seen_;
};

class GatherWriter : public TraceRewriter {
 public:
  GatherWriter(const Function& function, const Lattice& lattice, const Taps& taps, int argument)
      : TraceRewriter(function), lattice_(lattice), taps_(taps), argument_(argument) {}

 private:
  void rewrite(const Op& op) override {
    if (op.code == Code::grid) return rewrite_grid(op);
    if (op.code == Code::expect || op.code == Code::print) return;
    if (op.code != Code::store_view) return TraceRewriter::rewrite(op);
    for (Shape offsets : taps_.distances) {
      for (int64_t& offset : offsets) offset = -offset;
      Value data = moved(op.as<StoreView>().data, offsets);
      Value view = moved_results(*source[op.as<StoreView>().view].definition, offsets);
      builder.append(AtomicView{view, data, {}}, {output.type(data)});
    }
  }

  /// The blocks tile the input.
  void rewrite_grid(const Op& op) {
    auto grid = mapped(op).as<Grid>();
    auto input = taps_.window->as<View>();
    for (int axis = 0; axis < std::ssize(lattice_.extents); ++axis) {
      if (lattice_.indices[axis])
        grid.extents[lattice_.grid_axis(axis)] =
            covering(from_host(input.highs[input.axes[axis]]), lattice_.extents[axis]);
    }
    rewrite_grid_as(op, grid, [](const Values& /*indices*/) {});
  }

  /// The window of results, which ends where the kernel's own grid did.
  Value moved_results(const Op& window, const Shape& offsets) {
    auto old = window.as<View>(), view = moved_window(window, offsets);
    for (int axis = 0; axis < std::ssize(offsets); ++axis) {
      if (!lattice_.indices[axis]) continue;
      int64_t place = view.axes[axis], shift = lattice_.shift_of(window, axis).value_or(0),
              extent = lattice_.extents[axis];
      Value count = grid_options(source).extents[lattice_.grid_axis(axis)];
      if (shift == 0 && source.constant(old.lows[place]) == Number{} &&
          counts_tiles(source, count, old.highs[place], extent))
        continue;
      Value end =
          plain(Code::add, {plain(Code::multiply, {mapped(count), builder.integer(extent)}), builder.integer(shift)});
      view.lows[place] = plain(Code::max, {view.lows[place], builder.integer(shift)});
      view.highs[place] = plain(Code::min, {view.highs[place], end});
    }
    return builder.define({Code::window, view}, source.type(window.result()));
  }

  View moved_window(const Op& window, const Shape& offsets) {
    auto view = mapped(window).as<View>();
    for (int axis = 0; axis < std::ssize(offsets); ++axis) {
      std::optional<int64_t> shift = lattice_.shift_of(window, axis);
      if (!shift) continue;
      Value own = plain(Code::multiply, {mapped(lattice_.indices[axis]), builder.integer(lattice_.extents[axis])});
      view.coordinates[view.axes[axis]] = plain(Code::add, {own, builder.integer(*shift + offsets[axis])});
    }
    return view;
  }

  /// A tile of the results' extents, which starts this far into `value`, or before it.
  Value moved(Value value, Shape offsets) {
    Type type = source.type(value);
    if (type.shape.empty()) return mapped(value);
    const Op& op = *source[value].definition;
    if (op.code == Code::slice) {
      offsets[op.as<Slice>().axis] += op.as<Slice>().start;
      return moved(op.as<Slice>().source, offsets);
    }
    if (auto known = moved_.find({value, offsets}); known != moved_.end()) return known->second;
    type.shape = lattice_.extents;
    OpData data = op.code == Code::window ? OpData(op.code, moved_window(op, offsets)) : mapped(op);
    for (size_t i = 0; op.code != Code::window && op.code != Code::broadcast && i < op.operands.size(); ++i)
      data.operands[i] = moved(op.operands[i], offsets);
    builder.where = op.where;
    // The other taps then matter only by their edges, which a filled one does not have.
    if (taps_.is_linear && op.code == Code::fill &&
        output.defined_by(data.as<Fill>().tile, Code::with_gradient) != nullptr)
      data = Broadcast{data.as<Fill>().filler};
    Value result = builder.define(data, type);
    if (op.code == Code::load_view && !is_own(*source[op.as<LoadView>().view].definition, offsets))
      result = builder.define(StandIn{result}, type);
    return moved_[{value, offsets}] = result;
  }

  /// Whether it is the block's own tile of the input.
  bool is_own(const Op& window, const Shape& offsets) const {
    for (int axis = 0; axis < std::ssize(offsets); ++axis) {
      if (lattice_.shift_of(window, axis).value_or(0) + offsets[axis] != 0) return false;
    }
    return argument_number(source, window.as<View>().memory) == argument_;
  }

  const Lattice& lattice_;
  const Taps& taps_;
  int argument_;
  std::map<std::pair<Value, Shape>, Value> moved_;
};

}  // namespace

const Op* find_overlapping_window(const Function& function, int argument) {
  for (const Op* window : find_all(function.body, Code::window)) {
    auto view = window->as<View>();
    if (argument_number(function, view.memory) != argument) continue;
    for (size_t axis = 0; axis < view.axes.size(); ++axis) {
      Linear start = linear_coordinate(function, view.coordinates[view.axes[axis]]);
      int64_t extent = function.shape(window->result())[axis];
      bool is_shifted = start.constant != 0 || start.terms.size() > 1;
      for (Value index : block_region(function).arguments) {
        auto step = start.terms.find(index);
        if (step != start.terms.end() && (extent > step->second || (extent == step->second && is_shifted)))
          return window;
      }
    }
  }
  return nullptr;
}

std::variant<Gather, const char*> as_gather(const Function& function, int argument) {
  constexpr size_t most_operations = 10000;
  std::vector<Op*> stores = find_all(function.body, Code::store_view);
  auto is_to_window = [&](const Op* store) {
    return function.defined_by(store->as<StoreView>().view, Code::window) != nullptr &&
           std::ranges::count(block_region(function).ops, store) > 0;
  };
  if (!find_all(function.body, Code::atomic_view).empty()) return "the kernel has atomics";
  // A loop that carries tiles has stores too, which mark its tapes.
  auto has_stores = [](const Op* loop) { return has_effect(*loop, Effect::writes); };
  if (std::ranges::any_of(find_all(function.body, Code::loop), has_stores))
    return "the kernel has a loop on the device; loop over the taps while tracing, with constant bounds";
  if (stores.empty() || !std::ranges::all_of(stores, is_to_window))
    return "a result is not stored to a window, or is stored in a branch";
  std::set<Value> written = written_memories(function);
  for (const Op* load : find_all(function.body, Code::load_view)) {
    if (written.contains(memory_of_access(function, *load))) return "the kernel loads from memory that it writes";
  }
  Lattice lattice(function, *stores.front());
  Taps taps(function, lattice, argument);
  for (const Op* store : stores) {
    Lattice own(function, *store);
    auto [view, data] = store->as<StoreView>();
    if (own.indices != lattice.indices || own.extents != lattice.extents || !lattice.fits(*function[view].definition))
      return "the results are not all tiled alike, by indices of the grid";
    if (!taps.visit(data, Shape(lattice.extents.size())))
      return "a result is not elementwise in windows and slices at constant distances from the block's tile";
  }
  if (taps.distances.size() < 2) return "it has no two taps at constant distances";
  if (taps.distances.size() * taps.operations() > most_operations)
    return "its arithmetic is too long to repeat for each tap";
  return Gather{GatherWriter(function, lattice, taps, argument).run(), taps.is_linear};
}

}  // namespace tegula::autodiff
