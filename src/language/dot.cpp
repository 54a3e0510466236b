#include "tegula/dot.h"

#include "language/promotion.h"
#include "language/trace.h"
#include "support/numbers.h"
#include "support/text.h"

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

}  // namespace

Tile dot(const Operand& a, const Operand& b, DotOptions options) {
  Trace& trace = Trace::at(a);
  detail::Term left = trace.term(a), right = trace.term(b);
  if (left.shape.size() != 2 || right.shape.size() != 2 || left.shape[1] != right.shape[0]) {
    fail_at(trace.where(), "dot takes tiles of shapes (M,K) and (K,N), not ", left.shape, " and ", right.shape);
  }
  if (trace.in_threads()) fail_at(trace.where(), "dot is the whole block's work, so it cannot be inside threads()");
  DType dtype = common_type(trace, {left, right});
  if (!is_float(dtype) && dtype != i8)
    fail_at(trace.where(), "dot takes floats or i8, not ", dtype, "; convert with to()");
  bool are_fp8 = is_fp8(left.dtype) && is_fp8(right.dtype);
  Value first = are_fp8 ? left.value : converted(trace, left, dtype),
        second = are_fp8 ? right.value : converted(trace, right, dtype);
  // Specialise on whether the two contracted sizes are equal. If they are, the zeros that the loads put past the edge
  // are all the masking that the dot needs.
  trace.specialise_on_equality(end_of(trace.function, first, 1), end_of(trace.function, second, 0));
  ir::Type type{dtype == i8 ? i32 : dtype == f64 ? f64 : f32, {left.shape[0], right.shape[1]}};
  check_tile_shape(trace, type.shape);
  return trace.wrap(trace.emit(ir::Dot{first, second, trace.constant(type.dtype, {}), options.tf32}, type));
}

}  // namespace tegula
