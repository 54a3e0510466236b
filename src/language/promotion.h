// How operands reach a common type and shape, and the checks on what authors pass.
#pragma once

#include "language/recorder.h"
#include "language/term.h"

namespace tegula::detail {

/// The most elements that a tile may have.
inline constexpr int64_t max_tile_elements = int64_t{1} << 22;

/// Floats win over integers, which win over bool. Among floats, a tile with axes decides before a scalar does.
/// Integers widen until both fit. A C++ number decides only if it is of a higher kind than every tile.
DType common_type(const Recorder& recorder, const std::vector<Term>& terms);
/// The type of a reduction or a scan of such elements. Sums and products get room to grow.
DType combined_type(ir::Code combiner, DType dtype);
Shape common_shape(const Recorder& recorder, const std::vector<Term>& terms);

ir::Value converted(Recorder& recorder, ir::Value value, DType dtype);
/// Refuses a C++ integer that an integer `dtype` cannot hold, and warns of any other number that does not fit.
ir::Value converted(Recorder& recorder, const Term& term, DType dtype);
/// By NumPy's rules.
ir::Value broadcast(Recorder& recorder, ir::Value value, const Shape& shape);
/// The operand's tile; a C++ number becomes a scalar.
ir::Value tile_value(Recorder& recorder, const Term& term);
/// An integer scalar, as i64. `role` names it in the error.
ir::Value index_value(Recorder& recorder, const Term& term, const char* role);

/// A bool scalar. `function` names its user in the error.
ir::Value condition_value(Recorder& recorder, const Term& term, const char* function);

/// Counts a negative axis from the end.
int checked_axis(const Recorder& recorder, int axis, size_t rank);
Shape checked_permutation(const Recorder& recorder, const std::vector<int>& axes, size_t rank);
void check_tile_shape(const Recorder& recorder, const Shape& shape);

}  // namespace tegula::detail
