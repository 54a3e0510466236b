// What the tests on the mock machine share.
#pragma once

#include <cstdio>

#include "libraries/machine.h"
#include "testing.h"

namespace tegula::mock {

/// To the mock driver, every kernel means this.
inline void increment_first(Tensor x, int tile) {
  store(x.tile({tile}, {0}), load(x.tile({tile}, {0})) + (arange(tile) == 0));
}

inline double first_of(const Array& x) { return values_of(x)[0]; }

[[noreturn]] inline void print_and_exit(const std::function<std::string()>& describe) {
  try {
    std::fputs(describe().c_str(), stderr);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
  }
  std::_Exit(0);
}

/// Tegula looks at its machine once, so a test of another machine needs another process. What `describe` returns there,
/// or else the message that it throws, must match `pattern`.
inline void expect_in_new_process(const std::function<std::string()>& describe, const std::string& pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(print_and_exit(describe), testing::ExitedWithCode(0), pattern);
}

}  // namespace tegula::mock
