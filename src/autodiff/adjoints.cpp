#include "autodiff/adjoints.h"

#include <algorithm>
#include <numeric>

#include "autodiff/fixed_point.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using detail::Trace;
using Kind = Route::Kind;
using namespace ir;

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
             cat("this load's gradient is added by atomics", kind == Kind::fixed_point ? " in fixed point" : "",
                 ", since its indices do not show that no two blocks or iterations load one element"));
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

}  // namespace

std::unique_ptr<Adjoints> routed_adjoints(const Routes& routes, const Positions& positions, Replay& replay, Pass pass) {
  return std::make_unique<RoutedAdjoints>(routes, positions, replay, pass);
}

}  // namespace tegula::autodiff
