// How a form, such as `Load`, is stored in an operation.
//
// A form is a plain struct that lists its fields with TEGULA_FIELDS. Its Values go into the operation's `operands`, in
// order, so that a pass can follow or replace operands without knowing the operation. Its other fields go into
// `attributes`, along with the length of each optional operand and list of operands. The printer and the parser take
// the fields' names from the same list.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "ir/codes.h"
#include "layout/distribution.h"

/// Inside a struct: lists all its members, in order. The unused binding makes it a compile error to leave one out.
#define TEGULA_FIELDS(...)                                                  \
  static constexpr std::string_view field_names = #__VA_ARGS__;             \
  auto fields() {                                                           \
    [](auto& self) { [[maybe_unused]] auto& [__VA_ARGS__] = self; }(*this); \
    return std::tie(__VA_ARGS__);                                           \
  }

#define TEGULA_NO_FIELDS                           \
  static constexpr std::string_view field_names{}; \
  static std::tuple<> fields() { return {}; }

/// An enum whose values have names in printed IR.
#define TEGULA_NAMED_ENUM(Name, ...)         \
  enum class Name : uint8_t { __VA_ARGS__ }; \
  inline std::vector<std::string> names_of(Name /*any*/) { return ::tegula::ir::split_names(#__VA_ARGS__); }

namespace tegula::ir {

struct Value {
  int id = -1;
  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
  bool operator<(const Value& other) const { return id < other.id; }
};
using Values = std::vector<Value>;

/// An operand that may be left out. It is then null.
struct OptionalValue : Value {
  OptionalValue(Value value = {}) : Value(value) {}
};

/// Bools and enums are held as integers.
using Attribute = std::variant<int64_t, Shape, std::string, Digits>;
using Attributes = std::vector<Attribute>;

struct Field {
  enum class Kind : uint8_t { operand, optional_operand, operands, integer, flag, choice, integers, text, layout };
  std::string name;
  Kind kind;
  /// What a new form holds here. Printed IR leaves out an attribute that has this value.
  Attribute initial = {};
  /// For a choice: the name of each value.
  std::vector<std::string> choices = {};
};

/// "a, b" as {"a", "b"}.
std::vector<std::string> split_names(std::string_view list);
std::vector<std::string> names_of(Code any);
std::vector<std::string> names_of(DType any);

template <class Form>
concept IsForm = requires {
  Form::field_names;
};

template <class T>
void write_field(const T& field, Values& operands, Attributes& attributes) {
  if constexpr (std::is_same_v<T, Value>) {
    operands.push_back(field);
  } else if constexpr (std::is_same_v<T, OptionalValue>) {
    write_field(field ? Values{field} : Values{}, operands, attributes);
  } else if constexpr (std::is_same_v<T, Values>) {
    operands.insert(operands.end(), field.begin(), field.end());
    attributes.emplace_back(std::ssize(field));
  } else if constexpr (std::is_scalar_v<T>) {
    attributes.emplace_back(static_cast<int64_t>(field));
  } else {
    attributes.emplace_back(field);
  }
}

template <class T>
void read_field(T& field, const Value*& operand, const Attribute*& attribute) {
  if constexpr (std::is_same_v<T, Value>) {
    field = *operand++;
  } else if constexpr (std::is_same_v<T, OptionalValue>) {
    if (std::get<int64_t>(*attribute++) != 0) field = *operand++;
  } else if constexpr (std::is_same_v<T, Values>) {
    field.assign(operand, operand + std::get<int64_t>(*attribute++));
    operand += field.size();
  } else if constexpr (std::is_scalar_v<T>) {
    field = static_cast<T>(std::get<int64_t>(*attribute++));
  } else {
    field = std::get<T>(*attribute++);
  }
}

template <IsForm Form>
void encode(Form form, Values& operands, Attributes& attributes) {
  std::apply([&](const auto&... fields) { (write_field(fields, operands, attributes), ...); }, form.fields());
}

template <IsForm Form>
Form decode(const Values& operands, const Attributes& attributes) {
  Form form{};
  [[maybe_unused]] const Value* operand = operands.data();
  [[maybe_unused]] const Attribute* attribute = attributes.data();
  std::apply([&](auto&... fields) { (read_field(fields, operand, attribute), ...); }, form.fields());
  return form;
}

template <class T>
constexpr Field::Kind kind_of_field() {
  if (std::is_same_v<T, Value>) return Field::Kind::operand;
  if (std::is_same_v<T, OptionalValue>) return Field::Kind::optional_operand;
  if (std::is_same_v<T, Values>) return Field::Kind::operands;
  if (std::is_same_v<T, bool>) return Field::Kind::flag;
  if (std::is_enum_v<T>) return Field::Kind::choice;
  if (std::is_same_v<T, Shape>) return Field::Kind::integers;
  if (std::is_same_v<T, std::string>) return Field::Kind::text;
  return std::is_same_v<T, Digits> ? Field::Kind::layout : Field::Kind::integer;
}

template <class T>
Field describe_field(const std::string& name, const T& initial) {
  Field field{name, kind_of_field<T>()};
  Values operands;
  Attributes attributes;
  write_field(initial, operands, attributes);
  if (!attributes.empty()) field.initial = attributes.front();
  if constexpr (std::is_enum_v<T>) field.choices = names_of(initial);
  return field;
}

template <IsForm Form>
std::vector<Field> fields_of() {
  Form form{};
  std::vector<std::string> names = split_names(Form::field_names);
  std::vector<Field> described;
  std::apply(
      [&](const auto&... fields) { (described.push_back(describe_field(names[described.size()], fields)), ...); },
      form.fields());
  return described;
}

/// Those of the operation's form.
const std::vector<Field>& fields_of(Code code);

}  // namespace tegula::ir
