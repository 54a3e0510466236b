#include "ir/print_format.h"

#include <cstdio>

namespace tegula::ir {

void print_line(const Function& function, const Op& print, const std::vector<Number>& numbers) {
  // The format is cut after each conversion, so that a piece takes one number.
  auto form = print.as<Print>();
  size_t start = 0, end = 0;
  for (size_t i = 0; i < numbers.size(); ++i, start = end) {
    while (form.format[end = form.format.find('%', end) + 1] == '%') ++end;
    end = form.format.find_first_of("dug", end) + 1;
    std::string piece = form.format.substr(start, i + 1 < numbers.size() ? end - start : std::string::npos);
    if (function.dtype(form.numbers[i]) == f64) {
      std::printf(piece.c_str(), numbers[i].real());
    } else {
      std::printf(piece.c_str(), numbers[i].bits);
    }
  }
}

}  // namespace tegula::ir
