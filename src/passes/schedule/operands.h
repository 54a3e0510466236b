// Where a dot's operands come from, and the format in shared memory that suits all the dots that read one tile.
#pragma once

#include "ir/fragments.h"
#include "passes/analysis/contiguity.h"

namespace tegula::passes {

/// An operand that is a load from an input at recomputable addresses, but for changes of shape. A tile from an author's
/// ring counts as the load that was first put there.
struct Loaded {
  const ir::Op* load = nullptr;
  /// The operand's axis along which memory is most nearly contiguous.
  int inner = 1;
  /// Whether TMA or cp.async can copy it. They cannot move elements of 1 or 2 bytes singly.
  bool copies_asynchronously = false;

  /// Whether wgmma can read a plain copy of it as operand `side`. It transposes only 16-bit elements.
  bool suits_wgmma(const ir::Function& function, int side) const;
};

/// Its `load` is null if `operand` is anything else.
Loaded trace_to_load(const ir::Function& function, ir::Value operand, const std::vector<Contiguity>& contiguity,
                     const std::set<ir::Value>& inputs);

/// One dot's use of a matrix in shared memory.
struct OperandUse {
  ir::Op* dot;
  int side;
  bool is_transposed;

  /// The matrix's axis that the dot sums over.
  int depth_axis() const { return is_transposed ? side : 1 - side; }
  /// The format that this use alone would give the matrix, if its rows had best run along `inner`.
  ir::SharedFormat format(const ir::Function& function, DType dtype, int inner) const;
};

/// A matrix, and the axis along which its rows run in shared memory. Uses that agree on both share one copy.
using OperandKey = std::pair<ir::Value, int>;
using OperandUses = std::map<OperandKey, std::vector<OperandUse>>;

/// Adds the use of `matrix`, under the axis that it needs: `inner` if it can take either.
void add_use(const ir::Function& function, OperandUses& uses, ir::Value matrix, int inner, const OperandUse& use);
/// Padded for each of the uses.
ir::SharedFormat format_for(const ir::Function& function, const OperandKey& key, const std::vector<OperandUse>& uses);
/// Makes each dot read `tile`, or a transposed view of it, which is built here.
void use_shared_tile(ir::Builder& builder, ir::Value tile, const std::vector<OperandUse>& uses);

}  // namespace tegula::passes
