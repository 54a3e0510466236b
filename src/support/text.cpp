#include "support/text.h"

#include <array>
#include <cstdio>

namespace tegula {
namespace {

std::string with_commas(const Shape& shape) {
  std::string text;
  for (int64_t extent : shape) text += cat(text.empty() ? "" : ",", extent);
  return text;
}

}  // namespace

std::string to_string(const Shape& shape) { return cat('(', with_commas(shape), ')'); }

std::string to_string(SourceLine where) {
  std::string_view path = where.file;
  return cat(path.substr(path.find_last_of('/') + 1), ':', where.line);
}

std::string describe(DType dtype, const Shape& shape) { return cat(dtype, '[', with_commas(shape), ']'); }

std::string fixed(double value, int digits) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", digits, value);
  return text.data();
}

std::string padded(std::string text, size_t width) {
  if (text.size() < width) text.resize(width, ' ');
  return text;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text += cat(i == 0 ? "" : separator, parts[i]);
  return text;
}

void internal_error(std::string_view what, SourceLine where) {
  throw std::logic_error(cat("internal error in Tegula at ", where, ": ", what));
}

}  // namespace tegula
