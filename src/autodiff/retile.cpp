#include "autodiff/retile.h"

#include <algorithm>

#include "autodiff/index_bounds.h"
#include "autodiff/trace_rewriter.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "support/numbers.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// How a value is cut: along the axis of this number, or else in one of these two ways.
constexpr int uncut = -1, into_terms = -2;
using Cuts = std::vector<int>;

std::optional<Cuts> cuts_for_terms(const Op& op) {
  if (op.code == Code::dot) return Cuts{1, 0, uncut};
  if (op.code == Code::reduce && op.as<Reduce>().combiner == Code::add) return Cuts{op.as<Reduce>().axis, uncut};
  if (op.code == Code::cast || op.code == Code::negate || is_movement(op.code)) return Cuts{into_terms};
  return std::nullopt;
}

/// The axis along which an operation mixes its elements, or -1.
int mixed_axis(const Op& op) {
  switch (op.code) {
    case Code::slice: return op.as<Slice>().axis;
    case Code::join: return op.as<Join>().axis;
    case Code::scan: return op.as<Scan>().axis;
    case Code::pick: return op.as<Pick>().axis;
    default: return -1;
  }
}

/// How to cut each operand, to compute a piece of the result.
std::optional<Cuts> cuts_of_operands(const Function& function, const Op& op, int cut) {
  if (!op.regions.empty()) return std::nullopt;
  if (cut == into_terms) return cuts_for_terms(op);
  if (cut == mixed_axis(op)) return std::nullopt;
  if (op.code == Code::dot) return cut == 0 ? Cuts{0, uncut, uncut} : Cuts{uncut, 1, uncut};
  if (op.code == Code::permute) return Cuts{source_axis(op, cut)};
  if (op.code == Code::reshape) {
    for (const AxisGroup& group : reshape_groups(function.shape(source_of(op)), function.shape(op.result()))) {
      if (group.intact() && group.to[0] == cut) return Cuts{group.from[0]};
    }
    return std::nullopt;
  }
  Cuts cuts;
  for (Value operand : op.operands) {
    const Shape& shape = function.shape(operand);
    cuts.push_back(shape.empty() || shape[cut] == 1 ? uncut : cut);
  }
  return cuts;
}

/// Where a window starts along the axis, less `extent` times the index. Empty unless it steps so with the index.
std::optional<Linear> start_apart_from(const Function& function, const Op& window, int axis, Value index) {
  auto view = window.as<View>();
  Linear start = linear_coordinate(function, view.coordinates[view.axes[axis]]);
  if (start.terms[index] != function.shape(window.result())[axis]) return std::nullopt;
  start.terms.erase(index);
  return start;
}

/// Follows one cut of an `atomic_add` back to the loads.
class Survey {
 public:
  Survey(const Function& function, Value index, const Op& write, int cut) : function_(function), index_(index) {
    visit(write.as<AtomicView>().view, cut == into_terms ? uncut : cut);
    ends = visit(write.as<AtomicView>().data, cut);
  }

  bool is_possible = true, follows_index = false;
  /// Whether every piece comes from windows that follow the index, or is the same all along the axis.
  bool only_follows_index = true;
  int64_t extent = 0;
  /// The values that are needed whole.
  Values wholes;
  /// Sizes past which the data is absent, with the axis counted from the start of the first block's tile.
  std::set<Value> ends;

 private:
  std::set<Value> visit(Value value, int cut) {
    if (cut == uncut) {
      wholes.push_back(value);
      return {};
    }
    if (auto known = seen_.find({value, cut}); known != seen_.end()) return known->second;
    if (cut != into_terms) extent = function_.shape(value)[cut];
    const Op& op = *function_[value].definition;
    return seen_[{value, cut}] = op.code == Code::window ? visit_window(op, cut) : visit_operands(op, cut);
  }

  std::set<Value> visit_window(const Op& op, int axis) {
    auto view = op.as<View>();
    std::optional<Linear> start = start_apart_from(function_, op, axis, index_);
    follows_index = follows_index || start;
    only_follows_index = only_follows_index && start;
    if (!start) return {};
    for (auto [term, factor] : start->terms) wholes.push_back(term);
    Value high = view.highs[view.axes[axis]];
    view.coordinates[view.axes[axis]] = high;
    for (Value operand : OpData(op.code, view).operands) wholes.push_back(operand);
    return start->terms.empty() && start->constant == 0 ? std::set{high} : std::set<Value>{};
  }

  std::set<Value> visit_operands(const Op& op, int cut) {
    std::optional<Cuts> cuts = cuts_of_operands(function_, op, cut);
    is_possible = is_possible && cuts;
    only_follows_index = only_follows_index && op.code != Code::iota;
    std::set<Value> all;
    for (size_t i = 0; cuts && i < cuts->size(); ++i) all.merge(visit(op.operands[i], (*cuts)[i]));
    bool keeps_edges = is_elementwise(op.code) || is_movement(op.code) || op.code == Code::load_view ||
                       op.code == Code::dot || op.code == Code::reduce || op.code == Code::with_edges;
    return keeps_edges ? all : std::set<Value>{};
  }

  const Function& function_;
  Value index_;
  std::map<std::pair<Value, int>, std::set<Value>> seen_;
};

struct Tiling {
  TileAxis axis;
  std::map<const Op*, int> cuts = {};
  /// As in `Survey`, for all the writes.
  std::set<Value> ends = {};
};

std::optional<Tiling> find_tiling(const Function& function, int grid_axis) {
  const Op& grid = *find_grid(function);
  Value index = grid.body().arguments[grid_axis];
  std::optional<Tiling> tiling;
  Values wholes;
  for (const Op* branch : find_all(grid.body(), Code::branch)) wholes.push_back(branch->as<Branch>().condition);
  for (const Op* write : find_all(grid.body(), Code::atomic_view)) {
    const Shape& shape = function.shape(write->as<AtomicView>().data);
    std::optional<Survey> survey;
    int cut = into_terms;
    for (; cut < std::ssize(shape); ++cut) {
      if (cut == uncut || (cut >= 0 && shape[cut] == 1)) continue;
      survey.emplace(function, index, *write, cut);
      if (survey->is_possible && survey->follows_index) break;
    }
    if (!survey || cut == std::ssize(shape) || (tiling && tiling->axis.extent != survey->extent)) return std::nullopt;
    if (!tiling) tiling = {{survey->extent, true}, {}, survey->ends};
    tiling->cuts[write] = cut;
    tiling->axis.can_widen = tiling->axis.can_widen && cut == into_terms && survey->only_follows_index;
    std::erase_if(tiling->ends,
                  [&](Value end) { return !survey->ends.contains(end) || !is_known_on_host(function, end); });
    wholes.insert(wholes.end(), survey->wholes.begin(), survey->wholes.end());
  }
  if (!tiling) return tiling;
  // The last of the wider tiles reaches further than the grid did, which must add nothing.
  auto is_covered = [&](Value end) {
    return counts_tiles(function, grid.as<Grid>().extents[grid_axis], end, tiling->axis.extent);
  };
  tiling->axis.can_widen = tiling->axis.can_widen && !sources_of(function, wholes).contains(index) &&
                           std::ranges::any_of(tiling->ends, is_covered);
  return tiling;
}

class Retiler : public TraceRewriter {
 public:
  Retiler(const Function& function, int grid_axis, int64_t extent, Tiling tiling)
      : TraceRewriter(function),
        grid_axis_(grid_axis),
        extent_(extent),
        tiling_(std::move(tiling)),
        old_index_(find_grid(function)->body().arguments[grid_axis]) {}

 private:
  void rewrite(const Op& op) override {
    if (op.code == Code::grid) return rewrite_grid(op);
    if (op.code != Code::atomic_view) return TraceRewriter::rewrite(op);
    auto write = op.as<AtomicView>();
    int cut = tiling_.cuts.at(&op);
    write.view = piece(write.view, cut == into_terms ? uncut : cut);
    write.data = piece(write.data, cut);
    builder.append(write, {output.type(write.data)});
  }

  void rewrite_grid(const Op& op) {
    auto grid = mapped(op).as<Grid>();
    Value& count = grid.extents[grid_axis_];
    int64_t old_extent = tiling_.axis.extent, pieces = std::max<int64_t>(old_extent / extent_, 1);
    count = covering(plain(Code::multiply, {count, builder.integer(old_extent)}), extent_);
    for (Value end : tiling_.ends) count = plain(Code::min, {count, covering(from_host(end), extent_)});
    rewrite_grid_as(op, grid, [&](const Values& indices) {
      index_ = indices[grid_axis_];
      map(old_index_, plain(Code::divide, {index_, builder.integer(pieces)}));
      offset_ =
          plain(Code::multiply, {plain(Code::remainder, {index_, builder.integer(pieces)}), builder.integer(extent_)});
    });
  }

  Value piece(Value value, int cut) {
    if (cut == uncut) return mapped(value);
    if (auto known = pieces_.find({value, cut}); known != pieces_.end()) return known->second;
    const Op& op = *source[value].definition;
    Type type = source.type(value);
    if (cut != into_terms) type.shape[cut] = extent_;
    OpData data = mapped(op);
    Cuts cuts = cuts_of_operands(source, op, cut).value_or(Cuts{});
    for (size_t i = 0; i < cuts.size(); ++i) data.operands[i] = piece(op.operands[i], cuts[i]);
    builder.where = op.where;
    if (op.code == Code::window)
      data.edit<View>([&](View& view) { view.coordinates[view.axes[cut]] = start(op, cut); });
    if (op.code == Code::convert) data = Convert{data.operands.front()};
    Value result = builder.define(data, type);
    return pieces_[{value, cut}] = op.code == Code::iota ? plain(Code::add, {result, offset_}) : result;
  }

  /// As a multiple of the new index where it can be, so that the footprint shows.
  Value start(const Op& window, int axis) {
    auto view = window.as<View>();
    std::optional<Linear> rest = start_apart_from(source, window, axis, old_index_);
    if (!rest) return plain(Code::add, {mapped(view.coordinates[view.axes[axis]]), offset_});
    Value sum = builder.integer(rest->constant);
    auto add = [&](Value term, int64_t factor) {
      sum = plain(Code::add, {sum, plain(Code::multiply, {term, builder.integer(factor)})});
    };
    add(index_, extent_);
    for (auto [term, factor] : rest->terms) add(mapped(term), factor);
    return sum;
  }

  int grid_axis_;
  int64_t extent_;
  Tiling tiling_;
  Value old_index_, index_;
  /// Of the piece within the old tile.
  Value offset_;
  std::map<std::pair<Value, int>, Value> pieces_;
};

}  // namespace

std::optional<TileAxis> find_tile_axis(const Function& function, int grid_axis) {
  std::optional<Tiling> tiling = find_tiling(function, grid_axis);
  return tiling ? std::optional(tiling->axis) : std::nullopt;
}

Function retiled(const Function& function, int grid_axis, int64_t extent) {
  std::optional<Tiling> tiling = find_tiling(function, grid_axis);
  if (!tiling) internal_error("this axis of the grid has no tiles");
  return Retiler(function, grid_axis, extent, *tiling).run();
}

}  // namespace tegula::autodiff
