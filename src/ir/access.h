// Reading the operations that touch memory.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// What a `load`, `async_load`, `store`, `atomic` or `copy_out` has in common with the others, and with the
/// instructions that they become.
struct Access {
  explicit Access(const Op& op);

  Value memory, offsets, mask;
  bool writes;
  /// What is written, or else what is read.
  Value data;
  std::optional<Atomic> atomic;
  /// For a `compare_exchange`.
  Value expected;
  /// Its `tma_window`, if it has one.
  Value tma;
  /// Only for a `load` or a `store`.
  int part = 0;
  Overlap overlap = Overlap::unknown;
  /// Only for a thread's accesses: see thread_forms.h.
  int64_t displacement = 0;
  int number = from_no_tile;
};

/// For any operation whose effect is to read or to write: the memory, or in a trace the view.
Value accessed_memory(const Op& op);

bool is_memory(Space space);
/// The buffer that holds a `shared_tile`, transposed or not. Any other memory gives itself.
Value underlying_memory(const Function& function, Value memory);
/// The `Sharing` of `memory`, if it is a shared buffer or lies in one.
std::optional<Sharing> sharing_of(const Function& function, Value memory);
/// The number of the argument that `memory` is, if it is one.
std::optional<int> argument_number(const Function& function, Value memory);
/// The elementwise operation that an atomic applies. Empty for the exchanges.
std::optional<Code> combiner_of(Atomic kind);

/// In a thread's program: the most bytes that one region, this or one inside it, reads from global memory.
int most_bytes_loaded(const Function& function, const Region& region);

}  // namespace tegula::ir
