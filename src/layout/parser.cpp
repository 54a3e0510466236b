#include "layout/parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "support/text.h"

namespace tegula {
namespace {

constexpr int max_nesting = 64;

const std::map<std::string_view, Layout (*)(const Layout&)> unary_functions{
    {"coalesce", coalesce}, {"left_inverse", left_inverse}, {"right_inverse", right_inverse}};

const std::map<std::string_view, Layout (*)(const Layout&, const Tiler&)> tiler_functions{
    {"composition", composition},    {"logical_divide", logical_divide},   {"zipped_divide", zipped_divide},
    {"tiled_divide", tiled_divide},  {"logical_product", logical_product}, {"zipped_product", zipped_product},
    {"tiled_product", tiled_product}};

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Layout whole() {
    Layout result = layout(0);
    if (peek() != '\0' || position_ < text_.size()) expected("the end");
    return result;
  }

 private:
  Layout layout(int depth) {
    check_nesting(depth);
    if (at_swizzle()) return swizzled(swizzle(), "o", depth);
    if (at_name()) return call(depth);
    Tuple shape = tuple(depth);
    return accept(":") ? Layout(shape, tuple(depth)) : Layout::compact(shape);
  }

  Layout swizzled(Swizzle outer, std::string_view separator, int depth) {
    expect(separator);
    size_t start = position_;
    if (peek() != '(' && !at_name()) {
      int64_t offset = integer();
      if (accept("o")) return {outer, offset, layout(depth + 1)};
      position_ = start;
    }
    return {outer, 0, layout(depth + 1)};
  }

  Layout call(int depth) {
    size_t start = position_;
    while (position_ < text_.size() && (is_letter(text_[position_]) || text_[position_] == '_')) ++position_;
    std::string_view name = text_.substr(start, position_ - start);
    if (!unary_functions.contains(name) && !tiler_functions.contains(name) && name != "complement" && name != "slice") {
      std::vector<std::string> names{"complement", "slice"};
      for (const auto& entry : unary_functions) names.emplace_back(entry.first);
      for (const auto& entry : tiler_functions) names.emplace_back(entry.first);
      std::sort(names.begin(), names.end());
      fail("unknown layout function '", name, "'; there are ", joined(names, ", "));
    }
    expect("(");
    Layout result = apply(name, depth + 1);
    expect(")");
    return result;
  }

  Layout apply(std::string_view name, int depth) {
    if (name == "composition" && at_swizzle()) {
      size_t start = position_;
      Swizzle outer = swizzle();
      if (peek() == ',') return swizzled(outer, ",", depth);
      position_ = start;
    }
    Layout first = layout(depth);
    if (unary_functions.contains(name)) return unary_functions.at(name)(first);
    if (name == "complement") return complement(first, accept(",") ? integer() : 1);
    expect(",");
    return name == "slice" ? first.slice(tuple(depth)) : tiler_functions.at(name)(first, tiler(depth));
  }

  Tiler tiler(int depth) {
    check_nesting(depth);
    if (accept("<")) {
      std::vector<Tiler> modes{tiler(depth + 1)};
      while (accept(",")) modes.push_back(tiler(depth + 1));
      expect(">");
      return Tiler(modes);
    }
    if (at_name()) return layout(depth);
    Tuple shape = tuple(depth);
    return accept(":") ? Tiler(Layout(shape, tuple(depth))) : Tiler(shape);
  }

  Swizzle swizzle() {
    if (!accept("Swizzle")) expect("Sw");
    auto field = [&](std::string_view before) {
      expect(before);
      return static_cast<int>(std::clamp<int64_t>(integer(), -1000, 1000));
    };
    Swizzle result{field("<"), field(","), field(",")};
    expect(">");
    return result;
  }

  Tuple tuple(int depth) {
    check_nesting(depth);
    if (peek() == '_' && text_.find_first_of("-0123456789", position_) != position_ + 1) {
      ++position_;
      return Tuple::wildcard();
    }
    if (!accept("(")) return integer();
    std::vector<Tuple> items;
    while (!accept(")")) {
      items.push_back(tuple(depth + 1));
      if (!accept(",") && peek() != ')') expected("',' or ')'");
    }
    return Tuple(items);
  }

  int64_t integer() {
    accept("_");
    int64_t value = 0;
    auto [end, error] = std::from_chars(text_.data() + position_, text_.data() + text_.size(), value);
    if (error != std::errc()) expected(error == std::errc::result_out_of_range ? "a 64-bit integer" : "an integer");
    position_ = end - text_.data();
    return value;
  }

  static bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
  bool at_name() { return is_letter(peek()); }
  bool at_swizzle() { return at_name() && text_.substr(position_).starts_with("Sw"); }

  char peek() {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    return position_ < text_.size() ? text_[position_] : '\0';
  }

  bool accept(std::string_view token) {
    peek();
    if (!text_.substr(position_).starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(cat('\'', token, '\''));
  }

  static void check_nesting(int depth) {
    if (depth > max_nesting) fail("a layout expression may nest at most ", max_nesting, " deep");
  }

  [[noreturn]] void expected(const std::string& what) const {
    fail("expected ", what, " at character ", position_ + 1, " of the layout '", text_.substr(0, 200), "'");
  }

  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace

Layout parse_layout(std::string_view text) { return Parser(text).whole(); }

}  // namespace tegula
