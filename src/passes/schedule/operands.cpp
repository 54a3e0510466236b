#include "passes/schedule/operands.h"

#include <algorithm>

#include "ir/movement.h"
#include "ir/tma.h"
#include "passes/analysis/access_pattern.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

bool Loaded::suits_wgmma(const Function& function, int side) const {
  return load != nullptr && (inner == 1 - side || tensor_cores_transpose(function.dtype(load->result())));
}

Loaded trace_to_load(const Function& function, Value operand, const std::vector<Contiguity>& contiguity,
                     const std::set<Value>& inputs) {
  const Op* op = function[operand].definition;
  if (op == nullptr) return {};
  if (op->code == Code::permute || op->code == Code::reshape) {
    Loaded loaded = trace_to_load(function, source_of(*op), contiguity, inputs);
    if (loaded.load == nullptr) return {};
    if (op->code == Code::permute) {
      loaded.inner = static_cast<int>(inverse_permutation(op->as<Permute>().axes)[loaded.inner]);
      return loaded;
    }
    int inner = 0;
    for (const AxisGroup& group : reshape_groups(function.shape(source_of(*op)), function.shape(operand))) {
      if (std::ranges::count(group.from, loaded.inner) > 0) inner = group.to.back();
    }
    loaded.inner = inner;
    return loaded;
  }
  if (auto slot = function.match<Slot>(operand)) {
    for (const Op* put : find_all(function.body, Code::put)) {
      if (put->as<Put>().ring == function.definition<Take>(slot->stage).ring)
        return trace_to_load(function, put->as<Put>().tiles[slot->index], contiguity, inputs);
    }
  }
  auto load = function.match<Load>(operand);
  if (!load || !inputs.contains(load->memory) || function.shape(operand).empty()) return {};
  if (!function[load->offsets].recomputable || !function[load->mask].recomputable) return {};
  AccessPattern pattern = AccessPattern::of(function, *op, contiguity);
  return {op, pattern.axes_by_stride()[0],
          load->tma || pattern.vector_width() * pattern.element_bytes >= least_cp_async_bytes};
}

SharedFormat OperandUse::format(const Function& function, DType dtype, int inner) const {
  SharedFormat seen = Fragments(function, *dot).format(side, dtype, is_transposed ? 1 - inner : inner);
  return is_transposed ? seen.transposed() : seen;
}

void add_use(const Function& function, OperandUses& uses, Value matrix, int inner, const OperandUse& use) {
  uses[{matrix, use.format(function, function.dtype(matrix), inner).inner}].push_back(use);
}

SharedFormat format_for(const Function& function, const OperandKey& key, const std::vector<OperandUse>& uses) {
  auto [matrix, inner] = key;
  SharedFormat common{function.dtype(matrix), function.shape(matrix), inner, most_row_bytes};
  for (const OperandUse& use : uses) {
    SharedFormat own = use.format(function, common.dtype, inner);
    for (int axis = 0; axis < 2; ++axis) common.shape[axis] = std::max(common.shape[axis], own.shape[axis]);
    common.row_bytes = std::min(common.row_bytes, own.row_bytes);
  }
  return common;
}

void use_shared_tile(Builder& builder, Value tile, const std::vector<OperandUse>& uses) {
  Type transposed = SharedFormat::of(builder.function, tile).transposed().type();
  for (const OperandUse& use : uses) {
    Value operand = use.is_transposed ? builder.intern(TransposedTile{tile}, transposed) : tile;
    use.dot->edit<Dot>([&](Dot& dot) { dot.operand(use.side) = operand; });
  }
}

}  // namespace tegula::passes
