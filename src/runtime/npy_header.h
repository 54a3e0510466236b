// The Python dictionary that describes the array in a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "tegula/types.h"

namespace tegula::runtime {

struct NpyHeader {
  DType dtype = f32;
  Shape shape;
  bool big_endian = false, fortran_order = false;
};

/// `path` is for messages.
NpyHeader parse_npy_header(std::string_view text, const std::string& path);
/// For a row-major, little-endian array.
std::string format_npy_header(DType dtype, const Shape& shape);

}  // namespace tegula::runtime
