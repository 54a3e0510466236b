// Most of a CPU program's time goes on starting the C++ compiler and on optimising. This compiles many programs at
// once, unoptimised, which checks what Tegula emits some twenty times as fast.
#pragma once

#include <map>
#include <memory>

#include "runtime/observers.h"

namespace tegula::fuzz {

/// While one lives, its programs come from it whenever this thread runs them on the device cpu.
class CpuBatch {
 public:
  CpuBatch(uint32_t first_seed, uint32_t count);

 private:
  std::map<std::string, size_t> numbers_;
  std::shared_ptr<void> entries_;
  std::optional<runtime::CallObserver> observer_;
};

}  // namespace tegula::fuzz
