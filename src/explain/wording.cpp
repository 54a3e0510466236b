#include "explain/wording.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::detail {

std::string method_of(const passes::ConversionNote& note) {
  if (note.conversion.method == passes::Method::shuffle) return "by shuffles";
  const Shape &shape = note.from.shape(), &order = note.conversion.order;
  Shape strides = permuted(dense_strides(permuted(shape, order)), inverse_permutation(order));
  Layout packed(Tuple(std::vector<Tuple>(shape.begin(), shape.end())),
                Tuple(std::vector<Tuple>(strides.begin(), strides.end())));
  return cat("through shared memory laid out as ", Layout(note.conversion.swizzle, 0, packed));
}

std::string unit_of(const passes::DotNote& note) {
  return note.unit == ir::DotUnit::fma ? "fma" : note.unit == ir::DotUnit::mma ? "mma.sync" : "wgmma";
}

std::string source_of(const passes::DotNote& note, int side) {
  int64_t stages = note.stages[side];
  if (stages == 0) return "registers";
  return cat(note.by_tma[side] ? "TMA, " : "copied, ", stages, stages == 1 ? " stage" : " stages");
}

std::vector<LaidOutTile> tiles_of(const Explanation& explanation) {
  const ir::Function& function = explanation.compiled.tiles;
  std::set<const ir::Op*> per_thread = thread_level_ops(function);
  std::set<std::string> seen;
  std::vector<LaidOutTile> tiles;
  walk(function.body, [&](const ir::Op& op) {
    if (per_thread.contains(&op) || !op.regions.empty()) return;
    for (ir::Value value : is_access(op.code) ? ir::Values{ir::Access(op).data} : op.results) {
      const std::optional<Distribution>& held = function[value].distribution;
      if (held && seen.insert(cat(op.where.file, ':', op.where.line, held->shape(), *held)).second)
        tiles.push_back({op.where, function.dtype(value), *held});
    }
  });
  return tiles;
}

}  // namespace tegula::detail
