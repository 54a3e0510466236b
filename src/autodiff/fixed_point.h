// Sums in 64-bit integers, whose result does not depend on the order of the atomics that add to them.
#pragma once

#include <cmath>

#include "autodiff/arrangement.h"
#include "autodiff/flat.h"
#include "support/numbers.h"
#include "tegula/atomics.h"

namespace tegula::autodiff {

/// What the fixed-point terms of one argument are multiplied by: a power of two at which their sum cannot overflow.
class FixedPoint {
 public:
  FixedPoint(const Positions& positions, int argument)
      : largest_(tensor_at(positions.bounds).at(2 * argument)),
        count_(tensor_at(positions.bounds).at(2 * argument + 1)) {}

  /// The bits of floats that are not negative have the order of the floats, with NaN last.
  void measure(const Tile& terms) const {
    atomic_max(largest_, amax(abs(terms.fill(0)).to(f64).bitcast(i64) & INT64_MAX));
    atomic_add(count_, product(terms.shape()));
  }

  Tile encoded(const Tile& terms) const { return round(terms.to(f64) * scale()).to(i64); }
  Tile decoded(const Tile& sums) const { return where(isfinite(largest()), sums.to(f64) / scale(), NAN); }

 private:
  Tile largest() const { return load(largest_).fill(0).bitcast(f64); }

  Tile scale() const {
    constexpr int bias = 1023, fraction_bits = 52;
    auto exponent_above = [](const Tile& x) { return (x.bitcast(i64) >> fraction_bits) - bias + 1; };
    Tile exponent = 62 - exponent_above(largest()) - exponent_above(maximum(load(count_).fill(0), 1).to(f64));
    return ((clamp(exponent, 1 - bias, bias) + bias) << fraction_bits).bitcast(f64);
  }

  Window largest_, count_;
};

}  // namespace tegula::autodiff
