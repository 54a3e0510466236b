// Layouts come from users' text, so their arithmetic refuses to overflow.
#pragma once

#include "support/text.h"

namespace tegula {

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("the layout is too large: ", a, " * ", b, " overflows 64 bits");
  return result;
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail("the layout is too large: ", a, " + ", b, " overflows 64 bits");
  return result;
}

}  // namespace tegula
