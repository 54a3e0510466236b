#include "autodiff/routes.h"

#include <algorithm>

#include "autodiff/bytes.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/views.h"
#include "support/numbers.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

struct Accesses {
  std::vector<const Op*> loads, writes;
};

std::map<Value, Accesses> accesses_by_memory(const Function& function) {
  std::map<Value, Accesses> all;
  walk(function.body, [&](const Op& op) {
    if (op.code != Code::load_view && effect_of(op.code) != Effect::writes) return;
    Accesses& own = all[memory_of_access(function, op)];
    (op.code == Code::load_view ? own.loads : own.writes).push_back(&op);
  });
  return all;
}

bool any_sees_writes(const Function& function, const Accesses& accesses) {
  return std::ranges::any_of(accesses.loads,
                             [&](const Op* load) { return may_see_writes(function, *load, accesses.writes); });
}

std::set<const Op*> find_unrepeatable(const Function& by_blocks, const Function& forward) {
  // The loop over the serial axes hides that its iterations were blocks, which cannot see each other's stores.
  std::set<std::optional<int>> unseen;
  for (const auto& [memory, accesses] : accesses_by_memory(by_blocks)) {
    if (!any_sees_writes(by_blocks, accesses)) unseen.insert(argument_number(by_blocks, memory));
  }
  std::set<const Op*> found;
  for (const auto& [memory, accesses] : accesses_by_memory(forward)) {
    std::optional<int> argument = argument_number(forward, memory);
    found.insert(accesses.writes.begin(), accesses.writes.end());
    if (accesses.writes.empty() || (argument && unseen.contains(argument))) continue;
    for (const Op* load : accesses.loads) {
      if (!argument || may_see_writes(forward, *load, accesses.writes)) found.insert(load);
    }
  }
  return found;
}

/// Whether each of the argument's active loads has moved out of the loop over the serial axes.
bool is_loaded_once(const Function& serial, const Activity& activity, int argument) {
  const std::vector<Op*>& outside = block_region(serial).ops;
  return std::ranges::all_of(find_all(serial.body, Code::load_view), [&](const Op* load) {
    return argument_number(serial, memory_of_access(serial, *load)) != argument ||
           !activity.is_active(load->result()) || std::ranges::count(outside, load) > 0;
  });
}

void note_strides_and_textures(const Function& function, std::vector<Route>& routes) {
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::sample) routes[function.definition<Argument>(op.as<Sample>().memory).argument].is_read = true;
    Values others = op.operands;
    if (op.results.size() == 1 && function.type(op.result()).space == Space::view) {
      std::optional<int> argument = argument_number(function, memory_of_view(function, op.result()));
      if (argument && !follows_axes(op)) routes[*argument].keeps_strides = true;
      if (follows_axes(op)) others = op.as<View>().coordinates;
    }
    for (const Region& region : op.regions) others.insert(others.end(), region.yields.begin(), region.yields.end());
    for (Value value : others) {
      if (auto stride = function.match<ArgumentAxis>(value, Code::stride))
        routes[stride->argument].keeps_strides = true;
    }
  });
}

/// Whether each element is stored at most once, or is only added to.
bool writes_once(const Function& function, const std::vector<const Op*>& writes) {
  auto is_atomic = [](const Op* op) { return op->code == Code::atomic_view; };
  auto adds = [&](const Op* op) { return is_atomic(op) && op->as<AtomicView>().kind == Atomic::add; };
  if (std::ranges::any_of(writes, is_atomic)) return std::ranges::all_of(writes, adds);
  std::optional<Footprint> footprint = find_footprint(function, writes);
  return footprint && footprint->ignored_axes.empty();
}

Route::Kind route_of_written(const Function& function, const Accesses& accesses, bool is_wanted) {
  if (!writes_once(function, accesses.writes) || any_sees_writes(function, accesses)) return Route::Kind::shadow;
  if (!is_wanted) return Route::Kind::loaded;
  std::map<const Op*, const Op*> owners = find_owners(function);
  auto is_stored_after = [&](const Op* load) {
    return owners.at(load)->code != Code::branch && std::ranges::any_of(accesses.writes, [&](const Op* store) {
             return accessed_memory(*load) == accessed_memory(*store) && owners.at(load) == owners.at(store);
           });
  };
  bool stores = accesses.writes.front()->code == Code::store_view;
  return stores && std::ranges::all_of(accesses.loads, is_stored_after) ? Route::Kind::replaced : Route::Kind::shadow;
}

/// Blocks that wait for each other would have to do so in the opposite order.
void refuse_fences(const Function& function) {
  for (const Op* fence : find_all(function.body, Code::acquire_fence))
    fail_at(fence->where, "no gradient is derived for values that pass between blocks; split the kernel in two");
}

/// Makes the route `accumulated` if the loads are those of several passes over a block's own elements.
bool take_as_passes(const Function& function, const std::vector<const Op*>& loads, Route& route) {
  std::map<const Op*, const Op*> owners = find_owners(function);
  std::vector<std::vector<const Op*>> passes;
  for (const Op* load : loads) {
    const Op* loop = owners.at(load);
    if (loop->code != Code::loop || owners.at(loop)->code != Code::grid) return false;
    if (passes.empty() || owners.at(passes.back().front()) != loop) passes.emplace_back();
    passes.back().push_back(load);
  }
  std::optional<Footprint> footprint;
  for (const std::vector<const Op*>& pass : passes) {
    footprint = find_footprint(function, pass);
    if (!footprint) return false;
  }
  if (!footprint || !are_private_to_blocks(function, loads)) return false;
  route.kind = Route::Kind::accumulated;
  route.reaches = footprint->reaches;
  return true;
}

/// The gradient of a long row waits at twice as many reductions as its forward kernel, and holds twice as much. Too few
/// such blocks fit to keep memory busy, so each should take many rows, and load them ahead.
bool gains_by_streaming(const Function& function, std::vector<Remark>& remarks) {
  constexpr int64_t least_bytes = 8192, most_bytes = 32768;
  const Region& block = block_region(function);
  std::vector<Op*> reductions = find_all(block, Code::reduce);
  int64_t bytes = bytes_moved(function, block);
  // With shorter rows, or fewer waits, enough blocks fit as they are. Dots have a pipeline of their own.
  if (reductions.size() < 2 || bytes < least_bytes || !find_all(block, Code::dot).empty()) return false;
  auto is_plain = [](const Op* op) { return op->regions.empty() && op->code != Code::atomic_view; };
  bool are_plain = std::ranges::all_of(block.ops, is_plain);
  if (are_plain && bytes <= most_bytes) return true;
  std::string reason = are_plain ? cat("a block moves ", bytes, " bytes, and the limit is ", most_bytes)
                                 : "the kernel has a loop, a branch or atomics";
  remarks.push_back({reductions.front()->where,
                     "the gradient does not load later rows while it waits for this reduction, since " + reason});
  return false;
}

/// For loads that would take atomics: the ranges that let them be stores instead, if they are of ragged rows.
std::optional<Segments> segments_to_store(const Function& function, const Request& request,
                                          const std::vector<const Op*>& loads, std::vector<Remark>& remarks) {
  auto ragged = std::ranges::find_if(loads, [&](const Op* load) { return is_in_segment(function, *load); });
  if (ragged == loads.end() || request.is_differentiable) return std::nullopt;
  auto give_up = [&](const char* reason) {
    remarks.push_back({(*ragged)->where, cat("the gradient of these ragged rows is not stored, since ", reason)});
    return std::nullopt;
  };
  if (request.is_deterministic) return give_up("it must repeat bit for bit even if they overlap");
  // Beside dots, atomics go through TMA and cost little.
  if (!find_all(function.body, Code::dot).empty())
    return give_up("a second way out would take shared memory from the dots");
  if (std::optional<Segments> segments = find_segments(function, loads)) return segments;
  return give_up(
      "the loads do not take each element once from one range, whose bounds are scalars that follow from one index "
      "of the grid");
}

std::vector<Route> choose_routes(const Stage& stage, const Function& function, SerialAxes& serial,
                                 std::vector<Remark>& remarks) {
  const Request& request = stage.request;
  Activity activity(function, request.wanted, request.seeded);
  std::vector<Route> routes(request.wanted.size());
  note_strides_and_textures(function, routes);
  // For each set of ignored axes: the arguments that ignore it, and how many elements a block loads from them.
  std::map<Shape, std::pair<int64_t, std::vector<int>>> shared;
  for (auto& [memory, accesses] : accesses_by_memory(function)) {
    std::optional<int> argument = argument_number(function, memory);
    if (!argument) continue;
    Route& route = routes[*argument];
    route.is_read = route.is_read || !accesses.loads.empty();
    std::erase_if(accesses.loads, [&](const Op* load) { return !activity.is_active(load->result()); });
    if (!activity.is_active(memory)) continue;
    if (!accesses.writes.empty()) {
      if (!accesses.loads.empty()) refuse_fences(function);
      route.kind = route_of_written(function, accesses, request.wanted[*argument]);
      if (!request.seeded[*argument]) route.kind = Route::Kind::shadow;
      continue;
    }
    route.kind = request.is_deterministic ? Route::Kind::fixed_point : Route::Kind::atomics;
    if (stage.added_to.contains(*argument)) continue;
    std::optional<Footprint> footprint = find_footprint(function, accesses.loads);
    if (!footprint && !request.is_differentiable && take_as_passes(function, accesses.loads, route)) continue;
    if (!footprint) {
      route.segments = segments_to_store(function, request, accesses.loads, remarks);
      continue;
    }
    route.reaches = footprint->reaches;
    if (footprint->ignored_axes.empty()) {
      route.kind = Route::Kind::stored;
    } else if (!route.keeps_strides && function.signature.arguments[*argument].rank < max_rank) {
      auto& [elements, arguments] = shared[footprint->ignored_axes];
      for (const Op* load : accesses.loads) elements += product(function.shape(load->result()));
      arguments.push_back(*argument);
    }
  }
  auto largest = stage.has_serial_axes
                     ? shared.try_emplace(stage.serial_axes).first
                     : std::ranges::max_element(shared, {}, [](const auto& each) { return each.second.first; });
  if (stage.has_serial_axes) serial.axes = stage.serial_axes;
  if (largest != shared.end()) {
    Function trial = normal_form(stage.function, request.wanted, {largest->first, false, serial.peels_loops});
    Activity in_trial(trial, request.wanted, request.seeded);
    for (int argument : largest->second.second) {
      if (!is_loaded_once(trial, in_trial, argument)) continue;
      routes[argument].kind = serial.has_parts ? Route::Kind::parts : Route::Kind::stored;
      serial.axes = largest->first;
    }
  }
  bool streams = serial.axes.empty() && !request.is_differentiable && gains_by_streaming(function, remarks);
  for (int axis = 0; streams && axis < std::ssize(grid_options(function).extents); ++axis) serial.axes.push_back(axis);
  serial.has_parts = serial.has_parts && (streams || std::ranges::count(routes, Route::Kind::parts, &Route::kind) > 0);
  return routes;
}

}  // namespace

Routes::Routes(const Stage& stage, bool has_parts)
    : request(stage.request),
      fills_cotangents(stage.fills_cotangents),
      by_blocks(normal_form(stage.function, request.wanted)),
      serial{{}, has_parts, stage.has_serial_axes},
      of(choose_routes(stage, by_blocks, serial, remarks)),
      forward(normal_form(stage.function, request.wanted, serial)),
      activity(forward, request.wanted, request.seeded),
      unrepeatable(find_unrepeatable(by_blocks, forward)) {}

}  // namespace tegula::autodiff
