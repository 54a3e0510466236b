#pragma once

#include <cstdint>
#include <string_view>

namespace tegula::cpu {

/// The width of a panel of `multiply`'s second operand.
inline constexpr int64_t panel_bytes = 64;

/// The types and scalar functions that emitted C++ uses. It includes no header, and the compiler can vectorise it.
extern const std::string_view prelude;

}  // namespace tegula::cpu
