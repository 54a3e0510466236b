#include "autodiff/tape.h"

#include "autodiff/bytes.h"
#include "autodiff/rules.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {

using namespace ir;

namespace {

/// Null unless the view is of a residual.
const Residual* residual_in(const Function& function, const Saveable& kernel, Value view) {
  std::optional<int> argument = argument_number(function, memory_of_view(function, view));
  return argument && *argument >= kernel.first_residual() &&
                 *argument - kernel.first_residual() < std::ssize(kernel.residuals)
             ? &kernel.residuals[*argument - kernel.first_residual()]
             : nullptr;
}

}  // namespace

void load_counts(Replay& replay, const Saveable& kernel, const Region& region, Counts& counts) {
  // No loop runs this long. With a known range, the arithmetic on its index needs no checks.
  constexpr int64_t most = int64_t{1} << 40;
  for (const Op* op : region.ops) {
    if (op->code != Code::element || !replay[op->result()]) continue;
    const Residual* residual = residual_in(replay.forward, kernel, op->result());
    if (residual == nullptr || residual->kind != Residual::Kind::count) continue;
    Tile count = replay.trace.wrap(replay.trace.emit(LoadView{replay[op->result()]}, {i64}));
    counts.erase(op->result());
    counts.emplace(op->result(), clamp(count, 0, most));
  }
}

Tape::Tape(Replay& replay, const Saveable& kernel, const Op& loop, const Counts& counts)
    : replay_(replay), loop_(loop) {
  for (const Op* op : loop.body().ops) {
    const Residual* found =
        op->code == Code::store_view ? residual_in(replay.forward, kernel, op->as<StoreView>().view) : nullptr;
    if (found == nullptr) continue;
    const Residual& residual = *found;
    auto [view, variable] = op->as<StoreView>();
    if (residual.kind == Residual::Kind::count) {
      if (counts.contains(view)) count_ = counts.at(view);
      continue;
    }
    marks_[variable] = replay[view];
    if (!replay[view]) continue;
    slot_axis_ = residual.sizes.size() - 1;
    spacing_ = residual.spacing;
    slots_ = residual.slots;
    slot_bytes_ += bytes_of(residual.type);
  }
}

Tile Tape::count_iterations() const { return count_ ? *count_ : replay_.count_iterations(loop_); }

Values Tape::state(const Tile& slot, const Tile& iteration) const {
  detail::Trace& trace = replay_.trace;
  // Only the edges of these are used, so the loop that computes them is dead code.
  Values state = replay_.advance(loop_, replay_[loop_.as<Loop>().initial], zeros({}, i64), iteration);
  Values variables = carried_arguments(loop_);
  for (size_t i = 0; i < state.size(); ++i) {
    auto mark = marks_.find(variables[i]);
    if (mark == marks_.end() || !mark->second) continue;
    OpData view = *trace.function[mark->second].definition;
    view.edit<View>([&](View& form) { form.coordinates[slot_axis_] = trace.read(slot); });
    Type type = trace.function.type(state[i]);
    Value saved = trace.emit(LoadView{trace.emit(view, {type.dtype, type.shape, Space::view})}, type);
    state[i] = trace.read(with_edges_of(trace.wrap(saved).fill(0), trace.wrap(state[i])));
  }
  return state;
}

}  // namespace tegula::autodiff
