// Building messages, and raising the two kinds of error: the user's (`fail`) and our own (`ensure`).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tegula/error.h"
#include "tegula/types.h"

namespace tegula {

/// "kernel.cpp:12", without the folders.
std::string to_string(SourceLine where);
/// "f32[3,4]"
std::string describe(DType dtype, const Shape& shape);
/// `value` with this many digits after the point.
std::string fixed(double value, int digits);
/// `text` filled with spaces to at least `width` characters.
std::string padded(std::string text, size_t width);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

template <class T>
void append_text(std::string& text, const T& part) {
  if constexpr (std::is_same_v<T, char> || std::is_convertible_v<T, std::string_view>) {
    text += part;
  } else if constexpr (std::is_integral_v<T>) {
    text += std::to_string(part);
  } else {
    text += to_string(part);
  }
}

/// Strings, integers and anything that has a `to_string`, one after another.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(cat(parts...));
}

template <class... Parts>
[[noreturn]] void fail_at(SourceLine where, const Parts&... parts) {
  throw Error(cat(where, ": ", parts...));
}

/// A fault of Tegula's own. Throws `std::logic_error`, so that no test mistakes it for a refusal.
[[noreturn]] void internal_error(std::string_view what, SourceLine where = SourceLine());

inline void ensure(bool holds, std::string_view what, SourceLine where = SourceLine()) {
  if (!holds) internal_error(what, where);
}

}  // namespace tegula
