// Reads layouts and expressions over them:
//
//   layout = tuple [":" tuple] | swizzle "o" [integer "o"] layout | name "(" arguments ")"
//   tuple  = integer | "_" | "(" tuple, ... ")"          an integer may have CuTe's leading underscore
//   tiler  = layout | tuple | "<" tiler, ... ">"
#pragma once

#include <string_view>

#include "tegula/layout.h"

namespace tegula {

Layout parse_layout(std::string_view text);

}  // namespace tegula
