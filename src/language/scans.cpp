#include "language/combiners.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Code;
using ir::Value;

Tile scanned(Code combiner, const Operand& tile, int axis, ScanOptions options) {
  Trace& trace = Trace::at(tile);
  Value value = tile_value(trace, trace.term(tile));
  ir::Type type = trace.function.type(value);
  DType result = detail::combined_type(combiner, type.dtype);
  type.dtype = is_narrow_float(result) ? f32 : result;
  ir::Scan scan{.tiles = {converted(trace, value, type.dtype)},
                .identities = {trace.constant(type.dtype, identity_of(combiner, type.dtype))},
                .axis = checked_axis(trace, axis, type.shape.size()),
                .combiner = to_string(combiner),
                .is_reverse = options.reverse};
  return trace.wrap(converted(trace, trace.emit({Code::scan, scan}, type), result));
}

void check_combiner(const ir::Function& function, const ir::Region& recorded, const ir::Values& identities,
                    SourceLine where) {
  if (recorded.yields.size() != identities.size())
    fail_at(where, "scan's function must give ", identities.size(), " values, as it takes on each side, not ",
            recorded.yields.size());
  for (size_t i = 0; i < identities.size(); ++i) {
    DType taken = function.dtype(identities[i]), given = function.dtype(recorded.yields[i]);
    if (given != taken)
      fail_at(where, "scan's function takes ", taken, " and gives ", given, "; convert one with to()");
  }
  auto check_scalars = [&](const ir::Values& used, SourceLine line) {
    for (Value value : used) {
      if (!function.shape(value).empty())
        fail_at(line, "a scan's function works on scalars, but this has the shape ", function.shape(value),
                "; scan that tile too");
    }
  };
  for (const ir::Op* op : recorded.ops) {
    if (!is_elementwise(op->code) && !is_movement(op->code))
      fail_at(op->where, "a scan's function may do only elementwise arithmetic; for a choice, use where()");
    check_scalars(op->operands, op->where);
  }
  check_scalars(recorded.yields, where);
}

}  // namespace

Tile cumsum(const Operand& tile, int axis, ScanOptions options) { return scanned(Code::add, tile, axis, options); }
Tile cumprod(const Operand& tile, int axis, ScanOptions options) {
  return scanned(Code::multiply, tile, axis, options);
}
Tile cummax(const Operand& tile, int axis, ScanOptions options) { return scanned(Code::max, tile, axis, options); }
Tile cummin(const Operand& tile, int axis, ScanOptions options) { return scanned(Code::min, tile, axis, options); }

Tile scan(const Operand& tile, int axis, const Operand& identity,
          const std::function<Tile(const Tile&, const Tile&)>& combine, ScanOptions options) {
  Trace& trace = Trace::at(tile);
  auto combine_lists = [&](const std::vector<Tile>& a, const std::vector<Tile>& b) {
    return std::vector{combine(a[0], b[0])};
  };
  return scan(std::vector{trace.wrap(tile_value(trace, trace.term(tile)))}, axis, {identity}, combine_lists, options,
              trace.where())[0];
}

std::vector<Tile> scan(const std::vector<Tile>& tiles, int axis, const std::vector<Operand>& identities,
                       const Combiner& combine, ScanOptions options, SourceLine where) {
  if (tiles.empty() || identities.size() != tiles.size())
    fail_at(where, "scan takes one identity for each of one or more tiles");
  Trace& trace = Trace::at(where);
  Shape shape = tiles[0].shape(where);
  ir::Scan form{
      .tiles = {}, .identities = {}, .axis = checked_axis(trace, axis, shape.size()), .is_reverse = options.reverse};
  for (size_t i = 0; i < tiles.size(); ++i) {
    if (tiles[i].shape(where) != shape)
      fail_at(where, "scan takes tiles of one shape, not ", shape, " and ", tiles[i].shape(where));
    detail::Term identity = trace.term(identities[i]);
    if (!identity.shape.empty()) fail_at(where, "an identity is a scalar, not a tile of shape ", identity.shape);
    form.tiles.push_back(trace.read(tiles[i]));
    form.identities.push_back(converted(trace, identity, tiles[i].dtype(where)));
  }
  ir::Region recorded = record_combiner(trace, form.identities, combine);
  check_combiner(trace.function, recorded, form.identities, where);
  form.captured = detail::captured_by(recorded);
  form.combiner = detail::formula_of(trace.function, recorded).text();
  std::vector<Tile> results;
  for (; form.gives < std::ssize(tiles); ++form.gives)
    results.push_back(trace.wrap(trace.emit({Code::scan, form}, trace.function.type(form.tiles[form.gives]))));
  return results;
}

}  // namespace tegula
