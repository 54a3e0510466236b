// Reductions and scans.
#include "language/promotion.h"
#include "support/numbers.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Code;
using ir::Value;

DType sum_type(DType dtype) { return is_half(dtype) ? f32 : is_float(dtype) ? dtype : is_unsigned(dtype) ? u64 : i64; }

/// With no axis, reduces all of them and gives a scalar.
Tile reduced(Code combiner, const Operand& tile, std::optional<int> axis) {
  Trace& trace = Trace::at(tile);
  Value value = tile_value(trace, tile);
  if (combiner == Code::add) value = converted(trace, value, sum_type(trace.function.dtype(value)));
  ir::Type type = trace.function.type(value);
  if (axis) axis = checked_axis(trace, *axis, type.shape.size());
  for (int each = static_cast<int>(type.shape.size()); each-- > 0;) {
    if (axis && each != *axis) continue;
    type.shape[each] = 1;
    value = trace.emit(Code::reduce, type, {value, trace.constant(boolean, {1})}, {each, static_cast<int>(combiner)});
  }
  return trace.wrap(axis ? value : trace.emit(Code::reshape, {type.dtype}, {value}));
}

Tile index_of_extreme(Code combiner, const Operand& tile, int axis) {
  Trace::OnOneLine trace(tile);
  Tile values = trace->wrap(tile_value(*trace, tile));
  Shape line(values.rank(), 1);
  int64_t extent = line[checked_axis(*trace, axis, line.size())] = values.size(axis);
  // If there is a NaN, the extreme is NaN, and equals nothing.
  Tile is_extreme = values == reduced(combiner, values, axis) || isnan(values);
  return minimum(amin(where(is_extreme, arange(extent).to(i32).reshape(line), extent), axis), extent).to(i64);
}

Tile scanned(Code combiner, const Operand& tile, int axis) {
  Trace& trace = Trace::at(tile);
  Value value = tile_value(trace, tile);
  ir::Type type = trace.function.type(value);
  DType result = combiner == Code::add ? sum_type(type.dtype) : type.dtype;
  type.dtype = is_half(result) ? f32 : result;
  Shape attributes{checked_axis(trace, axis, type.shape.size()), static_cast<int>(combiner)};
  return trace.wrap(
      converted(trace, trace.emit(Code::scan, type, {converted(trace, value, type.dtype)}, attributes), result));
}

}  // namespace

Tile sum(const Operand& tile, int axis) { return reduced(Code::add, tile, axis); }
Tile sum(const Operand& tile) { return reduced(Code::add, tile, std::nullopt); }
Tile amax(const Operand& tile, int axis) { return reduced(Code::max, tile, axis); }
Tile amax(const Operand& tile) { return reduced(Code::max, tile, std::nullopt); }
Tile amin(const Operand& tile, int axis) { return reduced(Code::min, tile, axis); }
Tile amin(const Operand& tile) { return reduced(Code::min, tile, std::nullopt); }
Tile argmax(const Operand& tile, int axis) { return index_of_extreme(Code::max, tile, axis); }
Tile argmin(const Operand& tile, int axis) { return index_of_extreme(Code::min, tile, axis); }

Tile cumsum(const Operand& tile, int axis) { return scanned(Code::add, tile, axis); }
Tile cummax(const Operand& tile, int axis) { return scanned(Code::max, tile, axis); }
Tile cummin(const Operand& tile, int axis) { return scanned(Code::min, tile, axis); }

}  // namespace tegula
