#include "autodiff/kernels.h"

#include <algorithm>

#include "autodiff/adjoints.h"
#include "autodiff/bytes.h"
#include "autodiff/flat.h"
#include "ir/control.h"
#include "tegula/control.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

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
  std::map<const Op*, int64_t> bytes;
  for (size_t i = 0; i < stage.kernel.residuals.size(); ++i) {
    const Residual& residual = stage.kernel.residuals[i];
    if (residual.kind == Residual::Kind::result && stage.positions.of[stage.kernel.first_residual() + i] >= 0)
      bytes[residual.loop] += bytes_of(residual.type);
  }
  for (const Residual& residual : stage.kernel.residuals) {
    if (bytes.contains(residual.loop))
      remark(residual.loop->where,
             cat("each block saves ", bytes[residual.loop], " bytes of what this loop gives, for the gradient"));
  }
}

void write_sweep(const Writing& stage, Pass pass) {
  const Routes& routes = stage.routes;
  const Positions& positions = stage.positions;
  for (const Remark& each : routes.forward.remarks) remark(each.where, each.text);
  for (const Remark& each : routes.remarks) remark(each.where, each.text);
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
    Sweep(stage.kernel, replay, routes.activity, *routed_adjoints(routes, positions, replay, own)).pull(grid.body());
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

}  // namespace

void write_bounds(const Writing& stage) { write_sweep(stage, Pass::measures); }

void write_gradients(const Writing& stage) { write_sweep(stage, Pass::usual); }

}  // namespace tegula::autodiff
