#include "support/json.h"

#include <array>
#include <charconv>
#include <cmath>

#include "support/text.h"

namespace tegula {
namespace {

/// The bytes of the character that `text` starts with, or 0 if it is not well formed.
size_t character_length(std::string_view text) {
  auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  int lead = byte(0);
  size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
  // These bounds leave out overlong forms, surrogates, and what lies past U+10FFFF.
  int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80, high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    if (byte(i) < low || byte(i) > high) return 0;
  }
  return length;
}

}  // namespace

Json::Json(double value) {
  std::array<char, 32> digits{};
  if (std::isfinite(value))
    text_ = {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 6).ptr};
}

Json::Json(const std::string& value) : text_("\"") {
  constexpr std::string_view hex = "0123456789abcdef";
  for (std::string_view rest = value; !rest.empty();) {
    size_t length = character_length(rest);
    char c = rest[0];
    if (length == 0) {
      text_ += "\\ufffd";
    } else if (c == '"' || c == '\\' || c == '\n') {
      text_ += cat('\\', c == '\n' ? 'n' : c);
    } else if (length == 1 && (c < ' ' || c == '<')) {
      text_ += cat("\\u00", hex[c / 16], hex[c % 16]);
    } else {
      text_ += rest.substr(0, length);
    }
    rest.remove_prefix(length == 0 ? 1 : length);
  }
  text_ += '"';
}

Json::Json(const List& items) : text_("[") {
  for (const Json& item : items) text_ += cat(&item == items.data() ? "" : ", ", item.text_);
  text_ += ']';
}

Json Json::object(const std::vector<std::pair<const char*, Json>>& fields) {
  Json json;
  json.text_ = '{';
  for (const auto& [name, value] : fields)
    json.text_ += cat(json.text_.size() == 1 ? "\"" : ", \"", name, "\": ", value.text_);
  json.text_ += '}';
  return json;
}

}  // namespace tegula
