#pragma once

#include <string_view>

namespace tegula::cpu {

/// The types and scalar functions that emitted C++ uses. It includes no header, and the compiler can vectorise it.
extern const std::string_view prelude;

}  // namespace tegula::cpu
