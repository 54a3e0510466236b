#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// How far down the pipeline a function is, and so which operations it may hold.
enum class Stage : uint8_t {
  /// Views and absent elements.
  traced,
  /// Offsets and masks.
  masked,
  /// Every tile that is not recomputable has a distribution, and elementwise operations agree on it.
  distributed,
  /// The thread IR.
  threads,
};

/// Checks scopes, types and the stage's rules. A failure is an internal error.
void verify(const Function& function, Stage stage);

}  // namespace tegula::ir
