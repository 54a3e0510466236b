#include "autodiff/stages.h"

#include <algorithm>

#include "autodiff/retile.h"
#include "autodiff/stencil.h"
#include "autodiff/summing_loop.h"
#include "autodiff/trace_rewriter.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/uses.h"
#include "ir/views.h"
#include "passes/simplify/simplify_loops.h"
#include "support/numbers.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// Arguments that all the blocks along some axes of the grid load alike.
struct SharedLoads {
  Shape axes;
  std::vector<int> arguments = {};
  /// How many of their elements a block loads.
  int64_t elements = 0;
};

/// The largest is first.
std::vector<SharedLoads> find_sharings(const Function& function, const Request& request) {
  Activity activity(function, request.wanted, request.seeded);
  std::map<int, Values> views;
  for (const Op* load : find_all(function.body, Code::load_view)) {
    std::optional<int> argument = argument_number(function, memory_of_access(function, *load));
    if (argument && activity.is_active(load->result())) views[*argument].push_back(load->as<LoadView>().view);
  }
  std::vector<SharedLoads> all;
  for (const auto& [argument, own] : views) {
    Shape axes = axes_ignored_by(function, own);
    auto sharing = std::ranges::find(all, axes, &SharedLoads::axes);
    if (sharing == all.end()) sharing = all.insert(sharing, {axes});
    sharing->arguments.push_back(argument);
    for (Value view : own) sharing->elements += axes.empty() ? 0 : product(function.shape(view));
  }
  std::ranges::stable_sort(all, std::greater<>(), &SharedLoads::elements);
  return all;
}

/// Whether every dot is itself a term. The gradients of different operands then have no work in common.
bool only_multiplies(const Function& terms) {
  std::set<const Op*> dots;
  for (const Op* write : find_all(terms.body, Code::atomic_view))
    dots.insert(dot_of_term(terms, write->as<AtomicView>().data));
  return std::ranges::all_of(find_all(terms.body, Code::dot), [&](const Op* dot) { return dots.contains(dot); });
}

int64_t owned_elements(const Stage& stage) {
  std::vector<SharedLoads> sharings = find_sharings(stage.function, stage.request);
  auto own = std::ranges::find(sharings, stage.serial_axes, &SharedLoads::axes);
  return own == sharings.end() ? 0 : own->elements;
}

/// As a matrix product has them: shallow along the loop, and with as large a sum as the registers hold.
class TileChooser {
 public:
  explicit TileChooser(Stage& stage) : stage_(stage), function_(stage.function) {
    constexpr int64_t ample_shared_bytes = 131072;
    int64_t depth_bytes = stage.request.shared_bytes >= ample_shared_bytes ? 128 : 64, bytes = 2;
    for (const Op* dot : find_all(function_.body, Code::dot)) {
      bytes = std::max<int64_t>(bytes, size_of(function_.dtype(dot->as<Dot>().a)));
      where_ = dot->where;
    }
    depth_ = depth_bytes / bytes;
    most_elements_ = 512 * depth_;
    // Where a dot feeds another, its result and that one's cotangent need registers too.
    widest_ = only_multiplies(function_) ? 256 : 128;
  }

  void run() {
    bool has_depth = false, has_width = false;
    for (auto axis = static_cast<int>(grid_options(function_).extents.size()); axis-- > 0;) {
      std::optional<TileAxis> tiles = find_tile_axis(function_, axis);
      if (!tiles) continue;
      bool is_serial = std::ranges::count(stage_.serial_axes, axis) > 0;
      (is_serial ? has_depth : has_width) = true;
      int64_t extent = is_serial ? depth_for(*tiles) : width_for(*tiles);
      if (extent != tiles->extent) function_ = retiled(function_, axis, extent);
    }
    // An axis of batches has no tiles either, so only the lack of any is worth a remark.
    if (has_depth && has_width) return;
    function_.remark(where_, "this dot's gradient keeps the forward kernel's tiles along ",
                     has_depth ? "its result" : "its sum",
                     ", since no index of the grid or the loop steps by whole tiles along an axis that every operation "
                     "can take in pieces");
  }

 private:
  int64_t depth_for(const TileAxis& tiles) {
    if (tiles.extent % depth_ == 0) return depth_;
    function_.remark(where_, "this dot's gradient sums in steps of ", tiles.extent,
                     ", as the forward kernel's tiles do, since that is no multiple of ", depth_);
    return tiles.extent;
  }

  int64_t width_for(const TileAxis& tiles) {
    constexpr int64_t least_extent = 16;
    int64_t across = owned_elements(stage_) / tiles.extent, extent = tiles.extent;
    auto fits = [&](int64_t width) { return width * across <= most_elements_ && width <= widest_; };
    for (int64_t piece = extent; piece >= least_extent && !fits(extent); --piece) {
      if (piece % least_extent == 0 && tiles.extent % piece == 0) extent = piece;
    }
    while (tiles.can_widen && fits(2 * extent)) extent *= 2;
    if (!fits(extent)) {
      function_.remark(where_, "this dot's gradient may spill registers, since its tiles of ", tiles.extent,
                       " have no divisor that is small enough and a multiple of ", least_extent);
    }
    return extent;
  }

  Stage& stage_;
  Function& function_;
  /// The last dot's line, for remarks.
  SourceLine where_ = find_grid(function_)->where;
  int64_t depth_, most_elements_, widest_;
};

/// A sum's cotangent is in memory as 0 where the sum is absent. So its dots need no edges, and without them the
/// cotangent needs no mask, which would keep TMA from loading it.
void fill_operands(Function& terms) {
  std::vector<int> uses = count_uses(terms);
  std::set<const Op*> dots;
  for (const Op* write : find_all(terms.body, Code::atomic_view)) {
    Value term = write->as<AtomicView>().data;
    const Op* dot = dot_of_term(terms, term);
    while (dot != nullptr && uses[term.id] == 1 && term != dot->result())
      term = terms[term].definition->operands.front();
    if (uses[term.id] == 1) dots.insert(dot);
  }
  edit_in_place(terms, [&](Builder& builder, Op& op) {
    for (int side = 0; side < 2 && dots.contains(&op); ++side) {
      Value& operand = op.operands[side];
      operand = builder.define(Fill{operand, builder.constant(terms.dtype(operand), {})}, Type(terms.type(operand)));
    }
    builder.keep(op);
  });
}

/// Operands that share a dot's work stay in one stage, where all but the largest take atomics.
std::vector<Stage> stages_of_terms(const Function& terms, const Request& request) {
  constexpr int64_t least_share = 16;
  std::vector<SharedLoads> sharings = find_sharings(terms, request);
  bool separates = request.is_deterministic || only_multiplies(terms);
  std::vector<Stage> stages;
  for (const SharedLoads& sharing : sharings) {
    bool is_own = stages.empty() || (separates && sharing.elements * least_share > sharings.front().elements);
    if (is_own) {
      stages.push_back({terms.clone(), request, true, sharing.axes});
      stages.back().request.wanted.assign(request.wanted.size(), false);
    }
    for (int argument : sharing.arguments) (is_own ? stages.back() : stages.front()).request.wanted[argument] = true;
  }
  for (Stage& stage : stages) {
    TileChooser(stage).run();
    fill_operands(stage.function);
  }
  return stages;
}

/// The request for a function that has further sums as its last arguments.
Request with_sums(Request request, size_t sums, bool adds_to_them) {
  if (adds_to_them) request.seeded.assign(request.seeded.size(), false);
  request.wanted.resize(request.wanted.size() + sums, !adds_to_them);
  request.seeded.resize(request.wanted.size(), adds_to_them);
  return request;
}

/// The first loop that sums products and has a gradient, after `skipped` others.
const Op* find_loop_of_dots(const Function& function, const Activity& activity, size_t skipped) {
  std::vector<Op*> loops = find_all(function.body, Code::loop);
  std::erase_if(loops, [&](const Op* op) {
    return op->results.empty() || !activity.is_active(*op) || find_all(op->body(), Code::dot).empty() ||
           !activity.only_sums(*op);
  });
  return skipped < loops.size() ? loops[skipped] : nullptr;
}

/// Cuts the kernel at each loop that it can. The first stage is what is left of it.
std::vector<Stage> cut_at_loops(Stage rest, std::vector<Type>& sums) {
  std::vector<Stage> later;
  for (size_t skipped = 0;;) {
    Activity activity(rest.function, rest.request.wanted, rest.request.seeded);
    const Op* op = find_loop_of_dots(rest.function, activity, skipped);
    if (op == nullptr) break;
    SummingLoop loop(rest.function, activity, *op);
    const char* obstacle = loop.obstacle();
    std::vector<Type> own = obstacle == nullptr ? loop.sums() : std::vector<Type>{};
    std::vector<Stage> stages;
    if (obstacle == nullptr) stages = stages_of_terms(loop.terms(), with_sums(rest.request, own.size(), true));
    if (!stages.empty() && stages.front().serial_axes.empty())
      obstacle =
          "its operands' windows depend on every index of the grid; give the grid an axis for each index of a tile";
    if (obstacle != nullptr)
      rest.function.remark(op->where, "this loop of dots is not exchanged with the grid, since ", obstacle);
    if (obstacle != nullptr || stages.empty()) {
      ++skipped;
      continue;
    }
    rest = {loop.epilogue(), with_sums(rest.request, own.size(), false)};
    sums.insert(sums.end(), own.begin(), own.end());
    std::ranges::move(stages, std::back_inserter(later));
  }
  for (Stage& stage : later) {
    const std::vector<ArgumentTraits>& all = rest.function.signature.arguments;
    std::vector<ArgumentTraits>& own = stage.function.signature.arguments;
    own.insert(own.end(), all.begin() + std::ssize(own), all.end());
    stage.request.wanted.resize(all.size());
    stage.request.seeded.resize(all.size());
  }
  later.insert(later.begin(), std::move(rest));
  return later;
}

/// Leaves each argument wanted only of the stages that give it a gradient. Returns whether any has several.
bool share_out(std::vector<Stage>& stages, size_t arguments) {
  std::set<int> of_first;
  for (const SharedLoads& sharing : find_sharings(stages[0].function, stages[0].request))
    of_first.insert(sharing.arguments.begin(), sharing.arguments.end());
  bool has_several = false;
  for (int i = 0; i < static_cast<int>(arguments); ++i) {
    auto wants_it = [&](const Stage& stage) { return stage.request.wanted[i]; };
    if (!of_first.contains(i) && std::any_of(stages.begin() + 1, stages.end(), wants_it))
      stages[0].request.wanted[i] = false;
    if (std::ranges::count_if(stages, wants_it) < 2) continue;
    for (Stage& stage : stages) stage.added_to.insert(i);
    has_several = true;
  }
  return has_several;
}

void add_exchanged(Function& forward, const Request& request, Stages& stages) {
  passes::simplify_loops(forward);
  std::vector<Type> sums;
  std::vector<Stage> list = cut_at_loops({TraceRewriter(forward).run(), request}, sums);
  forward.remarks = list.front().function.remarks;
  if (list.size() == 1) return;
  if (share_out(list, request.wanted.size()) && request.is_deterministic) {
    return forward.remark(find_grid(forward)->where,
                          "no loop is exchanged with this grid, since a tensor would then get ",
                          "gradients from several kernels, whose sum would not repeat bit for bit");
  }
  stages.list = std::move(list);
  stages.sums = sums;
}

/// The stage that gathers the gradient of a stencil's input. It is empty if the argument is none, or does not need one.
std::optional<Stage> gathering_stage(Function& forward, Request request, int argument) {
  const Op* tap = find_overlapping_window(forward, argument);
  if (tap == nullptr) return std::nullopt;
  request.wanted.assign(request.wanted.size(), false);
  request.wanted[argument] = true;
  Routes before({forward.clone(), request}, false);
  Route::Kind kind = before.of[argument].kind;
  if (kind != Route::Kind::atomics && kind != Route::Kind::fixed_point) return std::nullopt;
  auto give_up = [&](const char* obstacle) {
    forward.remark(tap->where, "this stencil's gradient is not gathered, since ", obstacle);
    return std::nullopt;
  };
  std::variant<Gather, const char*> found = as_gather(forward, argument);
  Gather* gather = std::get_if<Gather>(&found);
  if (gather == nullptr) return give_up(std::get<const char*>(found));
  if (std::ranges::count(before.of, Route::Kind::shadow, &Route::kind) > 0)
    return give_up("the kernel may store an element twice");
  Stage stage{.function = std::move(gather->function), .request = request, .fills_cotangents = gather->is_linear};
  if (Routes(stage, false).of[argument].kind != Route::Kind::stored)
    return give_up("blocks that differ along another axis of the grid may load the same elements");
  return stage;
}

/// Each of a stencil's inputs gets a stage of its own, and is then no longer `wanted` of the kernel itself.
std::vector<Stage> take_gathers(Function& forward, Request& request) {
  std::vector<Stage> gathers;
  for (int argument = 0; argument < std::ssize(request.wanted); ++argument) {
    std::optional<Stage> stage = request.wanted[argument] ? gathering_stage(forward, request, argument) : std::nullopt;
    if (!stage) continue;
    request.wanted[argument] = false;
    gathers.push_back(std::move(*stage));
  }
  return gathers;
}

}  // namespace

Stages::Stages(Function forward, Request request) {
  request.wanted.resize(forward.signature.arguments.size());
  request.seeded.resize(request.wanted.size());
  bool may_cut = !request.is_differentiable && find_grid(forward) != nullptr;
  if (may_cut && !find_all(forward.body, Code::dot).empty()) add_exchanged(forward, request, *this);
  if (!list.empty()) return;
  if (may_cut) list = take_gathers(forward, request);
  list.insert(list.begin(), {std::move(forward), request});
}

}  // namespace tegula::autodiff
