#include "cpu/tile_data.h"

#include <algorithm>

#include "ir/formula.h"
#include "ir/movement.h"
#include "ir/views.h"
#include "support/numbers.h"

namespace tegula::cpu {
namespace {

using ir::Code;
using ir::Number;

Flag flag_at(const Flags& flags, int64_t index) { return flags.empty() ? Flag::present : flags[index]; }
bool is_set(const Flags& flags, int64_t index) { return flag_at(flags, index) == Flag::present; }

void intersect_flags(Flags& flags, const Flags& other) {
  if (flags.empty()) flags = other;
  for (size_t i = 0; i < other.size(); ++i) flags[i] = std::min(flags[i], other[i]);
}

template <class T>
std::vector<T> gathered(const std::vector<T>& values, const std::vector<int64_t>& indices) {
  std::vector<T> result;
  if (values.empty()) return result;
  result.reserve(indices.size());
  for (int64_t index : indices) result.push_back(values[index]);
  return result;
}

/// One axis's flags, for each element of the tile.
Flags spread(const TileData& tile, size_t axis) {
  if (tile.present_along[axis].empty()) return {};
  Shape strides(tile.shape.size());
  strides[axis] = 1;
  return gathered(tile.present_along[axis], offsets_of(tile.shape, strides));
}

TileData reshaped(const TileData& tile, const Shape& shape) {
  TileData result(shape);
  result.elements = tile.elements;
  result.present = tile.present;
  std::vector<bool> survives(tile.shape.size());
  for (const AxisGroup& group : reshape_groups(tile.shape, shape)) {
    if (!group.intact()) continue;
    survives[group.from[0]] = true;
    result.present_along[group.to[0]] = tile.present_along[group.from[0]];
  }
  for (size_t axis = 0; axis < survives.size(); ++axis) {
    if (!survives[axis]) intersect_flags(result.present, spread(tile, axis));
  }
  return result;
}

}  // namespace

TileData::TileData(const Shape& shape) : shape(shape), elements(product(shape)), present_along(shape.size()) {}

Flags TileData::presence() const {
  Flags all = present;
  for (size_t axis = 0; axis < shape.size(); ++axis) intersect_flags(all, spread(*this, axis));
  all.resize(elements.size(), Flag::present);
  return all;
}

void TileData::intersect(const TileData& other) {
  if (other.shape != shape) {
    if (!is_set(other.present, 0)) intersect_flags(present, Flags(elements.size(), other.present[0]));
    return;
  }
  intersect_flags(present, other.present);
  for (size_t axis = 0; axis < shape.size(); ++axis) intersect_flags(present_along[axis], other.present_along[axis]);
}

std::vector<int64_t> offsets_of(const Shape& shape, const Shape& strides, int64_t start) {
  std::vector<int64_t> offsets{start};
  offsets.reserve(product(shape));
  for (size_t axis = shape.size(); axis-- > 0;) {
    size_t inner = offsets.size();
    for (size_t i = 0; i < inner * (shape[axis] - 1); ++i) offsets.push_back(offsets[i] + strides[axis]);
  }
  return offsets;
}

TileData moved(const TileData& tile, const ir::OpData& movement, const Shape& shape) {
  if (movement.code == Code::reshape) return reshaped(tile, shape);
  TileData result(shape);
  Shape source_strides = dense_strides(tile.shape), strides(shape.size());
  int64_t start = 0;
  for (int axis = 0; axis < std::ssize(tile.shape); ++axis) {
    int source = source_axis(movement, axis);
    int64_t first = start_along(movement, axis);
    int64_t step = tile.shape[source] == 1 ? 0 : 1;
    start += first * source_strides[source];
    strides[axis] = step * source_strides[source];
    result.present_along[axis] = gathered(tile.present_along[source], offsets_of({shape[axis]}, {step}, first));
  }
  std::vector<int64_t> sources = offsets_of(shape, strides, start);
  result.elements = gathered(tile.elements, sources);
  result.present = gathered(tile.present, sources);
  return result;
}

TileData joined(const TileData& first, const TileData& second, int axis) {
  Shape shape = first.shape;
  shape[axis] += second.shape[axis];
  TileData result(shape);
  result.present.resize(result.elements.size());
  Shape strides = dense_strides(shape);
  for (const TileData* side : {&first, &second}) {
    std::vector<int64_t> places =
        offsets_of(side->shape, strides, side == &first ? 0 : first.shape[axis] * strides[axis]);
    for (int64_t i = 0; i < std::ssize(places); ++i) {
      result.elements[places[i]] = side->elements[i];
      result.present[places[i]] = flag_at(side->present, i);
    }
    for (int other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) intersect_flags(result.present_along[other], side->present_along[other]);
    }
    for (int64_t i = 0; i < side->shape[axis]; ++i) {
      result.present_along[axis].push_back(flag_at(side->present_along[axis], i));
    }
  }
  return result;
}

TileData restricted(TileData tile, const TileData& condition, Flag otherwise) {
  tile.intersect(condition);
  Flags holds;
  for (Number element : condition.elements) holds.push_back(element.bits != 0 ? Flag::present : otherwise);
  std::optional<int> axis = ir::only_long_axis(condition.shape);
  intersect_flags(axis ? tile.present_along[*axis] : tile.present, holds);
  return tile;
}

TileData added(const TileData& a, const TileData& b, DType dtype) {
  auto either = [](const Flags& first, const Flags& second) {
    Flags flags(std::min(first.size(), second.size()));
    for (size_t i = 0; i < flags.size(); ++i) flags[i] = std::max(first[i], second[i]);
    return flags;
  };
  TileData result(a.shape);
  result.present = either(a.present, b.present);
  for (size_t axis = 0; axis < a.shape.size(); ++axis)
    result.present_along[axis] = either(a.present_along[axis], b.present_along[axis]);
  for (const TileData* term : {&a, &b}) {
    Flags present = term->presence();
    for (int64_t i = 0; i < std::ssize(present); ++i) {
      if (is_set(present, i))
        result.elements[i] = evaluate(Code::add, dtype, dtype, result.elements[i], term->elements[i]);
    }
  }
  return result;
}

TileData with_whole_lines(TileData tile) {
  for (int64_t i = 0; i < std::ssize(tile.present); ++i) {
    if (!is_set(tile.present, i)) tile.elements[i] = {};
  }
  tile.present.clear();
  return tile;
}

TileData scanned(const ir::Function& function, const ir::Scan& scan, const std::vector<TileData>& values) {
  auto elements_at = [&](const ir::Values& tiles, int64_t index) {
    std::vector<Number> numbers;
    for (ir::Value tile : tiles) numbers.push_back(values[tile.id].elements[index]);
    return numbers;
  };
  TileData result = values[scan.tiles[scan.gives].id];
  for (ir::Value tile : scan.tiles) result.intersect(values[tile.id]);
  Flags present = result.presence();
  ir::Formula formula = ir::Formula::of(function, scan);
  DType dtype = function.dtype(scan.tiles[scan.gives]);
  // Plain sums accumulate in f64.
  if (formula.only_operation() == Code::add && is_float(dtype))
    formula.inputs[0] = formula.inputs[1] = formula.steps[0].dtype = f64;
  auto apply = [&](const ir::Formula::Step& step, std::vector<Number> operands) {
    operands.resize(3, operands.back());
    return evaluate(step.code, formula.operand_type(step), step.dtype, operands[0], operands[1], operands[2]);
  };
  Shape lines = result.shape, strides = dense_strides(lines);
  lines[scan.axis] = 1;
  for (int64_t start : offsets_of(lines, strides)) {
    std::vector<Number> totals = elements_at(scan.identities, 0), captured = elements_at(scan.captured, 0);
    std::vector<int64_t> line = offsets_of({result.shape[scan.axis]}, {strides[scan.axis]}, start);
    if (scan.is_reverse) std::ranges::reverse(line);
    for (int64_t index : line) {
      if (is_set(present, index))
        totals = formula.run(ir::combiner_inputs(totals, elements_at(scan.tiles, index), captured), apply);
      result.elements[index] = convert(totals[scan.gives], formula.inputs[scan.gives], dtype);
    }
  }
  return result;
}

TileData picked(const ir::Pick& pick, const Shape& shape, const std::vector<TileData>& values) {
  const TileData& tile = values[pick.tile.id];
  Shape strides = dense_strides(tile.shape), along(shape.size());
  int64_t stride = strides[pick.axis];
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    strides[axis] *= tile.shape[axis] > 1 && axis != pick.axis ? 1 : 0;
  along[pick.axis] = 1;
  std::vector<int64_t> sources = offsets_of(shape, strides), positions = offsets_of(shape, along);
  for (size_t i = 0; i < sources.size(); ++i)
    sources[i] += stride * (pick.indices ? values[pick.indices.id].elements[i].bits : positions[i] ^ pick.flips);
  TileData result(shape);
  result.elements = gathered(tile.elements, sources);
  return result;
}

TileData reduced(const TileData& tile, int axis, Code combiner, DType dtype) {
  Shape shape = tile.shape, strides = dense_strides(shape);
  shape[axis] = 1;
  TileData result(shape);
  result.present_along = tile.present_along;
  result.present_along[axis].clear();
  result.present.resize(result.elements.size());
  DType working = is_float(dtype) ? f64 : dtype;
  std::vector<int64_t> starts = offsets_of(shape, strides);
  for (size_t i = 0; i < starts.size(); ++i) {
    Number total = identity_of(combiner, working);
    for (int64_t step = 0; step < tile.shape[axis]; ++step) {
      int64_t index = starts[i] + step * strides[axis];
      result.present[i] = std::max(result.present[i], flag_at(tile.present, index));
      if (is_set(tile.present, index) && is_set(tile.present_along[axis], step))
        total = evaluate(combiner, working, working, total, tile.elements[index]);
    }
    result.elements[i] = convert(total, working, dtype);
  }
  return result;
}

TileData multiplied(const TileData& a, const TileData& b, DType dtype, bool tf32) {
  int64_t rows = a.shape[0], depth = a.shape[1], columns = b.shape[1];
  TileData result({rows, columns});
  result.present_along = {a.present_along[0], b.present_along[1]};
  // The compiler has refused operands with scattered edges, so these flags are all alike.
  result.present.assign(result.elements.size(), std::min(flag_at(a.present, 0), flag_at(b.present, 0)));
  auto value = [&](Number number) {
    constexpr int64_t past_tf32 = (int64_t{1} << 42) - 1;
    if (dtype == i32) return static_cast<double>(number.bits);
    return Number{tf32 && dtype == f32 ? number.bits & ~past_tf32 : number.bits}.real();
  };
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<double> sums(columns);
    for (int64_t k = 0; k < depth; ++k) {
      if (!is_set(a.present_along[1], k) || !is_set(b.present_along[0], k)) continue;
      double factor = value(a.elements[row * depth + k]);
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += factor * value(b.elements[k * columns + column]);
    }
    for (int64_t column = 0; column < columns; ++column) {
      result.elements[row * columns + column] = dtype == i32
                                                    ? ir::convert({static_cast<int64_t>(sums[column])}, i64, i32)
                                                    : ir::convert(Number::of_real(sums[column]), f64, dtype);
    }
  }
  return result;
}

}  // namespace tegula::cpu
