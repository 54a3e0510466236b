#include "autodiff/footprint.h"

#include <algorithm>

#include "autodiff/boxes.h"
#include "autodiff/trace_rewriter.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/parameters.h"
#include "ir/views.h"
#include "support/numbers.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// The index of a grid's axis or of a loop.
struct Counter {
  Value begin, end;
  int64_t step = 1;
};

/// Where an access lies along one axis of its view, after the terms that all the accesses share.
struct Span {
  int64_t first, last;
};

class Analysis {
 public:
  Analysis(const Function& function, const std::vector<const Op*>& accesses)
      : function_(function), accesses_(accesses), grid_(*find_grid(function)), owners_(find_owners(function)) {}

  /// An element is taken to tell the index `given`, if there is one.
  std::optional<Footprint> run(Value given = {}) {
    if (!read_views() || !are_apart()) return std::nullopt;
    find_counters();
    if (given) told_.insert(given);
    // An index that one axis tells may be what another needs, to tell the next.
    for (size_t before = SIZE_MAX; before != told_.size();) {
      before = told_.size();
      for (size_t place = 0; place < terms_.size(); ++place) tell_from(place);
      tell_from_chunks();
    }
    Footprint footprint;
    const Values& indices = grid_.body().arguments;
    for (const auto& [index, counter] : counters_) {
      if (told_.contains(index)) continue;
      auto axis = std::ranges::find(indices, index) - indices.begin();
      if (axis == std::ssize(indices) || !is_ignored(index)) return std::nullopt;
      footprint.ignored_axes.push_back(axis);
    }
    // A mask may leave any element out.
    if (!has_pointers()) footprint.reaches = find_reaches();
    return footprint;
  }

  /// The bounds along this place of the views, if they all share them, and one index of the grid alone decides them.
  std::optional<Segments> segments_along(size_t place) {
    auto view = view_of(accesses_[0]).as<View>();
    Value low = view.lows[place], high = view.highs[place];
    auto shares_them = [&](const Op* access) {
      auto own = view_of(access).as<View>();
      return own.lows[place] == low && own.highs[place] == high;
    };
    if (!std::ranges::all_of(accesses_, shares_them) || is_known_on_host(function_, low)) return std::nullopt;
    find_counters();
    for (int axis = 0; axis < std::ssize(grid_.body().arguments); ++axis) {
      auto is_it = [&](Value index) { return index == grid_.body().arguments[axis]; };
      if (depends_only_on(low, is_it) && depends_only_on(high, is_it)) return Segments{axis, low, high};
    }
    return std::nullopt;
  }

 private:
  const Op& view_of(const Op* access) const { return *function_[accessed_memory(*access)].definition; }

  bool has_pointers() const { return view_of(accesses_[0]).code == Code::pointers; }

  /// From the innermost outward, without the grid.
  std::vector<const Op*> around(const Op* op, std::optional<Code> code = {}) const {
    std::vector<const Op*> found;
    for (op = owners_.at(op); op != &grid_; op = owners_.at(op)) {
      if (!code || op->code == *code) found.push_back(op);
    }
    return found;
  }

  /// `reshape` hides the axes that it merges as `x[i]` hides one, though the view runs along them. They are told apart
  /// only by this: a merged axis can start at a varying place only if it was narrowed, which moves its lower bound.
  bool is_plain_reshape(const View& view) const {
    return accesses_.size() == 1 && function_.constant(view.offset) && view.coordinates.size() > view.axes.size() &&
           std::ranges::all_of(dropped_axes(view),
                               [&](int64_t place) { return function_.constant(view.lows[place]).has_value(); });
  }

  bool read_views() {
    for (const Op* access : accesses_) {
      const Op& op = view_of(access);
      std::optional<std::vector<Side>> box = box_of(function_, op);
      if (!box || !around(access, Code::threads).empty() ||
          around(access, Code::loop) != around(accesses_[0], Code::loop))
        return false;
      if (has_pointers() != (op.code == Code::pointers)) return false;
      if (!has_pointers() && op.as<View>().offset && !is_plain_reshape(op.as<View>())) return false;
      std::vector<std::map<Value, int64_t>> terms;
      std::vector<Span>& spans = spans_.emplace_back();
      for (const Side& side : *box) {
        terms.push_back(side.first.terms);
        spans.push_back({side.first.constant, side.first.constant + side.extent});
      }
      if (spans_.size() > 1 && terms != terms_) return false;
      terms_ = terms;
    }
    return true;
  }

  bool exclude_each_other(const Op* a, const Op* b) const {
    auto is_in = [](const Region& arm, const Op* op) {
      return std::ranges::any_of(arm.ops, [&](const Op* outer) { return encloses(*outer, *op); });
    };
    // A branch around the loop has both on one side.
    return std::ranges::any_of(around(a, Code::branch), [&](const Op* branch) {
      return encloses(*branch, *b) && is_in(branch->arm(true), a) != is_in(branch->arm(true), b);
    });
  }

  bool are_apart() const {
    auto meet = [](const Span& a, const Span& b) { return a.first < b.last && b.first < a.last; };
    for (size_t i = 0; i < spans_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (std::ranges::equal(spans_[i], spans_[j], meet) && !exclude_each_other(accesses_[i], accesses_[j]))
          return false;
      }
    }
    return true;
  }

  Span hull(size_t place) const {
    Span all = spans_[0][place];
    for (const auto& spans : spans_)
      all = {std::min(all.first, spans[place].first), std::max(all.last, spans[place].last)};
    return all;
  }

  void find_counters() {
    Values extents = grid_.as<Grid>().extents;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (function_.constant(extents[axis]) != Number{1}) counters_[grid_.body().arguments[axis]] = {{}, extents[axis]};
    }
    for (const Op* loop : around(accesses_[0], Code::loop)) {
      auto form = loop->as<Loop>();
      counters_[index_of(*loop)] = {function_.constant(form.begin) == Number{} ? Value{} : form.begin, form.end,
                                    form.step};
    }
  }

  /// Whether it depends only on the indices for which `is_allowed` holds.
  template <class Filter>
  bool depends_only_on(Value value, const Filter& is_allowed) const {
    std::set<Value> seen;
    for (Values pending{value}; !pending.empty();) {
      Value next = pending.back();
      pending.pop_back();
      if (!seen.insert(next).second) continue;
      const Op* op = function_[next].definition;
      // What a region carries or gives may depend on anything.
      if (op == nullptr ? !counters_.contains(next) || !is_allowed(next) : !op->regions.empty()) return false;
      if (op == nullptr) continue;
      if (effect_of(op->code) != Effect::none && (op->code != Code::load_view || is_written(*op))) return false;
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
    return true;
  }

  bool is_written(const Op& load) const { return written_.contains(memory_of_access(function_, load)); }

  bool is_told(Value value) const {
    return !value || depends_only_on(value, [&](Value index) { return told_.contains(index); });
  }

  bool is_ignored(Value index) const {
    return std::ranges::all_of(accesses_, [&](const Op* access) {
      return around(access).empty() &&
             depends_only_on(accessed_memory(*access), [&](Value other) { return other != index; });
    });
  }

  /// A coordinate tells its indices if they are the digits of one number: each steps over all that the lesser ones
  /// span.
  void tell_from(size_t place) {
    std::multimap<int64_t, Value> digits;
    for (auto [value, factor] : terms_[place]) {
      if (is_told(value)) continue;
      if (!counters_.contains(value)) return;
      // Loops that start at different places may meet at any distance.
      const Counter& counter = counters_.at(value);
      digits.emplace(std::abs(factor) * (is_told(counter.begin) ? counter.step : 1), value);
    }
    int64_t span = hull(place).last - hull(place).first;
    for (auto [step, index] : digits) {
      if (step < span) return;
      const KnownRange& range = function_.range(index);
      bool is_short = range.min > -narrow_limit && range.max < narrow_limit;
      span = is_short ? span + std::abs(terms_[place].at(index)) * (range.max - range.min) : INT64_MAX;
      span = std::min(span, wide_limit);
    }
    for (auto [step, index] : digits) told_.insert(index);
  }

  /// The index of a loop over [n * i, n * i + n) tells i.
  void tell_from_chunks() {
    for (const auto& [index, counter] : counters_) {
      if (!told_.contains(index) || !counter.begin) continue;
      Linear begin = linear_coordinate(function_, counter.begin);
      if (begin.terms.size() != 1 || !counters_.contains(begin.terms.begin()->first)) continue;
      auto [outer, chunk] = *begin.terms.begin();
      // Its windows could reach into the next chunk's, if the chunk is no whole number of steps.
      if (chunk % counter.step == 0 && is_at_most(counter.end, counter.begin, chunk)) told_.insert(outer);
    }
  }

  /// Whether end - begin <= most.
  bool is_at_most(Value end, Value begin, int64_t most) const {
    if (auto lesser = function_.match<Binary>(end, Code::min))
      return is_at_most(lesser->a, begin, most) || is_at_most(lesser->b, begin, most);
    Linear length = linear_difference(function_, end, begin);
    return length.terms.empty() && length.constant <= most;
  }

  std::optional<std::vector<Footprint::Reach>> find_reaches() const {
    int64_t volume = 0;
    auto view = view_of(accesses_[0]).as<View>();
    for (size_t i = 0; i < accesses_.size(); ++i) {
      auto own = view_of(accesses_[i]).as<View>();
      auto may_skip = [](const Op* op) { return op->code != Code::loop || stop_condition(*op); };
      if (std::ranges::any_of(around(accesses_[i]), may_skip) || own.lows != view.lows || own.highs != view.highs)
        return std::nullopt;
      int64_t elements = 1;
      for (const Span& span : spans_[i]) elements *= span.last - span.first;
      volume += elements;
    }
    std::vector<Footprint::Reach> reaches;
    std::set<Value> used;
    int64_t hull_volume = 1;
    for (size_t place = 0; place < terms_.size(); ++place) {
      Footprint::Reach& reach = reaches.emplace_back(Footprint::Reach{{}, view.highs[place], hull(place).last});
      hull_volume *= reach.step;
      if (hull(place).first != 0 || terms_[place].size() > 1 || function_.constant(view.lows[place]) != Number{} ||
          !is_known_on_host(function_, reach.high))
        return std::nullopt;
      for (auto [index, factor] : terms_[place]) {
        if (!counters_.contains(index) || !used.insert(index).second || factor != reach.step) return std::nullopt;
        const Counter& counter = counters_.at(index);
        if (counter.begin || counter.step != 1 || !is_known_on_host(function_, counter.end)) return std::nullopt;
        reach.count = counter.end;
      }
    }
    return volume == hull_volume && used == told_ ? std::optional(reaches) : std::nullopt;
  }

  const Function& function_;
  const std::vector<const Op*>& accesses_;
  const Op& grid_;
  std::map<const Op*, const Op*> owners_;
  std::set<Value> written_ = written_memories(function_);
  /// For each axis of the views: the terms of its coordinate.
  std::vector<std::map<Value, int64_t>> terms_;
  /// For each access, and each axis.
  std::vector<std::vector<Span>> spans_;
  std::map<Value, Counter> counters_;
  /// The indices that an element tells: any two accesses to one element agree in them.
  std::set<Value> told_;
};

}  // namespace

std::optional<Footprint> find_footprint(const Function& function, const std::vector<const Op*>& accesses) {
  return Analysis(function, accesses).run();
}

bool are_private_to_blocks(const Function& function, const std::vector<const Op*>& accesses) {
  std::vector<std::vector<Side>> boxes;
  for (const Op* access : accesses) {
    const Op& view = *function[accessed_memory(*access)].definition;
    std::optional<std::vector<Side>> box = follows_axes(view) ? box_of(function, view) : std::nullopt;
    if (!box) return false;
    boxes.push_back(*box);
  }
  const Op& grid = *find_grid(function);
  for (size_t axis = 0; axis < grid.body().arguments.size(); ++axis) {
    bool is_told = function.constant(grid.as<Grid>().extents[axis]) == Number{1};
    for (size_t place = 0; place < boxes[0].size(); ++place) {
      auto is_own_tile = [&](const std::vector<Side>& box) {
        if (place >= box.size() || box[place].extent != boxes[0][place].extent) return false;
        const auto& [first, extent] = box[place];
        return first.constant == 0 && first.terms == std::map<Value, int64_t>{{grid.body().arguments[axis], extent}};
      };
      is_told = is_told || std::ranges::all_of(boxes, is_own_tile);
    }
    if (!is_told) return false;
  }
  return true;
}

bool is_in_segment(const Function& function, const Op& access) {
  std::optional<View> view = function.match<View>(accessed_memory(access), Code::window);
  return view && !std::ranges::all_of(view->lows, [&](Value low) { return is_known_on_host(function, low); });
}

std::optional<Segments> find_segments(const Function& function, const std::vector<const Op*>& accesses) {
  auto is_window = [&](const Op* access) {
    return function.defined_by(accessed_memory(*access), Code::window) != nullptr;
  };
  if (!std::ranges::all_of(accesses, is_window)) return std::nullopt;
  size_t places = SIZE_MAX;
  for (const Op* access : accesses)
    places = std::min(places, function.definition<View>(accessed_memory(*access)).lows.size());
  for (size_t place = 0; place < places; ++place) {
    std::optional<Segments> segments = Analysis(function, accesses).segments_along(place);
    if (!segments) continue;
    // Each thread of the kernel that checks them computes a few, so they must come from scalars alone.
    std::set<Value> sources = sources_of(function, {segments->low, segments->high});
    if (!std::ranges::all_of(sources, [&](Value value) { return function.shape(value).empty(); })) continue;
    std::optional<Footprint> footprint =
        Analysis(function, accesses).run(find_grid(function)->body().arguments[segments->grid_axis]);
    if (footprint && footprint->ignored_axes.empty()) return segments;
  }
  return std::nullopt;
}

bool follows_axes(const Op& view) { return view.code != Code::pointers && !view.as<View>().offset; }

bool may_see_writes(const Function& function, const Op& load, const std::vector<const Op*>& writes) {
  std::map<const Op*, int> order;
  walk(function.body, [&](const Op& op) { order.emplace(&op, order.size()); });
  std::vector<Op*> loops = find_all(function.body, Code::loop);
  // Another block may write before this one reads only if they use atomics.
  return std::ranges::any_of(writes, [&](const Op* write) {
    if (write->code == Code::atomic_view) return true;
    bool shares_loop =
        std::ranges::any_of(loops, [&](const Op* loop) { return encloses(*loop, load) && encloses(*loop, *write); });
    bool is_earlier = order.at(write) < order.at(&load);
    if (accessed_memory(load) != accessed_memory(*write))
      return (is_earlier || shares_loop) && !find_footprint(function, {&load, write});
    return is_earlier || (shares_loop && !find_footprint(function, {write}));
  });
}

}  // namespace tegula::autodiff
