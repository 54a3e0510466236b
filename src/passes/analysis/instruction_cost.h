// The unit of the cost model, which both chooses layouts and gives the report its findings: how long a piece of work
// keeps each part of a multiprocessor busy, in cycles. The figures are an H100's.
#pragma once

#include "ir/ir.h"

namespace tegula::passes {

struct Cost {
  /// The four schedulers, each of which issues one warp's instruction in a cycle.
  double issue = 0;
  /// The special function units, which also convert between floats and integers.
  double special = 0;
  /// The load-store unit: cache lines in L1, passes over shared memory's banks, and shuffles.
  double load_store = 0;
  /// This multiprocessor's share of the way to L2 and beyond.
  double memory = 0;
  double tensor_cores = 0;

  Cost& operator+=(const Cost& other);
  Cost operator+(const Cost& other) const { return Cost(*this) += other; }
  Cost operator*(double times) const;
  /// The parts work at the same time, so the busiest one counts most. They never overlap perfectly, so the others count
  /// too.
  double cycles() const;
};

/// The time of two activities that overlap as those parts do.
double overlapped(double a, double b);

// Each of these is for one warp.

inline constexpr Cost plain_instruction{.issue = 0.25};
inline constexpr Cost shuffle_instruction{.issue = 0.25, .load_store = 1};
/// One word of each lane, to or from shared memory.
inline constexpr Cost shared_word{.issue = 0.125, .load_store = 1};
inline constexpr Cost barrier_instruction{.issue = 2};

/// An elementwise operation on one element in each lane. `dtype` is that of its operands.
Cost arithmetic_cost(ir::Code code, DType dtype);
Cost arithmetic_cost(const ir::Function& function, const ir::Op& elementwise);
/// The same for its form under `fast_math`.
Cost fast_arithmetic_cost(const ir::Function& function, const ir::Op& elementwise);

}  // namespace tegula::passes
