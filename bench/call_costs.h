#pragma once

#include "bench.h"

namespace tegula::bench {

/// The first call includes loading NVRTC, if this process has compiled nothing yet.
CallCosts measure_call_costs();

}  // namespace tegula::bench
