// Writes JSON. The text is also safe inside an HTML script element.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tegula {

class Json {
 public:
  using List = std::vector<Json>;

  /// null
  Json() = default;
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(int value) : text_(std::to_string(value)) {}
  Json(int64_t value) : text_(std::to_string(value)) {}
  /// One that is not finite is null.
  Json(double value);
  /// Bytes that are not UTF-8 become U+FFFD.
  Json(const std::string& value);
  Json(const char* value) : Json(std::string(value)) {}
  Json(const List& items);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json object(const std::vector<std::pair<const char*, Json>>& fields);
  template <class Items, class Convert>
  static Json list_of(const Items& items, Convert convert) {
    List list;
    list.reserve(items.size());
    for (const auto& item : items) list.emplace_back(convert(item));
    return list;
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

}  // namespace tegula
