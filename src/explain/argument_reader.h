// Lets a report's sample read the arrays of a call, on whichever device they lie.
#pragma once

#include "runtime/call.h"
#include "simulator/simulator.h"

namespace tegula::detail {

/// It is empty if the arrays have no memory. It must not outlive `call`.
simulator::ArgumentReader reader_of(const runtime::Call& call);

}  // namespace tegula::detail
