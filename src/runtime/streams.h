#pragma once

#include "tegula/stream.h"

namespace tegula::detail {

/// Refuses work for a GPU on a stream that was made for another device.
void check_stream(const Stream& stream, Device device);

struct StreamAccess {
  /// The same queue, known to belong to `device`.
  static Stream on_device(Stream stream, Device device) {
    stream.device_ = device;
    return stream;
  }
};

}  // namespace tegula::detail
