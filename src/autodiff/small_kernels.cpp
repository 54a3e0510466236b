// The kernels of kernels.h that run before and after a sweep.
#include "autodiff/fixed_point.h"
#include "autodiff/kernels.h"
#include "autodiff/replay.h"
#include "ir/control.h"
#include "tegula/control.h"
#include "tegula/threads.h"

namespace tegula::autodiff {
namespace {

using Kind = Route::Kind;
using namespace ir;

constexpr int64_t flat_width = 1024;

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
