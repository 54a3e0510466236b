#pragma once

#include <cfenv>

namespace tegula {

/// While one lives, its thread rounds to the nearest and keeps subnormals, whatever the program has set. Constants are
/// folded and GPUs are simulated with the host's arithmetic, and neither may depend on `torch.set_flush_denormal`.
class StandardFloats {
 public:
  StandardFloats() {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloats() { std::fesetenv(&outer_); }
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;

 private:
  std::fenv_t outer_{};
};

}  // namespace tegula
