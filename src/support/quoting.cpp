#include "support/quoting.h"

#include "support/text.h"

namespace tegula {

std::string quoted_for_c(const std::string& text) {
  std::string literal = "\"";
  for (char c : text) {
    auto code = static_cast<unsigned char>(c);
    bool is_plain = code >= ' ' && c != '"' && c != '\\' && c != '?';
    literal += is_plain ? cat(c) : c == '\n' ? "\\n" : cat('\\', code / 64, code / 8 % 8, code % 8);
  }
  return literal + '"';
}

}  // namespace tegula
