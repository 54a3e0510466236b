#include "passes/pipeline.h"

#include "ir/rewriter.h"
#include "ir/verifier.h"
#include "passes/approximate.h"
#include "passes/assume_requirements.h"
#include "passes/canonical_order.h"
#include "passes/dots/plan_dots.h"
#include "passes/dots/take_turns.h"
#include "passes/drop_warnings.h"
#include "passes/hoist_loads.h"
#include "passes/infer/infer_layouts.h"
#include "passes/infer/stage_accesses.h"
#include "passes/insert_barriers.h"
#include "passes/lower/lower.h"
#include "passes/narrow_integers.h"
#include "passes/order_grid.h"
#include "passes/place_shared.h"
#include "passes/resolve_edges.h"
#include "passes/spare_masks.h"
#include "passes/spare_registers.h"
#include "passes/split_reductions.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {

using ir::Function;
using ir::Stage;

namespace {

void check_types(const Function& function, const ir::Target& target) {
  walk(function.body, [&](const ir::Op& op) {
    bool computes = op.code == ir::Code::cast || op.code == ir::Code::dot;
    if (target.fp8 || !computes || !(is_fp8(function.dtype(op.operands[0])) || is_fp8(function.dtype(op.result()))))
      return;
    fail_at(op.where, "8-bit floats need sm_89 or later, not ", target.name);
  });
}

}  // namespace

// The verifier costs little beside NVRTC, so it always runs.

Prepared prepare(Function traced) {
  order_canonically(traced);
  verify(traced, Stage::traced);
  Function simplified = ir::Rewriter(traced).run();
  Function assumed = assume_requirements(traced, simplified);
  verify(assumed, Stage::traced);
  Function masked = resolve_edges(assumed);
  verify(masked, Stage::masked);
  return {std::move(traced), std::move(simplified), std::move(masked)};
}

Compiled compile(const Function& masked, const ir::Target& target, const CompileOptions& options) {
  check_types(masked, target);
  Function tiles = approximate(masked);
  order_grid(tiles);
  spare_masks(tiles);
  verify(tiles, Stage::masked);

  plan_dots(tiles, target);
  infer_layouts(tiles, target);
  stage_accesses(tiles);
  verify(tiles, Stage::distributed);

  hoist_loads(tiles);
  spare_registers(tiles, target);
  split_reductions(tiles);
  std::vector<ConversionNote> conversions = plan_conversions(tiles);
  std::vector<DotNote> dots = feed_dots(tiles, target);
  place_shared(tiles, target);
  insert_barriers(tiles);
  take_turns(tiles);
  verify(tiles, Stage::distributed);

  Function lowered = lower(tiles, target);
  verify(lowered, Stage::threads);
  Function threads = narrow_integers(lowered);
  finish_vector_by_vector(threads);
  if (!options.keeps_warnings) drop_warnings(threads);
  verify(threads, Stage::threads);
  return {std::move(tiles), std::move(threads), std::move(conversions), std::move(dots)};
}

}  // namespace tegula::passes
