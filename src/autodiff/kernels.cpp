#include "autodiff/kernels.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "autodiff/flat.h"
#include "autodiff/sweep.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"
#include "support/numbers.h"
#include "tegula/atomics.h"
#include "tegula/control.h"
#include "tegula/threads.h"

namespace tegula::autodiff {
namespace {

using detail::Trace;
using Kind = Route::Kind;
using namespace ir;

constexpr int64_t flat_width = 1024;

/// What the fixed-point terms of one argument are multiplied by: a power of two at which their sum cannot overflow.
class FixedPoint {
 public:
  FixedPoint(const Positions& positions, int argument)
      : largest_(tensor_at(positions.bounds).at(2 * argument)),
        count_(tensor_at(positions.bounds).at(2 * argument + 1)) {}

  /// The bits of floats that are not negative have the order of the floats, with NaN last.
  void measure(const Tile& terms) const {
    atomic_max(largest_, amax(abs(terms.fill(0)).to(f64).bitcast(i64) & INT64_MAX));
    atomic_add(count_, product(terms.shape()));
  }

  Tile encoded(const Tile& terms) const { return round(terms.to(f64) * scale()).to(i64); }
  Tile decoded(const Tile& sums) const { return where(isfinite(largest()), sums.to(f64) / scale(), NAN); }

 private:
  Tile largest() const { return load(largest_).fill(0).bitcast(f64); }

  Tile scale() const {
    constexpr int bias = 1023, fraction_bits = 52;
    auto exponent_above = [](const Tile& x) { return (x.bitcast(i64) >> fraction_bits) - bias + 1; };
    Tile exponent = 62 - exponent_above(largest()) - exponent_above(maximum(load(count_).fill(0), 1).to(f64));
    return ((clamp(exponent, 1 - bias, bias) + bias) << fraction_bits).bitcast(f64);
  }

  Window largest_, count_;
};

enum class Pass : uint8_t {
  usual,
  /// For `write_bounds`.
  measures,
  /// The segments have been found not to overlap.
  stores_segments,
};

class RoutedAdjoints : public Adjoints {
 public:
  RoutedAdjoints(const Routes& routes, const Positions& positions, Replay& replay, Pass pass)
      : routes_(routes), positions_(positions), replay_(replay), trace_(replay.trace), pass_(pass) {}

  void give(const Op& load, const Tile& cotangent) override {
    Kind kind = kind_of(load);
    if (kind == Kind::loaded) return;
    if (only_measures() && kind != Kind::shadow) {
      if (kind == Kind::fixed_point) FixedPoint(positions_, argument_of(load)).measure(cotangent);
    } else if (kind == Kind::stored || kind == Kind::parts) {
      store(window_for(load), cotangent.fill(0));
    } else if (kind == Kind::accumulated) {
      accumulate(load, cotangent.fill(0));
    } else if (kind == Kind::replaced) {
      add_to_old_values(load, cotangent);
    } else if (kind == Kind::fixed_point) {
      atomic_add(window_for(load), FixedPoint(positions_, argument_of(load)).encoded(cotangent));
    } else {
      atomic_add(window_for(load), cotangent);
    }
    if (routes_.of[argument_of(load)].segments) {
      remark(load.where,
             "this load's gradient is stored if each block's range ends before the next one's starts, which a first "
             "kernel checks. Otherwise it is added by atomics");
    } else if (kind == Kind::atomics || kind == Kind::fixed_point) {
      remark(load.where,
             "this load's gradient is added by atomics, since its indices do not show that no two blocks or iterations "
             "load one element");
    }
  }

  Tile take(const Op& write, const std::optional<Tile>& of_result) override {
    bool is_store = write.code == Code::store_view;
    Tile data = replay_.tile(is_store ? write.as<StoreView>().data : write.as<AtomicView>().data);
    DType dtype = cotangent_type(data.dtype());
    if (kind_of(write) == Kind::replaced) {
      Tile all = load(window_for(write, true)).to(dtype);
      // The elements that the store skipped keep their old values.
      add_to_old_values(write, where(is_present(data), 0, all));
      return all;
    }
    if (routes_.fills_cotangents) return load(window_for(write)).fill(0).to(dtype);
    if (kind_of(write) == Kind::loaded || (!is_store && write.as<AtomicView>().kind == Atomic::add))
      return load(window_for(write)).to(dtype);
    remark(write.where,
           "this store's cotangent is taken by atomics from a copy, since its elements may be written twice, or their "
           "old values have a gradient");
    return atomic_exchange(window_for(write),
                           with_edges_of(of_result.value_or(zeros(data.shape(), dtype)).fill(0), data));
  }

  bool needs_order(const Op& access) const override { return kind_of(access) == Kind::shadow; }

 private:
  int argument_of(const Op& access) const {
    const Function& forward = routes_.forward;
    return forward.definition<Argument>(memory_of_access(forward, access)).argument;
  }

  bool only_measures() const { return pass_ == Pass::measures; }

  Kind kind_of(const Op& access) const {
    const Route& route = routes_.of[argument_of(access)];
    return route.segments && pass_ == Pass::stores_segments ? Kind::stored : route.kind;
  }

  /// The sweep comes to the last loop first.
  void accumulate(const Op& access, const Tile& term) {
    const Op* loop = find_owners(routes_.forward).at(&access);
    Window window = window_for(access);
    bool is_first = last_loops_.try_emplace(argument_of(access), loop).first->second == loop;
    store(window, is_first ? term : term + load(window).to(term.dtype()));
  }

  /// For `replaced`: takes a term from the store of a window, and one from each of its loads, and then stores their
  /// sum.
  void add_to_old_values(const Op& access, const Tile& term) {
    Value view = accessed_memory(access);
    std::vector<Tile>& terms = old_values_[view];
    terms.push_back(term);
    auto loads = std::ranges::count_if(find_all(routes_.forward.body, Code::load_view), [&](const Op* load) {
      return accessed_memory(*load) == view && routes_.activity.is_active(load->result());
    });
    if (only_measures() || std::ssize(terms) <= loads) return;
    store(window_for(access), std::accumulate(terms.begin() + 1, terms.end(), terms[0], add_present).fill(0));
    terms.clear();
  }

  /// The same elements of the argument's first buffer, or of its second.
  Window window_for(const Op& access, bool is_second = false) const {
    int argument = argument_of(access);
    const std::vector<int>& buffers = positions_.buffers_of[argument];
    detail::TensorValue buffer =
        trace_.tensor_argument(is_second || only_measures() ? buffers.back() : buffers.front());
    const Op& own = *routes_.forward[accessed_memory(access)].definition;
    OpData data = own.with(replay_[own.operands]);
    data.operands.front() = buffer.view.memory;
    if (!routes_.of[argument].keeps_strides) {
      data.edit<View>([&](View& view) {
        if (kind_of(access) == Kind::parts) add_axis_of_parts(view, buffer);
        std::ranges::copy(buffer.view.strides, view.strides.begin());
      });
    }
    return trace_.window(trace_.emit(data, {buffer.dtype, routes_.forward.shape(own.result()), Space::view}));
  }

  void add_axis_of_parts(View& view, const detail::TensorValue& buffer) const {
    auto prepend = [](Values& list, Value value) { list.insert(list.begin(), value); };
    prepend(view.coordinates, trace_.grid()->body().arguments.front());
    prepend(view.lows, trace_.integer(0));
    prepend(view.highs, buffer.sizes.front());
    prepend(view.strides, {});
    for (int64_t& place : view.axes) ++place;
  }

  const Routes& routes_;
  const Positions& positions_;
  Replay& replay_;
  Trace& trace_;
  Pass pass_;
  std::map<Value, std::vector<Tile>> old_values_;
  /// For each argument that is `accumulated`.
  std::map<int, const Op*> last_loops_;
};

/// What the forward trace took for granted, and that each buffer has its argument's sizes.
void require_sizes(const Routes& routes, const Positions& positions) {
  for (const SizeGuard& guard : routes.forward.guards) {
    require(tensor_at(positions.of[guard.argument]).size(guard.axis) == guard.size, another_size);
  }
  for (size_t argument = 0; argument < routes.of.size(); ++argument) {
    for (int position : positions.buffers_of[argument]) {
      Tensor buffer = tensor_at(position), own = tensor_at(positions.of[argument]);
      for (int axis = 1; axis <= own.rank(); ++axis) require(buffer.size(-axis) == own.size(-axis));
    }
  }
}

/// Axes that the kernel steps through together usually have one size. A cotangent then has just the edges of its value,
/// and needs no mask of its own.
void specialise_on_equal_sizes(Replay& replay) {
  std::map<std::pair<Value, int64_t>, Value> first_sizes;
  std::set<std::pair<Value, Value>> pairs;
  for (const Op* op : find_all(replay.forward.body, Code::window)) {
    auto view = op->as<View>();
    for (int64_t place = 0; place < std::ssize(view.highs); ++place) {
      if (replay.forward.defined_by(view.highs[place], Code::size) == nullptr) continue;
      auto axis = std::ranges::find(view.axes, place) - view.axes.begin();
      int64_t extent = axis < std::ssize(view.axes) ? replay.forward.shape(op->result())[axis] : 1;
      Value first = first_sizes.try_emplace({view.coordinates[place], extent}, view.highs[place]).first->second;
      if (first != view.highs[place]) pairs.emplace(first, view.highs[place]);
    }
  }
  for (auto [a, b] : pairs)
    replay.trace.specialise_on_equality(replay.trace.read(replay.on_demand(a)), replay.trace.read(replay.on_demand(b)));
}

void describe_residuals(const Writing& stage) {
  for (const Remark& each : stage.routes.forward.remarks) remark(each.where, each.text);
  std::map<const Op*, int64_t> bytes;
  for (size_t i = 0; i < stage.kernel.residuals.size(); ++i) {
    const Residual& residual = stage.kernel.residuals[i];
    if (residual.kind == Residual::Kind::result && stage.positions.of[stage.kernel.first_residual() + i] >= 0)
      bytes[residual.loop] += product(residual.type.shape) * size_of(residual.type.dtype);
  }
  for (const Residual& residual : stage.kernel.residuals) {
    if (bytes.contains(residual.loop))
      remark(residual.loop->where,
             cat("each block saves ", bytes[residual.loop], " bytes of what this loop gives, for the gradient"));
  }
}

void write_sweep(const Writing& stage, Pass pass) {
  const auto& [kernel, routes, positions] = stage;
  describe_residuals(stage);
  require_sizes(routes, positions);
  Replay replay(routes.forward, positions.of, routes.unrepeatable);
  replay.run(routes.forward.body);
  const Op& grid = *find_grid(routes.forward);
  specialise_on_equal_sizes(replay);
  replay.trace.move_to(grid.where);
  replay.bind(grid.body().arguments, replay.trace.begin_grid(grid.with(replay[grid.operands]).as<Grid>()));
  replay.run(grid.body());
  auto sweep = [&](Pass own) {
    RoutedAdjoints adjoints(routes, positions, replay, own);
    Sweep(kernel, replay, routes.activity, adjoints).pull(grid.body());
  };
  if (positions.overlaps < 0) {
    sweep(pass);
  } else {
    // The first sweep replays the regions in its own branch, so the second must start from the values as they are now.
    Replay before = replay;
    when(load(tensor_at(positions.overlaps).at(0)).fill(0) == 0, [&] { sweep(Pass::stores_segments); }).otherwise([&] {
      replay.go_back_to(before);
      sweep(pass);
    });
  }
  replay.check_repeatable();
}

/// The accesses touch no element twice, so they touch them all if they touch as many as there are.
Tile leaves_gaps(Replay& replay, const std::vector<Footprint::Reach>& reaches, const Tensor& argument) {
  Tile touched = full({}, 1, i64);
  for (const Footprint::Reach& reach : reaches) {
    Tile steps = reach.count ? clamp(replay.on_demand(reach.count), 0, wide_limit / reach.step) : full({}, 1, i64);
    touched = touched * clamp(steps * reach.step, 0, maximum(replay.on_demand(reach.high), 0));
  }
  return touched != element_count(argument);
}

}  // namespace

void write_zeros(const Writing& stage) {
  const auto& [kernel, routes, positions] = stage;
  Replay replay(routes.by_blocks, positions.of, routes.unrepeatable);
  std::vector<std::pair<int, Tile>> counts;
  Tile most = zeros({}, i64);
  for (int argument = 0; argument < kernel.first_residual(); ++argument) {
    const Route& route = routes.of[argument];
    if (!route.reaches || !may_leave_gaps(route)) continue;
    int position = positions.buffers_of[argument].front();
    Tile has_gaps = leaves_gaps(replay, *route.reaches, tensor_at(positions.of[argument]));
    counts.emplace_back(position, where(has_gaps, ceil_div(element_count(tensor_at(position)), flat_width), 0));
    most = maximum(most, counts.back().second);
  }
  Tile i = grid({most})[0];
  for (const auto& each : counts) when(i < each.second, [&] { store(flat_tile(each.first, flat_width, i), 0); });
}

void write_overlaps(const Writing& stage) {
  constexpr int block_threads = 256;
  const Function& forward = stage.routes.by_blocks;
  Replay replay(forward, stage.positions.of, stage.routes.unrepeatable);
  replay.run(forward.body);
  std::vector<Segments> all;
  Tile most = zeros({}, i64);
  Values extents = grid_options(forward).extents;
  for (const Route& route : stage.routes.of) {
    if (!route.segments) continue;
    all.push_back(*route.segments);
    most = maximum(most, replay.tile(extents[route.segments->grid_axis]));
  }
  Tile block = grid({ceil_div(most, block_threads)}, {.threads = block_threads})[0];
  for (Thread thread : threads()) {
    Tile index = block * block_threads + thread.index();
    for (const Segments& segments : all) {
      auto bound_at = [&](Value bound, const Tile& at) {
        Replay own = replay;
        own.bind({find_grid(forward)->body().arguments[segments.grid_axis]}, {own.trace.read(at)});
        return own.on_demand(bound);
      };
      when(index + 1 < replay.tile(extents[segments.grid_axis]), [&] {
        Tile end = maximum(bound_at(segments.low, index), bound_at(segments.high, index));
        Tile is_apart = end <= bound_at(segments.low, index + 1);
        when(!is_apart.fill(false), [&] { atomic_store(tensor_at(stage.positions.overlaps).at(0), 1); });
      });
    }
  }
}

void write_bounds(const Writing& stage) { write_sweep(stage, Pass::measures); }

void write_gradients(const Writing& stage) { write_sweep(stage, Pass::usual); }

void write_totals(const Writing& stage) {
  constexpr int64_t tile_elements = 8192, many_rows = 512, few_rows = 8;
  std::vector<std::vector<int>> weights;
  for (size_t argument = 0; argument < stage.routes.of.size(); ++argument) {
    if (stage.routes.of[argument].kind == Kind::parts) weights.push_back(stage.positions.buffers_of[argument]);
  }
  Tile parts = tensor_at(weights[0].front()).size(0), are_many = parts > 8 * few_rows;
  Tile width = where(are_many, tile_elements / many_rows, tile_elements / few_rows);
  std::vector<Tile> starts{zeros({}, i64)};
  for (const auto& buffers : weights)
    starts.push_back(starts.back() + ceil_div(element_count(tensor_at(buffers.back())), width));
  Tile block = grid({starts.back()})[0];
  for (size_t i = 0; i < weights.size(); ++i) {
    auto add_up = [&](int64_t rows) {
      Tile count = element_count(tensor_at(weights[i].back())), index = block - starts[i];
      Tensor terms = tensor_at(weights[i].front()).data().view({parts, count}, {count, 1});
      Tile sums = zeros({rows, tile_elements / rows}, terms.dtype());
      for (Tile step : range(ceil_div(parts, rows))) sums += load(terms.tile(sums.shape(), {step, index})).fill(0);
      store(flat_tile(weights[i].back(), sums.size(1), index), sum(sums, 0).squeeze(0));
    };
    Tile is_own = (block >= starts[i]) & (block < starts[i + 1]);
    when(is_own & are_many, [&] { add_up(many_rows); });
    when(is_own & !are_many, [&] { add_up(few_rows); });
  }
}

void write_floats(const Writing& stage) {
  const auto& [kernel, routes, positions] = stage;
  std::vector<int> arguments;
  Tile most = zeros({}, i64);
  for (int argument = 0; argument < std::ssize(routes.of); ++argument) {
    if (routes.of[argument].kind != Kind::fixed_point) continue;
    arguments.push_back(argument);
    most = maximum(most, element_count(tensor_at(positions.of[argument])));
  }
  Tile i = grid({ceil_div(most, flat_width)})[0];
  for (int argument : arguments) {
    const std::vector<int>& buffers = positions.buffers_of[argument];
    Tile sums = load(flat_tile(buffers.front(), flat_width, i));
    store(flat_tile(buffers.back(), flat_width, i), FixedPoint(positions, argument).decoded(sums));
  }
}

}  // namespace tegula::autodiff
