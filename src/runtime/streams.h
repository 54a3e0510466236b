#pragma once

#include "tegula/stream.h"

namespace tegula::detail {

/// Refuses work for a GPU on a stream that was made for another device.
void check_stream(const Stream& stream, Device device);

}  // namespace tegula::detail
