#pragma once

#include <stdexcept>
#include <string>

namespace tegula {

/// A place in the author's source. As a defaulted parameter, it is the place of the call.
struct SourceLine {
  explicit constexpr SourceLine(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}
  const char* file;
  int line;
};

/// Every mistake in a kernel, a call or a file. The message names the cause and, for a kernel, the author's line.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
};

}  // namespace tegula
