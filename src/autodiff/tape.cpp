#include "autodiff/tape.h"

#include "autodiff/rules.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"
#include "support/numbers.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {

using namespace ir;

Tape::Tape(Replay& replay, const Saveable& kernel, const Op& loop) : replay_(replay), loop_(loop) {
  for (const Op* op : loop.body().ops) {
    if (op->code != Code::store_view) continue;
    std::optional<int> argument = argument_number(replay.forward, memory_of_access(replay.forward, *op));
    if (!argument || *argument < kernel.first_residual()) continue;
    const Residual& residual = kernel.residuals[*argument - kernel.first_residual()];
    auto [view, variable] = op->as<StoreView>();
    if (residual.kind == Residual::Kind::count) {
      count_ = replay[view];
      continue;
    }
    marks_[variable] = replay[view];
    if (!replay[view]) continue;
    slot_axis_ = residual.sizes.size() - 1;
    spacing_ = residual.spacing;
    slots_ = residual.slots;
    slot_bytes_ += product(residual.type.shape) * size_of(residual.type.dtype);
  }
}

Tile Tape::count_iterations() const {
  if (!count_) return replay_.count_iterations(loop_);
  // No loop runs this long. With a known range, the arithmetic on its index needs no checks.
  constexpr int64_t most = int64_t{1} << 40;
  return clamp(replay_.trace.wrap(replay_.trace.emit(LoadView{count_}, {i64})), 0, most);
}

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
