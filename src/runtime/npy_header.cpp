#include "runtime/npy_header.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

/// NumPy's name for the type, without the byte order.
std::string type_code(DType dtype) {
  char kind = dtype == boolean                 ? 'b'
              : dtype == bf16 || dtype == e4m3 ? 'V'
              : is_float(dtype)                ? 'f'
              : is_signed(dtype)               ? 'i'
                                               : 'u';
  return cat(kind, size_of(dtype));
}

std::string name_unsupported(std::string_view code) {
  switch (code.empty() ? ' ' : code[0]) {
    case 'c': return "complex numbers";
    case 'O': return "Python objects";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or times";
    default: return "elements";
  }
}

class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& path) : rest_(text), path_(path) {}

  NpyHeader parse() {
    std::set<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      std::string_view key = quoted();
      expect(":");
      parse_value(key);
      keys.insert(key);
      if (!accept(",") && !rest_.starts_with('}')) damaged("expected ',' or '}'");
    }
    if (keys.size() != 3) damaged("it needs descr, fortran_order and shape");
    return header_;
  }

 private:
  void parse_value(std::string_view key) {
    if (key == "descr") {
      parse_type();
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order) expect("False");
    } else if (key == "shape") {
      parse_shape();
    } else {
      damaged("it has an unknown key");
    }
  }

  void parse_type() {
    if (accept("[")) fail(path_, " holds records with named fields; save one field as a plain array");
    std::string_view full = quoted(), code = full.substr(std::min(full.find_first_not_of("<>|="), full.size()));
    header_.big_endian = full.starts_with('>');
    const auto* found =
        std::find_if(all_dtypes.begin(), all_dtypes.end(), [&](DType dtype) { return type_code(dtype) == code; });
    if (found == all_dtypes.end()) {
      fail(path_, " holds ", name_unsupported(code), " of the type '", full.substr(0, 20),
           "'; Tegula reads bool, integers, and floats of 16 to 64 bits");
    }
    header_.dtype = *found;
  }

  void parse_shape() {
    header_.shape.clear();
    expect("(");
    while (!accept(")")) {
      auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), header_.shape.emplace_back());
      if (error != std::errc() || header_.shape.back() < 0) damaged("an extent is not a count");
      rest_.remove_prefix(end - rest_.begin());
      accept("L");  // Python 2 wrote these.
      if (!accept(",") && !rest_.starts_with(')')) damaged("expected ',' or ')'");
    }
  }

  std::string_view quoted() {
    char quote = accept("'") ? '\'' : '"';
    if (quote == '"' && !accept("\"")) damaged("expected a string");
    size_t length = rest_.find(quote);
    if (length == std::string_view::npos) damaged("a string has no end");
    std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(cat("expected '", token, '\''));
  }

  [[noreturn]] void damaged(const std::string& reason) const { fail(path_, " has a damaged header: ", reason); }

  std::string_view rest_;
  const std::string& path_;
  NpyHeader header_;
};

}  // namespace

NpyHeader parse_npy_header(std::string_view text, const std::string& path) { return HeaderParser(text, path).parse(); }

std::string format_npy_header(DType dtype, const Shape& shape) {
  std::string extents;
  for (int64_t extent : shape) extents += cat(extent, ", ");
  return cat("{'descr': '", size_of(dtype) == 1 ? '|' : '<', type_code(dtype), "', 'fortran_order': False, 'shape': (",
             extents, "), }");
}

}  // namespace tegula::runtime
