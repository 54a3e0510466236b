#include "passes/schedule/cut_dots.h"

#include <algorithm>

#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "ir/uses.h"
#include "passes/analysis/registers.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

struct Cut {
  const Op* dot;
  /// The elementwise operations that follow from the dot's result, each the only user of the one before.
  std::vector<const Op*> chain;
  int64_t pieces;
};

std::vector<const Op*> chain_after(const Region& region, const Op& dot, const std::vector<int>& uses) {
  std::vector<const Op*> chain;
  Value last = dot.result();
  for (const Op* op : region.ops) {
    if (uses[last.id] != 1 || !is_elementwise(op->code) || std::ranges::count(op->operands, last) == 0) continue;
    chain.push_back(op);
    last = op->result();
  }
  return chain;
}

/// Whether the chain's result takes fewer new registers than the dot's: it is narrower, or it replaces a variable.
bool frees_registers(const Function& function, const Region& region, const std::vector<const Op*>& chain) {
  if (chain.empty()) return false;
  Value result = chain.back()->result();
  return is_half(function.dtype(result)) ||
         (function.dtype(result) == f32 && std::ranges::count(region.yields, result) > 0);
}

/// The fewest pieces that fit, or else the most that the dot can be cut into.
int64_t count_pieces(const Function& function, const Op& dot, int64_t excess) {
  constexpr int64_t most_pieces = 4;
  Fragments parts(function, dot);
  SharedFormat b = SharedFormat::of(function, dot.as<Dot>().b);
  // A wgmma must start at the first column of a panel.
  int64_t granule = b.inner == 1 ? std::max<int64_t>(b.panel_width(), 16) : 16;
  int64_t registers = registers_of(function, dot.result()), pieces = 1;
  if (parts.warps_across > 1 || function.constant(dot.as<Dot>().accumulator) != Number{}) return 1;
  while (registers - registers / pieces < excess && pieces < most_pieces &&
         parts.shape[1] % (2 * pieces * granule) == 0)
    pieces *= 2;
  return pieces;
}

class Cutter {
 public:
  Cutter(Builder& builder, const Cut& cut)
      : builder_(builder),
        function_(builder.function),
        cut_(cut),
        axis_(cut.dot->as<Dot>().transposes_result ? 0 : 1),
        whole_(function_.distribution(cut.dot->result())),
        width_(whole_.shape()[axis_] / cut.pieces),
        part_(whole_.resized(axis_, width_).value()) {}

  /// Builds the pieces, and gives the chain's result.
  Value run() {
    Value joined;
    for (int64_t first = 0; first < whole_.shape()[axis_]; first += width_) {
      Value piece = build_piece(first);
      DType dtype = function_.dtype(piece);
      // The fence keeps NVRTC from sinking this piece's arithmetic below the next piece's dot.
      piece = builder_.define(RegisterFence{piece}, dtype, part_);
      Value placed = builder_.define(Slice{piece, axis_, -first}, dtype, whole_);
      Value is_earlier = builder_.along(builder_.apply(Code::less, builder_.iota(whole_.shape()[axis_]), first), axis_,
                                        whole_.shape());
      joined = joined ? builder_.define(Select{is_earlier, joined, placed}, dtype, whole_) : placed;
    }
    return joined;
  }

 private:
  Value columns_of(Value tile, int64_t first) {
    if (function_[tile].recomputable)
      return function_.shape(tile).empty() ? tile : builder_.slice(tile, axis_, first, width_);
    return builder_.define(Slice{tile, axis_, first}, function_.dtype(tile), part_);
  }

  Value build_piece(int64_t first) {
    auto dot = cut_.dot->as<Dot>();
    dot.first_column = first;
    // Without this dependence, ptxas starts the next piece early, in registers that it then has to spill for.
    dot.overwrites = first > 0;
    if (dot.overwrites) dot.accumulator = last_product_;
    builder_.where = cut_.dot->where;
    Value whole = cut_.dot->result(), piece = last_product_ = builder_.define(dot, function_.dtype(whole), part_);
    for (const Op* op : cut_.chain) {
      builder_.where = op->where;
      Values operands;
      for (Value operand : op->operands) operands.push_back(operand == whole ? piece : columns_of(operand, first));
      whole = op->result();
      piece = builder_.define(op->with(operands), function_.dtype(whole), part_);
    }
    return piece;
  }

  Builder& builder_;
  Function& function_;
  const Cut& cut_;
  int axis_;
  Distribution whole_;
  int64_t width_;
  Distribution part_;
  Value last_product_;
};

/// By the last operation of each chain.
void find_cuts(const Function& function, const Region& region, int64_t budget, const std::vector<int>& uses,
               std::map<const Op*, Cut>& cuts) {
  for (const Op* op : region.ops) {
    for (const Region& inner : op->regions) find_cuts(function, inner, budget, uses, cuts);
    if (!is_wgmma(*op)) continue;
    std::vector<const Op*> chain = chain_after(region, *op, uses);
    if (!frees_registers(function, region, chain)) continue;
    int64_t pieces = count_pieces(function, *op, live_registers(function, *op, *op) - budget);
    if (pieces > 1) cuts.try_emplace(chain.back(), Cut{op, chain, pieces});
  }
}

}  // namespace

void cut_dots(Function& function, const Target& target) {
  if (function.schedule.producer_warps == 0) return;
  std::map<const Op*, Cut> cuts;
  find_cuts(function, function.body, tile_registers(function, target), count_uses(function), cuts);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (cuts.contains(&op)) op.become(Convert{Cutter(builder, cuts.at(&op)).run()});
    builder.keep(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
