// A sum of multiples of values, such as 64 * i + k - 2. Two indices that differ by a constant have equal terms, however
// their arithmetic was written.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

struct Linear {
  /// Each value with its factor.
  std::map<Value, int64_t> terms;
  int64_t constant = 0;
};

/// a - b, looking through the sums, and the products with constants, that give them. It holds modulo 2^64.
Linear linear_difference(const Function& function, Value a, Value b);
/// The same for one coordinate of a view in a trace. It also looks through clamps that lie far outside any tensor.
Linear linear_coordinate(const Function& function, Value coordinate);

}  // namespace tegula::ir
