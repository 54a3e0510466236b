// Reasoning about a trace's integer scalars as functions of the grid's indices.
#pragma once

#include "ir/builder.h"

namespace tegula::autodiff {

/// A division by a positive constant, as `/`, `floor_div` or `ceil_div` traces it.
struct Quotient {
  enum class Rounding : uint8_t { to_zero, down, up };
  ir::Value dividend;
  int64_t divisor;
  Rounding rounding;
};
std::optional<Quotient> match_quotient(const ir::Function& function, ir::Value value);

/// A loop's end, without the clamp that keeps its index from overflowing.
ir::Value unclamped(const ir::Function& function, ir::Value end);
/// Whether `count` is the number of tiles of this extent that cover `size`.
bool counts_tiles(const ir::Function& function, ir::Value count, ir::Value size, int64_t extent);
/// Whether a value can be computed before a loop over these indices.
bool can_precede(const ir::Function& function, ir::Value value, const ir::Values& indices);
bool is_never_negative(const ir::Function& function, ir::Value value);

/// Gives the builder's own copy of a value of the function that is being read.
using Copy = std::function<ir::Value(ir::Value)>;

/// A number that the host knows, and that `value` exceeds in no block. Null if none is found.
ir::Value host_upper_bound(const ir::Function& function, ir::Value value, ir::Builder& builder, const Copy& copy);

/// Narrows [begin, end) to just the values of `index` for which `condition` holds. It must be comparisons, joined by
/// `&`, in each of which one side only rises or only falls with the index. Returns whether it was.
bool narrow_to(const ir::Function& function, ir::Value condition, ir::Value index, ir::Value& begin, ir::Value& end,
               ir::Builder& builder, const Copy& copy);

}  // namespace tegula::autodiff
