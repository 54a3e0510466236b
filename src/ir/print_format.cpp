#include "ir/print_format.h"

#include <cstdio>

namespace tegula::ir {

void print_line(const Function& function, const Op& print, const std::vector<Number>& numbers) {
  // The format is cut after each conversion, so that a piece takes one number.
  size_t start = 0, end = 0;
  for (size_t i = 0; i < numbers.size(); ++i, start = end) {
    while (print.text[end = print.text.find('%', end) + 1] == '%') ++end;
    end = print.text.find_first_of("dug", end) + 1;
    std::string piece = print.text.substr(start, i + 1 < numbers.size() ? end - start : std::string::npos);
    if (function.dtype(print.operands[i + 1]) == f64) {
      std::printf(piece.c_str(), numbers[i].real());
    } else {
      std::printf(piece.c_str(), numbers[i].bits);
    }
  }
}

}  // namespace tegula::ir
