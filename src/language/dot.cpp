#include "tegula/dot.h"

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

/// The upper bound along `axis` of the window that a tile was loaded from, looking through permutes and casts. Null for
/// any other tile.
Value end_of(const ir::Function& function, Value tile, int64_t axis) {
  if (auto window = function.match<ir::View>(tile, Code::window)) return window->highs[window->axes[axis]];
  if (auto permute = function.match<ir::Permute>(tile)) return end_of(function, permute->source, permute->axes[axis]);
  if (auto cast = function.match<ir::Cast>(tile, Code::cast)) return end_of(function, cast->x, axis);
  if (auto load = function.match<ir::LoadView>(tile)) return end_of(function, load->view, axis);
  return {};
}

/// Each matrix of the batch gets a dot of its own.
Tile batched_dot(const Tile& a, const Tile& b, DotOptions options) {
  int rank = std::max(a.rank(), b.rank());
  auto extent = [&](const Tile& tile) { return tile.rank() == rank ? tile.size(0) : 1; };
  auto matrices = [&](const Tile& tile, int64_t index) {
    return tile.rank() == rank ? tile[index % tile.size(0)] : tile;
  };
  std::vector<Operand> products;
  for (int64_t index = 0; index < std::max(extent(a), extent(b)); ++index) {
    Tile left = matrices(a, index), right = matrices(b, index);
    products.emplace_back(dot(left, right, options).unsqueeze(0));
  }
  return join(products, 0);
}

/// One thread's matrices are too small for the tensor cores.
Tile dot_in_thread(const Tile& a, const Tile& b, DType sums) {
  return sum(a.to(sums).unsqueeze(-1) * b.to(sums).unsqueeze(0), 1).squeeze(1).to(sums);
}

bool can_multiply(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2] &&
         broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
}

}  // namespace

Tile dot(const Operand& a, const Operand& b, DotOptions options) {
  Trace::OnOneLine line(a);
  Trace& trace = *line;
  detail::Term left = trace.term(a), right = trace.term(b);
  if (!can_multiply(left.shape, right.shape)) {
    fail_at(trace.where(), "dot takes tiles of shapes (M,K) and (K,N), after any batch axes that broadcast, not ",
            left.shape, " and ", right.shape);
  }
  if (left.shape.size() > 2 || right.shape.size() > 2)
    return batched_dot(trace.wrap(left.value), trace.wrap(right.value), options);
  DType dtype = common_type(trace, {left, right});
  if (!is_float(dtype) && dtype != i8)
    fail_at(trace.where(), "dot takes floats or i8, not ", dtype, "; convert with to()");
  DType sums = dtype == i8 ? i32 : dtype == f64 ? f64 : f32;
  if (trace.in_threads()) return dot_in_thread(trace.wrap(left.value), trace.wrap(right.value), sums);
  bool are_fp8 = is_fp8(left.dtype) && is_fp8(right.dtype);
  Value first = are_fp8 ? left.value : converted(trace, left, dtype),
        second = are_fp8 ? right.value : converted(trace, right, dtype);
  // Specialise on whether the two contracted sizes are equal. If they are, the zeros that the loads put past the edge
  // are all the masking that the dot needs.
  trace.specialise_on_equality(end_of(trace.function, first, 1), end_of(trace.function, second, 0));
  ir::Type type{sums, {left.shape[0], right.shape[1]}};
  check_tile_shape(trace, type.shape);
  return trace.wrap(trace.emit(ir::Dot{first, second, trace.constant(type.dtype, {}), options.tf32}, type));
}

}  // namespace tegula
