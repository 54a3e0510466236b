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
  const Op& grid = *find_grid(function);
  std::vector<SharedLoads> all;
  for (const auto& [argument, own] : views) {
    std::set<Value> sources = sources_of(function, own);
    Shape axes;
    for (int axis = 0; axis < std::ssize(grid.body().arguments); ++axis) {
      bool is_single = function.constant(grid.as<Grid>().extents[axis]) == Number{1};
      if (!is_single && !sources.contains(grid.body().arguments[axis])) axes.push_back(axis);
    }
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
void choose_tiles(Stage& stage) {
  constexpr int64_t depth_bytes = 128, sum_bytes = 65536, least_extent = 64;
  Function& function = stage.function;
  int64_t bytes = 2;
  for (const Op* dot : find_all(function.body, Code::dot))
    bytes = std::max<int64_t>(bytes, size_of(function.dtype(dot->as<Dot>().a)));
  int64_t depth = depth_bytes / bytes, most_elements = sum_bytes / bytes;
  // Where a dot feeds another, its result and that one's cotangent need registers too.
  int64_t widest = only_multiplies(function) ? 256 : 128;
  for (auto axis = static_cast<int>(grid_options(function).extents.size()); axis-- > 0;) {
    std::optional<TileAxis> tiles = find_tile_axis(function, axis);
    if (!tiles) continue;
    int64_t extent = tiles->extent;
    if (std::ranges::count(stage.serial_axes, axis) > 0) {
      if (extent % depth == 0) extent = depth;
    } else {
      int64_t across = owned_elements(stage) / extent;
      while (extent * across > most_elements && extent % (2 * least_extent) == 0) extent /= 2;
      while (tiles->can_widen && 2 * extent * across <= most_elements && 2 * extent <= widest) extent *= 2;
    }
    if (extent != tiles->extent) function = retiled(function, axis, extent);
  }
}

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
    choose_tiles(stage);
    fill_operands(stage.function);
  }
  return stages;
}

/// Returns why it cannot, or else null.
const char* exchange(const SummingLoop& loop, const Request& request, Stages& stages) {
  if (loop.obstacle() != nullptr) return loop.obstacle();
  Request of_epilogue = request, of_terms = request;
  size_t count = request.wanted.size() + loop.sums().size();
  of_epilogue.wanted.resize(count, true);
  of_epilogue.seeded.resize(count, false);
  of_terms.wanted.resize(count, false);
  of_terms.seeded.assign(request.seeded.size(), false);
  of_terms.seeded.resize(count, true);
  Function epilogue = loop.epilogue();
  std::vector<Stage> later = stages_of_terms(loop.terms(), of_terms);
  if (later.empty() || later.front().serial_axes.empty()) return nullptr;
  for (const SharedLoads& sharing : find_sharings(epilogue, of_epilogue)) {
    for (int argument : sharing.arguments) {
      if (std::ranges::any_of(later, [&](const Stage& stage) { return stage.request.wanted[argument]; }))
        return "a tensor gets a gradient both from it and from the code around it";
    }
  }
  for (const Stage& stage : later) {
    for (size_t i = 0; i < request.wanted.size(); ++i)
      of_epilogue.wanted[i] = of_epilogue.wanted[i] && !stage.request.wanted[i];
  }
  stages.list.push_back({std::move(epilogue), of_epilogue});
  std::ranges::move(later, std::back_inserter(stages.list));
  stages.sums = loop.sums();
  return nullptr;
}

void add_exchanged(Function& forward, const Request& request, Stages& stages) {
  passes::simplify_loops(forward);
  forward = TraceRewriter(forward).run();
  Activity activity(forward, request.wanted, request.seeded);
  std::vector<Op*> loops = block_region(forward).ops;
  std::erase_if(loops, [&](const Op* op) {
    return op->code != Code::loop || !activity.is_active(*op) || find_all(op->body(), Code::dot).empty() ||
           !activity.only_sums(*op);
  });
  for (const Op* loop : loops) {
    const char* obstacle =
        loops.size() > 1 ? "the kernel has several such loops" : exchange({forward, activity, *loop}, request, stages);
    if (obstacle != nullptr)
      forward.remark(loop->where, "this loop of dots is not exchanged with the grid, since ", obstacle);
  }
}

/// Each of a stencil's inputs gets a stage of its own, and is then no longer `wanted` of the kernel itself.
std::vector<Stage> take_gathers(const Function& forward, Request& request) {
  std::vector<Stage> gathers;
  for (int argument = 0; argument < std::ssize(request.wanted); ++argument) {
    std::optional<Gather> gather = request.wanted[argument] ? as_gather(forward, argument) : std::nullopt;
    if (!gather) continue;
    Request alone = request;
    alone.wanted.assign(request.wanted.size(), false);
    alone.wanted[argument] = true;
    Stage stage{.function = std::move(gather->function), .request = alone, .fills_cotangents = gather->is_linear};
    Routes before({forward.clone(), alone}, false);
    if (before.of[argument].kind == Route::Kind::stored ||
        std::ranges::count(before.of, Route::Kind::shadow, &Route::kind) > 0 ||
        Routes(stage, false).of[argument].kind != Route::Kind::stored)
      continue;
    request.wanted[argument] = false;
    gathers.push_back(std::move(stage));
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
