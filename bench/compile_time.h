#pragma once

namespace tegula::bench {

/// The milliseconds from tracing to CUDA text, for a loop that does attention's step this many times over.
double compile_milliseconds(int steps);

}  // namespace tegula::bench
