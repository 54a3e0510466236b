// Code that follows the language's rules, and still rarely does what its author meant. It keeps its meaning, and gets
// a warning with the line and the fix.
#pragma once

#include "language/recorder.h"
#include "language/term.h"

namespace tegula::detail {

/// For a C++ number that becomes a `dtype`. Plain rounding is no reason to warn.
void warn_unless_it_fits(Recorder& recorder, const Term& literal, DType dtype);

/// Looks for `2 < a < 4`, which compares a bool with 4. Refuses an integer that no bool can hold.
void check_comparison(Recorder& recorder, ir::Code code, const std::vector<Term>& terms);

/// Whether an operation scales a tile of 8- or 16-bit floats by a wider scalar, and rounds the result to `dtype`.
bool narrows_a_scalar(ir::Code code, const std::vector<Term>& terms, DType dtype);

/// Warns of the traps that only show in a whole kernel: a `narrows_a_scalar` result that goes into a wider sum, and f64
/// arithmetic that comes only from a scalar argument.
void warn_of_precision(Recorder& recorder);

}  // namespace tegula::detail
