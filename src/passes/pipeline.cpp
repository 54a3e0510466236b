#include "passes/pipeline.h"

#include "ir/rewriter.h"
#include "ir/verifier.h"
#include "passes/edges/resolve_edges.h"
#include "passes/layouts/coalesce_accesses.h"
#include "passes/layouts/defer_reductions.h"
#include "passes/layouts/infer_layouts.h"
#include "passes/layouts/rematerialise.h"
#include "passes/layouts/split_reductions.h"
#include "passes/lower/drop_warnings.h"
#include "passes/lower/free_registers.h"
#include "passes/lower/launch_early.h"
#include "passes/lower/lower.h"
#include "passes/lower/narrow_integers.h"
#include "passes/lower/sink_to_stores.h"
#include "passes/memory/insert_barriers.h"
#include "passes/memory/place_shared.h"
#include "passes/schedule/await_dots.h"
#include "passes/schedule/batch_loads.h"
#include "passes/schedule/combine_atomics.h"
#include "passes/schedule/cut_dots.h"
#include "passes/schedule/group_dots.h"
#include "passes/schedule/hoist_loads.h"
#include "passes/schedule/keep_zeros.h"
#include "passes/schedule/lower_rings.h"
#include "passes/schedule/own_rings.h"
#include "passes/schedule/pack_indices.h"
#include "passes/schedule/ping_pong.h"
#include "passes/schedule/plan_dots.h"
#include "passes/schedule/prefetch_in_loops.h"
#include "passes/schedule/promote_loads.h"
#include "passes/schedule/share_operands.h"
#include "passes/schedule/sink_loads.h"
#include "passes/schedule/specialise_warps.h"
#include "passes/schedule/stage_stores.h"
#include "passes/simplify/approximate.h"
#include "passes/simplify/assume_requirements.h"
#include "passes/simplify/canonical_order.h"
#include "passes/simplify/check_types.h"
#include "passes/simplify/count_iterations.h"
#include "passes/simplify/drop_stand_ins.h"
#include "passes/simplify/drop_trees.h"
#include "passes/simplify/elide_masks.h"
#include "passes/simplify/look_up_indices.h"
#include "passes/simplify/merge_windows.h"
#include "passes/simplify/order_grid.h"
#include "passes/simplify/simplify_dots.h"
#include "passes/simplify/simplify_loops.h"
#include "passes/simplify/unfold_slices.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using ir::Dialect;
using ir::Function;

// These call a pass with the parts of a Compilation that it takes.

template <void (*Change)(Function&)>
void call(Compilation& kernel) {
  Change(kernel.function);
}

template <void (*Change)(Function&, const ir::Target&)>
void call(Compilation& kernel) {
  Change(kernel.function, kernel.target);
}

void call_plan_conversions(Compilation& kernel) { kernel.conversions = plan_conversions(kernel.function); }
void call_build_rings(Compilation& kernel) { kernel.dots = build_rings(kernel.function, kernel.target); }

// Each pass's header says what it does. The comments here say why it stands where it does.
constexpr std::array pass_list{
    // First, since every later pass numbers values and breaks ties in the order of the operations.
    Pass{"order_canonically", Dialect::traced, call<order_canonically>},
    // Before the next pass, which then removes the stand-ins as dead code.
    Pass{"drop_stand_ins", Dialect::traced, call<drop_stand_ins>},
    // Before masks are built, so that equal sizes give one mask, and a known size may give none.
    Pass{"assume_requirements", Dialect::traced, call<assume_requirements>},
    // Before edges are resolved, so that an edge moves with a loop only if the author's address really does.
    Pass{"simplify_loops", Dialect::traced, call<simplify_loops>},
    // While windows still have coordinates, and after induction variables have become multiples of an index.
    Pass{"merge_windows", Dialect::traced, call<merge_windows>},
    // The last pass that every device shares. The device cpu emits C++ from its result.
    Pass{"resolve_edges", Dialect::masked, call<resolve_edges>},

    // While types and lines are still the author's, so that the error names them.
    Pass{"check_types", Dialect::masked, call<check_types>},
    // Before `elide_masks`, which would hide a result's path to its 16-bit store behind a branch.
    Pass{"approximate", Dialect::masked, call<approximate>},
    // After `approximate`, which looks in the trees for the steps that must stay exact.
    Pass{"drop_trees", Dialect::masked, call<drop_trees>},
    // Before the passes that run loads ahead, which only a counted loop allows.
    Pass{"count_iterations", Dialect::masked, call<count_iterations>},
    // Before `specialise_warps`, which turns the grid's order into a persistent loop.
    Pass{"order_grid", Dialect::masked, call<order_grid>},
    // Before any pass that asks whether an address is recomputable.
    Pass{"look_up_indices", Dialect::masked, call<look_up_indices>},
    // Before `elide_masks`, which would put an operand's mask behind a branch.
    Pass{"simplify_dots", Dialect::masked, call<simplify_dots>},
    // While a dot's operands are still plain tiles, which it can transpose.
    Pass{"plan_dots", Dialect::masked, call<plan_dots>},
    // Before layouts, so that both versions of the arithmetic get theirs in the ordinary way.
    Pass{"elide_masks", Dialect::masked, call<elide_masks>},
    // Before layouts, which then keep each patch in one thread because it is sliced.
    Pass{"unfold_slices", Dialect::masked, call<unfold_slices>},
    // It rebuilds the function, which is simplest before there are layouts.
    Pass{"batch_loads", Dialect::masked, call<batch_loads>},
    // It needs the dots' instructions, and must take the producer's loads before the next pass sees them.
    Pass{"build_own_rings", Dialect::masked, call<build_own_rings>},
    // A tile that only dots read then needs no layout, and a first operand in registers gets the one that it must have.
    Pass{"promote_loads", Dialect::masked, call<promote_loads>},

    Pass{"infer_layouts", Dialect::distributed, call<infer_layouts>},
    // Before any pass that counts registers, or looks for reductions between warps.
    Pass{"defer_reductions", Dialect::distributed, call<defer_reductions>},
    // It needs layouts to tell which operands would have to move between warps.
    Pass{"share_operands", Dialect::distributed, call<share_operands>},
    // Before `coalesce_accesses`, which would send the same stores through shared memory with barriers. It knows a
    // dot's layout only while the dot is whole.
    Pass{"stage_stores", Dialect::distributed, call<stage_stores>},
    // These two need layouts to count registers. Pieces are cut last, so that they are not grouped again.
    Pass{"group_dots", Dialect::distributed, call<group_dots>},
    Pass{"cut_dots", Dialect::distributed, call<cut_dots>},
    // It compares each access's cost in the inferred layout with that in a better one.
    Pass{"coalesce_accesses", Dialect::distributed, call<coalesce_accesses>},
    // It needs layouts to count registers, and must see the author's loads before conversions add their own.
    Pass{"hoist_loads", Dialect::distributed, call<hoist_loads>},
    // It finds what is alive across a `reduce`, which the next pass takes apart.
    Pass{"rematerialise", Dialect::distributed, call<rematerialise>},
    // The partial results reach the other warps by a conversion, which the next pass plans like any other.
    Pass{"split_reductions", Dialect::distributed, call<split_reductions>},
    // After every pass that adds a conversion.
    Pass{"plan_conversions", Dialect::distributed, call_plan_conversions},

    // After the passes that look for the grid at the top of the function, since this puts it in a loop.
    Pass{"combine_atomics", Dialect::distributed, call<combine_atomics>},
    // After the passes that move branches, and before each stage's last reader is looked for.
    Pass{"sink_loads", Dialect::distributed, call<sink_loads>},
    // The stages get whatever shared memory the conversions' buffers have left.
    Pass{"build_rings", Dialect::distributed, call_build_rings},
    // While each `produce` still stands in the author's loop.
    Pass{"keep_zeros", Dialect::distributed, call<keep_zeros>},
    // While the kernel is still one sequence, in which each release follows its stage's last use.
    Pass{"await_dots", Dialect::distributed, call<await_dots>},
    // These two move each `produce` ahead of its `take`: into an earlier iteration, or into other warps.
    Pass{"prefetch_in_loops", Dialect::distributed, call<prefetch_in_loops>},
    Pass{"specialise_warps", Dialect::distributed, call<specialise_warps>},
    // After every pass that adds a shared buffer.
    Pass{"place_shared", Dialect::distributed, call<place_shared>},
    // Two buffers that were given the same memory need a barrier between them, so this needs their offsets.
    Pass{"insert_barriers", Dialect::distributed, call<insert_barriers>},
    // It must not be applied to a loop that has a barrier, so all of those must be in place.
    Pass{"ping_pong", Dialect::distributed, call<ping_pong>},
    // After `ping_pong`, which must see where stages are taken and released.
    Pass{"lower_rings", Dialect::distributed, call<lower_rings>},
    // It needs to know whether the block has shared memory.
    Pass{"pack_indices", Dialect::distributed, call<pack_indices>},

    Pass{"lower", Dialect::threads, call<lower>},
    // One thread's offsets have much tighter ranges than a whole tile's.
    Pass{"narrow_integers", Dialect::threads, call<narrow_integers>},
    // After the last pass that rebuilds the function, which would hoist the values back.
    Pass{"sink_to_stores", Dialect::threads, call<sink_to_stores>},
    // The simulator skips this pass. It comes so late that the GPU's program differs in nothing else.
    Pass{"drop_warnings", Dialect::threads, call<drop_warnings>},
    // It counts the loads that the GPU's program ends up with.
    Pass{"free_registers", Dialect::threads, call<free_registers>},
    // Last, so that no pass moves an access above its wait.
    Pass{"launch_early", Dialect::threads, call<launch_early>},
};

/// The passes up to and including `last`, and those after it.
std::span<const Pass> passes_until(std::string_view last) { return {pass_list.data(), &pass_named(last) + 1}; }
std::span<const Pass> passes_after(std::string_view last) { return all_passes().subspan(passes_until(last).size()); }

/// The last pass that every device shares.
constexpr std::string_view last_common_pass = "resolve_edges";

Compiled compile_as_it_is(Function masked, const ir::Target& target, const CompileOptions& options) {
  Compilation kernel{std::move(masked), target};
  std::optional<Function> tiles;
  for (const Pass& pass : passes_after(last_common_pass)) {
    if (pass.name == "lower") tiles = kernel.function.clone();
    if (pass.name != "drop_warnings" || !options.keeps_warnings) pass.run(kernel);
  }
  return {std::move(tiles).value(), std::move(kernel.function), std::move(kernel.conversions), std::move(kernel.dots)};
}

}  // namespace

void Pass::run(Compilation& kernel) const {
  change(kernel);
  for (ir::Remark& remark : kernel.function.remarks) {
    if (remark.pass.empty()) remark.pass = name;
  }
  // The verifier costs little beside NVRTC, so it always runs.
  verify(kernel.function, gives, name);
}

std::span<const Pass> all_passes() { return pass_list; }

const Pass& pass_named(std::string_view name) {
  for (const Pass& pass : pass_list) {
    if (pass.name == name) return pass;
  }
  std::vector<std::string> names;
  names.reserve(all_passes().size());
  for (const Pass& pass : pass_list) names.emplace_back(pass.name);
  fail("there is no pass named '", name, "'; the passes, in order, are ", joined(names, ", "));
}

Prepared prepare(Function traced) {
  Compilation kernel{std::move(traced)};
  pass_list.front().run(kernel);
  Function ordered = kernel.function.clone(), simplified = ir::Rewriter(ordered).run();
  for (const Pass& pass : passes_until(last_common_pass).subspan(1)) pass.run(kernel);
  return {std::move(ordered), std::move(simplified), std::move(kernel.function)};
}

Compiled compile(const Function& masked, const ir::Target& target, const CompileOptions& options) {
  try {
    return compile_as_it_is(masked.clone(), target, options);
  } catch (const ir::OutOfSharedMemory&) {
    // The passes spend shared memory on speed before they know how much the others need. A kernel is refused only if it
    // does not fit without that.
    Function frugal = masked.clone();
    frugal.schedule.is_frugal = true;
    return compile_as_it_is(std::move(frugal), target, options);
  }
}

Function compile_until(const Pass& last, const Function& traced, const ir::Target& target, bool is_frugal) {
  Compilation kernel{traced.clone(), target};
  kernel.function.schedule.is_frugal = is_frugal;
  for (const Pass& pass : passes_until(last.name)) pass.run(kernel);
  return std::move(kernel.function);
}

}  // namespace tegula::passes
