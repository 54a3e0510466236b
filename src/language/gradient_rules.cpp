#include "tegula/gradient_rules.h"

#include "language/promotion.h"
#include "language/trace.h"

namespace tegula {

using detail::Trace;

Tile stop_gradient(const Operand& tile) {
  Trace& trace = Trace::at(tile);
  ir::Value value = tile_value(trace, trace.term(tile));
  return trace.wrap(trace.emit(ir::StandIn{value}, trace.function.type(value)));
}

Tile with_gradient_of(const Operand& value, const Operand& stand_in) {
  Trace& trace = Trace::at(value);
  ir::Value given = tile_value(trace, trace.term(value));
  ir::Type type = trace.function.type(given);
  if (!is_float(type.dtype))
    fail_at(trace.where(), "only floats have gradients, not ", type.dtype, "; convert with to()");
  ir::Value other = broadcast(trace, converted(trace, trace.term(stand_in), type.dtype), type.shape);
  return trace.wrap(trace.emit(ir::StandIn{given, other}, type));
}

}  // namespace tegula
