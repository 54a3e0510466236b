#include "passes/pipeline.h"

#include "ir/rewriter.h"
#include "ir/verifier.h"
#include "passes/edges/resolve_edges.h"
#include "passes/layouts/coalesce_accesses.h"
#include "passes/layouts/infer_layouts.h"
#include "passes/layouts/rematerialise.h"
#include "passes/layouts/split_reductions.h"
#include "passes/lower/drop_warnings.h"
#include "passes/lower/free_registers.h"
#include "passes/lower/lower.h"
#include "passes/lower/narrow_integers.h"
#include "passes/lower/sink_to_stores.h"
#include "passes/memory/insert_barriers.h"
#include "passes/memory/place_shared.h"
#include "passes/schedule/hoist_loads.h"
#include "passes/schedule/ping_pong.h"
#include "passes/schedule/plan_dots.h"
#include "passes/simplify/approximate.h"
#include "passes/simplify/assume_requirements.h"
#include "passes/simplify/canonical_order.h"
#include "passes/simplify/check_types.h"
#include "passes/simplify/elide_masks.h"
#include "passes/simplify/order_grid.h"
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
void call_pipeline_loads(Compilation& kernel) { kernel.dots = pipeline_loads(kernel.function, kernel.target); }

// Each pass's header says what it does. The comments here say why it stands where it does.
constexpr std::array pass_list{
    // First, since every later pass numbers values and breaks ties in the order of the operations.
    Pass{"order_canonically", Dialect::traced, call<order_canonically>},
    // Before masks are built, so that equal sizes give one mask, and a known size may give none.
    Pass{"assume_requirements", Dialect::traced, call<assume_requirements>},
    // The last pass that every device shares. The device cpu emits C++ from its result.
    Pass{"resolve_edges", Dialect::masked, call<resolve_edges>},

    // While types and lines are still the author's, so that the error names them.
    Pass{"check_types", Dialect::masked, call<check_types>},
    // Before `elide_masks`, which would hide a result's path to its 16-bit store behind a branch.
    Pass{"approximate", Dialect::masked, call<approximate>},
    // Before `pipeline_loads`, which turns the grid's order into a persistent loop.
    Pass{"order_grid", Dialect::masked, call<order_grid>},
    // Before layouts, so that both versions of the arithmetic get theirs in the ordinary way.
    Pass{"elide_masks", Dialect::masked, call<elide_masks>},

    // The tensor cores dictate the layouts of a dot's tiles, so those are pinned before any other is chosen.
    Pass{"plan_dots", Dialect::masked, call<plan_dots>},
    Pass{"infer_layouts", Dialect::distributed, call<infer_layouts>},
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

    // The stages get whatever shared memory the conversions' buffers have left.
    Pass{"pipeline_loads", Dialect::distributed, call_pipeline_loads},
    // After every pass that adds a shared buffer.
    Pass{"place_shared", Dialect::distributed, call<place_shared>},
    // Two buffers that were given the same memory need a barrier between them, so this needs their offsets.
    Pass{"insert_barriers", Dialect::distributed, call<insert_barriers>},
    // It must not be applied to a loop that has a barrier, so all of those must be in place.
    Pass{"ping_pong", Dialect::distributed, call<ping_pong>},

    Pass{"lower", Dialect::threads, call<lower>},
    // One thread's offsets have much tighter ranges than a whole tile's.
    Pass{"narrow_integers", Dialect::threads, call<narrow_integers>},
    // After the last pass that rebuilds the function, which would hoist the values back.
    Pass{"sink_to_stores", Dialect::threads, call<sink_to_stores>},
    // The simulator skips this pass. It comes so late that the GPU's program differs in nothing else.
    Pass{"drop_warnings", Dialect::threads, call<drop_warnings>},
    // It counts the loads that the GPU's program ends up with.
    Pass{"free_registers", Dialect::threads, call<free_registers>},
};

/// The passes up to and including `last`, and those after it.
std::span<const Pass> passes_until(std::string_view last) { return {pass_list.data(), &pass_named(last) + 1}; }
std::span<const Pass> passes_after(std::string_view last) { return all_passes().subspan(passes_until(last).size()); }

/// The last pass that every device shares.
constexpr std::string_view last_common_pass = "resolve_edges";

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
  Compilation kernel{masked.clone(), target};
  std::optional<Function> tiles;
  for (const Pass& pass : passes_after(last_common_pass)) {
    if (pass.name == "lower") tiles = kernel.function.clone();
    if (pass.name != "drop_warnings" || !options.keeps_warnings) pass.run(kernel);
  }
  return {std::move(tiles).value(), std::move(kernel.function), std::move(kernel.conversions), std::move(kernel.dots)};
}

Function compile_until(const Pass& last, const Function& traced, const ir::Target& target) {
  Compilation kernel{traced.clone(), target};
  for (const Pass& pass : passes_until(last.name)) pass.run(kernel);
  return std::move(kernel.function);
}

}  // namespace tegula::passes
