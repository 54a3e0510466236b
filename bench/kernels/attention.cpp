// The example kernels that attention.py times.
#include "../../examples/attention.h"

using namespace tegula;

TEGULA_EXPORT(soft_capping);
TEGULA_EXPORT(sliding_window);
