// Reductions.
#include <algorithm>

#include "language/combiners.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Code;
using ir::Value;

/// With no axis, reduces all of them and gives a scalar.
Tile reduced(Code combiner, const Operand& tile, std::optional<int> axis) {
  Trace& trace = Trace::at(tile);
  Value value = tile_value(trace, trace.term(tile));
  DType result = detail::combined_type(combiner, trace.function.dtype(value));
  value = converted(trace, value, is_fp8(result) ? f32 : result);
  ir::Type type = trace.function.type(value);
  if (axis) axis = checked_axis(trace, *axis, type.shape.size());
  for (int each = static_cast<int>(type.shape.size()); each-- > 0;) {
    if (axis && each != *axis) continue;
    type.shape[each] = 1;
    value = trace.emit({Code::reduce, ir::Reduce{value, trace.truth(true), each, combiner}}, type);
  }
  return trace.wrap(converted(trace, axis ? value : trace.emit(ir::Reshape{value}, {type.dtype}), result));
}

Tile of_truths(Code combiner, const Operand& tile, std::optional<int> axis) {
  Trace::OnOneLine trace(tile);
  return reduced(combiner, trace->wrap(converted(*trace, trace->term(tile), boolean)), axis);
}

Tile index_of_extreme(Code combiner, const Operand& tile, int axis) {
  Trace::OnOneLine trace(tile);
  Tile values = trace->wrap(tile_value(*trace, trace->term(tile)));
  Shape line(values.rank(), 1);
  int64_t extent = line[checked_axis(*trace, axis, line.size())] = values.size(axis);
  // If there is a NaN, the extreme is NaN, which compares equal to nothing. So NaNs are matched separately.
  Tile is_extreme = values == reduced(combiner, values, axis) || isnan(values);
  return minimum(amin(where(is_extreme, arange(extent).to(i32).reshape(line), extent), axis), extent).to(i64);
}

/// An element that is absent in any of the tiles becomes the identity in all of them.
std::vector<Tile> with_identities(const std::vector<Tile>& tiles, const std::vector<Operand>& identities,
                                  SourceLine line) {
  Trace::OnOneLine trace({0, line});
  Tile present = full(tiles[0].shape(), true, boolean);
  for (const Tile& tile : tiles) present = present || tile == 0;
  std::vector<Tile> filled;
  for (size_t i = 0; i < tiles.size(); ++i) {
    filled.push_back(where(present.fill(false), tiles[i].fill(false), full({}, identities[i], tiles[i].dtype())));
  }
  return filled;
}

std::vector<Tile> tree_of_halves(std::vector<Tile> level, int axis, const Combiner& combine, SourceLine where) {
  auto part = [&](int64_t begin, int64_t end) {
    std::vector<Tile> slices;
    slices.reserve(level.size());
    for (const Tile& tile : level) slices.push_back(tile.slice(axis, begin, end, where));
    return slices;
  };
  auto combined = [&](const std::vector<Tile>& a, const std::vector<Tile>& b) {
    std::vector<Tile> result = combine(a, b);
    auto has_shape = [&](const Tile& tile) { return tile.shape(where) == a[0].shape(where); };
    if (result.size() == a.size() && std::all_of(result.begin(), result.end(), has_shape)) return result;
    fail_at(where, "reduce's function must give as many tiles as it takes on one side, of the same shape");
  };
  std::vector<std::vector<Tile>> odd_ones;
  for (int64_t extent = level[0].size(axis, where); extent > 1; extent /= 2) {
    if (extent % 2 != 0) odd_ones.push_back(part(extent - 1, extent));
    level = combined(part(0, extent / 2), part(extent / 2, extent / 2 * 2));
  }
  for (const std::vector<Tile>& odd : odd_ones) level = combined(level, odd);
  return level;
}

/// Why a recorded combiner of tiles cannot be applied to one element of each at a time. Null if it can.
const char* why_no_formula(const ir::Function& function, const ir::Region& recorded) {
  auto is_scalar = [&](Value value) { return function.shape(value).empty(); };
  for (const ir::Op* op : recorded.ops) {
    if (!is_elementwise(op->code) && !(is_movement(op->code) && is_scalar(op->operands.front())))
      return "does more than elementwise arithmetic";
  }
  if (!std::ranges::all_of(detail::captured_by(recorded), is_scalar)) return "uses a tile from outside";
  for (size_t i = 0; i < recorded.yields.size(); ++i) {
    if (function.dtype(recorded.yields[i]) != function.dtype(recorded.arguments[i]))
      return "gives another type than it takes";
  }
  return nullptr;
}

}  // namespace

Tile sum(const Operand& tile, int axis) { return reduced(Code::add, tile, axis); }
Tile sum(const Operand& tile) { return reduced(Code::add, tile, std::nullopt); }
Tile amax(const Operand& tile, int axis) { return reduced(Code::max, tile, axis); }
Tile amax(const Operand& tile) { return reduced(Code::max, tile, std::nullopt); }
Tile amin(const Operand& tile, int axis) { return reduced(Code::min, tile, axis); }
Tile amin(const Operand& tile) { return reduced(Code::min, tile, std::nullopt); }
Tile prod(const Operand& tile, int axis) { return reduced(Code::multiply, tile, axis); }
Tile prod(const Operand& tile) { return reduced(Code::multiply, tile, std::nullopt); }
Tile any(const Operand& tile, int axis) { return of_truths(Code::max, tile, axis); }
Tile any(const Operand& tile) { return of_truths(Code::max, tile, std::nullopt); }
Tile all(const Operand& tile, int axis) { return of_truths(Code::min, tile, axis); }
Tile all(const Operand& tile) { return of_truths(Code::min, tile, std::nullopt); }
Tile argmax(const Operand& tile, int axis) { return index_of_extreme(Code::max, tile, axis); }
Tile argmin(const Operand& tile, int axis) { return index_of_extreme(Code::min, tile, axis); }

Tile reduce(const Operand& tile, int axis, const Operand& identity,
            const std::function<Tile(const Tile&, const Tile&)>& combine) {
  Trace& trace = Trace::at(tile);
  auto combine_lists = [&](const std::vector<Tile>& a, const std::vector<Tile>& b) {
    return std::vector{combine(a[0], b[0])};
  };
  return reduce(std::vector{trace.wrap(tile_value(trace, trace.term(tile)))}, axis, {identity}, combine_lists,
                trace.where())[0];
}

std::vector<Tile> reduce(const std::vector<Tile>& tiles, int axis, const std::vector<Operand>& identities,
                         const Combiner& combine, SourceLine where) {
  if (tiles.empty() || identities.size() != tiles.size())
    fail_at(where, "reduce takes one identity for each of one or more tiles");
  std::vector<Tile> filled = with_identities(tiles, identities, where);
  std::vector<Tile> results = tree_of_halves(filled, axis, combine, where);
  if (filled[0].size(axis, where) == 1) return results;
  Trace& trace = Trace::at(where);
  ir::Reduce form{trace.read(filled[0]), trace.truth(true), checked_axis(trace, axis, filled[0].rank()),
                  ir::Reduce::own_function};
  ir::Values models;
  for (const Tile& tile : filled) {
    form.tiles.push_back(trace.read(tile));
    models.push_back(trace.read(tile.slice(axis, 0, 1, where)));
  }
  ir::Region recorded = record_combiner(trace, models, combine);
  if (const char* why = why_no_formula(trace.function, recorded)) {
    trace.function.add_remark(
        {where, cat("each level of this reduction's tree moves elements between threads, because its function ", why),
         "reduce"});
    return results;
  }
  form.captured = detail::captured_by(recorded);
  form.formula = detail::formula_of(trace.function, recorded).text();
  for (Tile& result : results) {
    form.tree = trace.read(result);
    result = trace.wrap(trace.emit({Code::reduce, form}, trace.function.type(form.tree)));
    ++form.gives;
  }
  return results;
}

}  // namespace tegula
