#include "passes/simplify/merge_windows.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "ir/uses.h"
#include "ir/views.h"
#include "passes/analysis/patches.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t longest_shift = 64;

std::optional<View> loaded_window(const Function& function, const Op& op) {
  if (op.code != Code::load_view || function.shape(op.result()).empty()) return std::nullopt;
  return function.match<View>(op.as<LoadView>().view, Code::window);
}

/// Unrolls the loops whose iterations load overlapping windows.
class Unroller : public Rewriter {
 public:
  explicit Unroller(const Function& function) : Rewriter(function), unfilled_uses_(count_uses(function)) {
    for (const Op* fill : find_all(function.body, Code::fill)) --unfilled_uses_[fill->as<Fill>().tile.id];
    std::set<const Op*> per_thread = thread_level_ops(function);
    for (const Op* loop : find_all(function.body, Code::loop)) {
      if (!per_thread.contains(loop) && shifts_a_window(*loop) && unrolled_size(*loop) <= most_operations)
        chosen_.insert(loop);
    }
  }

  bool has_work() const { return !chosen_.empty(); }

 private:
  static constexpr int64_t most_operations = 8192, most_iterations = 64;

  bool shifts_a_window(const Op& loop) const {
    return std::ranges::any_of(find_all(loop.body(), Code::load_view), [&](const Op* load) {
      std::optional<View> view = loaded_window(source, *load);
      for (size_t i = 0; view && i < view->axes.size(); ++i) {
        int64_t shift = std::abs(linear_coordinate(source, view->coordinates[view->axes[i]]).terms[index_of(loop)]);
        if (shift > 0 && 2 * shift * loop.as<Loop>().step <= source.shape(load->result())[i]) return true;
      }
      return false;
    });
  }

  /// More than `most_operations` if it cannot be unrolled. A loop with a load that is not filled is left alone, so that
  /// whether an edge may move with a loop does not depend on the loop's length.
  int64_t unrolled_size(const Op& loop) const {
    auto [begin, end, initial, step] = loop.as<Loop>();
    const KnownRange &first = source.range(begin), &last = source.range(end);
    bool is_short = first.min == first.max && last.min == last.max && std::abs(first.min) < narrow_limit &&
                    std::abs(last.min) < narrow_limit && last.min - first.min <= most_iterations * step;
    if (!is_short || !is_known_on_host(source, begin) || !is_known_on_host(source, end)) return most_operations + 1;
    int64_t size = 0;
    for (const Op* op : loop.body().ops) {
      bool has_edges = op->code == Code::load_view && unfilled_uses_[op->result().id] > 0 &&
                       source.defined_by(accessed_memory(*op), Code::element) == nullptr;
      bool is_plain = effect_of(op->code) == Effect::none || op->code == Code::load_view || op->code == Code::expect;
      size += op->code == Code::loop ? unrolled_size(*op) : is_plain && !has_edges ? 1 : most_operations + 1;
    }
    return std::min(size * std::max<int64_t>(ceil_div(last.min - first.min, step), 1), most_operations + 1);
  }

  void rewrite(const Op& op) override {
    // Edges are not resolved yet, so folding x * 0 to 0 would lose the absent elements of x.
    if (effect_of(op.code) == Effect::none)
      return map(op.result(), builder.intern(mapped(op), source.type(op.result())));
    if (!chosen_.contains(&op)) return Rewriter::rewrite(op);
    auto [begin, end, initial, step] = op.as<Loop>();
    Values carried = mapped(initial);
    for (int64_t index = source.range(begin).min; index < source.range(end).min; index += step) {
      map(index_of(op), builder.integer(index));
      map(carried_arguments(op), carried);
      rewrite_ops(op.body());
      carried = mapped(op.body().yields);
    }
    map(op.results, carried);
  }

  std::vector<int> unfilled_uses_;
  std::set<const Op*> chosen_;
};

/// Loads of windows that differ only by small constant shifts.
class Group {
 public:
  Group(const Function& function, Op& load, View view)
      : function_(function),
        view_(std::move(view)),
        shape_(function.shape(load.result())),
        low_(shape_.size()),
        high_(low_) {
    for (Value coordinate : view_.coordinates) origin_.push_back(linear_coordinate(function, coordinate));
    shifts_.emplace_back(&load, low_);
  }

  Value memory() const { return view_.memory; }
  const Op* first_load() const { return shifts_.front().first; }

  /// Returns false if the load does not belong here.
  bool take(Op& load, const View& view) {
    View rest = view;
    rest.coordinates = view_.coordinates;
    if (function_.shape(load.result()) != shape_ || !(OpData(Code::window, rest) == OpData(Code::window, view_)))
      return false;
    Shape all;
    for (size_t place = 0; place < origin_.size(); ++place) {
      Linear own = linear_coordinate(function_, view.coordinates[place]);
      if (own.terms != origin_[place].terms) return false;
      all.push_back(own.constant - origin_[place].constant);
    }
    if (std::ranges::any_of(dropped_axes(view), [&](int64_t place) { return all[place] != 0; })) return false;
    Shape shift, low, high;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      shift.push_back(all[view.axes[axis]]);
      low.push_back(std::min(low_[axis], shift[axis]));
      high.push_back(std::max(high_[axis], shift[axis]));
      if (high[axis] - low[axis] > longest_shift) return false;
    }
    std::tie(low_, high_) = std::pair(low, high);
    shifts_.emplace_back(&load, shift);
    return true;
  }

  /// `builder` stands just before the first load.
  void merge(Builder& builder, int threads) const {
    std::set<Shape> taps;
    for (const auto& [load, shift] : shifts_) taps.insert(shift);
    DType dtype = function_.dtype(view_.memory);
    Stencil stencil{shape_, high_, std::ssize(taps), size_of(dtype), static_cast<int>(shape_.size()) - 1};
    Shape whole = shape_;
    View halo = view_;
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      whole[axis] += stencil.reach[axis] -= low_[axis];
      if (function_.constant(view_.strides[view_.axes[axis]]) == Number{1}) stencil.fastest_axis = axis;
    }
    if (!stencil.overlaps()) return;
    if (!choose_blocks(stencil, threads))
      return builder.function.remark(builder.where,
                                     "these overlapping windows are each loaded, since their common part does not fit "
                                     "in registers; use smaller tiles");
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      Value& coordinate = halo.coordinates[halo.axes[axis]];
      coordinate = builder.define({Code::add, Binary{coordinate, builder.integer(low_[axis])}}, {i64});
    }
    Value loaded =
        builder.define(LoadView{builder.define({Code::window, halo}, {dtype, whole, Space::view})}, {dtype, whole});
    for (const auto& [load, shift] : shifts_) {
      Value part = loaded;
      for (int axis = 0; axis < std::ssize(shape_); ++axis)
        part = builder.slice(part, axis, shift[axis] - low_[axis], shape_[axis]);
      load->become(Reshape{part});
    }
  }

 private:
  const Function& function_;
  View view_;
  Shape shape_;
  std::vector<Linear> origin_;
  /// The least and the greatest shift from the first window.
  Shape low_, high_;
  std::vector<std::pair<Op*, Shape>> shifts_;
};

/// A group lies in one region, and has no write to its memory between its loads.
void find_groups(const Function& function, const Region& region, std::deque<Group>& groups) {
  std::vector<Group*> open;
  for (Op* op : region.ops) {
    if (op->code != Code::threads) {
      for (const Region& inner : op->regions) find_groups(function, inner, groups);
    }
    walk(*op, [&](const Op& inner) {
      // After a fence, memory may hold what another block has written.
      if (inner.code == Code::acquire_fence) open.clear();
      if (effect_of(inner.code) != Effect::writes) return;
      std::erase_if(open,
                    [&](Group* group) { return group->memory() == memory_of_view(function, accessed_memory(inner)); });
    });
    std::optional<View> view = loaded_window(function, *op);
    if (view && std::ranges::none_of(open, [&](Group* group) { return group->take(*op, *view); }))
      open.push_back(&groups.emplace_back(function, *op, *view));
  }
}

}  // namespace

void merge_windows(Function& function) {
  // What is put into a ring must stay a load.
  if (has_own_rings(function)) return;
  // Those kernels copy whole windows to shared memory.
  if (pipelines_loads(function)) return;
  if (Unroller unroller(function); unroller.has_work()) function = unroller.run();
  std::deque<Group> groups;
  find_groups(function, function.body, groups);
  int threads = grid_options(function).threads;
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (auto group = std::ranges::find(groups, &op, &Group::first_load); group != groups.end())
      group->merge(builder, threads);
    builder.keep(op);
  });
}

}  // namespace tegula::passes
