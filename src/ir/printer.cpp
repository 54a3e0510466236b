#include "ir/printer.h"

#include <algorithm>
#include <cmath>

#include "ir/header_lines.h"
#include "ir/ranges.h"
#include "support/quoting.h"

namespace tegula::ir {
namespace {

constexpr int most_unnamed_operands = 4;

std::string constant_text(Number number, DType dtype) {
  if (dtype == i64 || dtype == boolean) return to_string(number, dtype);
  // A NaN can carry the bits of a narrower one, which only its own bits show.
  bool is_nan = is_float(dtype) && std::isnan(number.real());
  return cat(dtype, '(', is_nan ? cat("bits ", number.bits) : to_string(number, dtype), ')');
}

std::string attribute_text(const Field& field, const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute)) return quoted_for_c(*text);
  if (const auto* layout = std::get_if<Digits>(&attribute)) return cat('<', *layout, '>');
  if (const auto* integers = std::get_if<Shape>(&attribute)) {
    std::vector<std::string> parts;
    for (int64_t integer : *integers) parts.push_back(cat(integer));
    return cat('[', joined(parts, ", "), ']');
  }
  int64_t value = std::get<int64_t>(attribute);
  if (field.kind == Field::Kind::flag) return value != 0 ? "true" : "false";
  return field.kind == Field::Kind::choice ? field.choices.at(value) : cat(value);
}

TensorLine line_of(const Function& function, int number) {
  const ArgumentTraits& traits = function.signature.arguments[number];
  TensorLine line{.dtype = traits.dtype,
                  .alignment = traits.alignment,
                  .same_as = traits.same_as != number ? traits.same_as : unset,
                  .descends = traits.descends,
                  .is_huge = traits.is_huge};
  std::vector<std::string> kinds;
  for (int axis = 0; axis < traits.rank; ++axis) {
    kinds.push_back(names_of(StrideKind{})[static_cast<size_t>(traits.axes[axis].stride)]);
    line.stride_divisors.push_back(traits.axes[axis].stride_divisor);
    line.size_divisors.push_back(traits.axes[axis].size_divisor);
  }
  line.strides = joined(kinds, " ");
  for (Shape* divisors : {&line.stride_divisors, &line.size_divisors}) {
    if (*divisors == Shape(traits.rank, 1)) divisors->clear();
  }
  auto least = function.least_lengths.find(number);
  if (least != function.least_lengths.end()) line.least_length = least->second;
  return line;
}

class Printer {
 public:
  Printer(const Function& function, bool with_lines)
      : function_(function), with_lines_(with_lines), numbers_(function.value_count(), -1) {}

  std::string print() {
    print_header();
    text_ += cat(opening(function_.body), '\n');
    print_region(function_.body, "  ");
    return text_ + "}\n";
  }

 private:
  template <IsForm Form>
  std::string line(const char* keyword, const Form& form) {
    Values operands;
    Attributes attributes;
    encode(form, operands, attributes);
    return cat(keyword, fields_text(fields_of<Form>(), operands, attributes), '\n');
  }

  void print_header() {
    text_ = cat("kernel ", quoted_unless_plain(function_.name), function_.signature.wide ? " wide\n" : "\n");
    for (int number = 0; number < std::ssize(function_.signature.arguments); ++number) {
      const ArgumentTraits& traits = function_.signature.arguments[number];
      switch (traits.kind) {
        case ArgumentTraits::Kind::tensor: text_ += line("tensor", line_of(function_, number)); break;
        case ArgumentTraits::Kind::scalar: text_ += line("scalar", ScalarLine{traits.dtype}); break;
        case ArgumentTraits::Kind::constant: text_ += "constant\n"; break;
      }
    }
    // Guards are recorded in the order in which the author's C++ was evaluated, which differs among compilers.
    std::multiset<std::string> guards;
    for (const SizeGuard& guard : function_.guards) guards.insert(line("size_guard", guard));
    for (const EqualityGuard& guard : function_.equalities) guards.insert(line("equality_guard", guard));
    for (const CapacityGuard& guard : function_.capacities) guards.insert(line("capacity_guard", guard));
    for (const std::string& guard : guards) text_ += guard;
    if (std::string schedule = line("schedule", function_.schedule); schedule != "schedule\n") text_ += schedule;
  }

  static std::string quoted_unless_plain(const std::string& name) {
    auto is_plain = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
    return !name.empty() && std::all_of(name.begin(), name.end(), is_plain) ? name : quoted_for_c(name);
  }

  std::string name(Value value) {
    if (!value) return "null";
    if (auto number = function_.constant(value)) return constant_text(*number, function_.dtype(value));
    if (numbers_[value.id] < 0) numbers_[value.id] = next_number_++;
    return cat('%', numbers_[value.id]);
  }

  std::string names(const Values& values) {
    std::vector<std::string> parts;
    for (Value value : values) parts.push_back(name(value));
    return joined(parts, ", ");
  }

  std::string fields_text(const std::vector<Field>& fields, const Values& operands, const Attributes& attributes) {
    auto is_required = [](const Field& field) { return field.kind == Field::Kind::operand; };
    bool names_all = std::count_if(fields.begin(), fields.end(), is_required) > most_unnamed_operands;
    std::string unnamed, named;
    auto operand = operands.begin();
    auto attribute = attributes.begin();
    for (const Field& field : fields) {
      std::string text;
      if (is_required(field)) {
        text = name(*operand++);
      } else if (field.kind == Field::Kind::optional_operand || field.kind == Field::Kind::operands) {
        Values group(operand, operand + std::get<int64_t>(*attribute++));
        operand += std::ssize(group);
        if (!group.empty()) text = field.kind == Field::Kind::operands ? cat('[', names(group), ']') : names(group);
      } else {
        // A choice has no obvious default, so it is shown unless it says that nothing is known.
        bool is_shown = field.kind == Field::Kind::choice && attribute_text(field, *attribute) != "unknown";
        if (*attribute != field.initial || is_shown) text = attribute_text(field, *attribute);
        ++attribute;
      }
      if (is_required(field) && !names_all) {
        unnamed += cat(unnamed.empty() ? " " : ", ", text);
      } else if (!text.empty()) {
        named += cat(' ', field.name, '=', text);
      }
    }
    return unnamed + named;
  }

  std::string type_text(Value value) const {
    const ValueInfo& info = function_[value];
    std::string text = to_string(info.type);
    if (info.distribution) text += cat(" <", *info.distribution, '>');
    if (info.distinct) text += " distinct";
    KnownRange derived = info.definition != nullptr ? range_of_result(function_, *info.definition, value)
                                                    : range_of_type(info.type.dtype);
    if (derived.min != info.range.min || derived.max != info.range.max)
      text += cat(" in [", info.range.min, ", ", info.range.max, ']');
    return text;
  }

  /// Up to and with the brace. The range of an index follows from its grid or loop, so it is not shown.
  std::string opening(const Region& region) {
    std::vector<std::string> arguments;
    for (Value value : region.arguments) {
      bool is_index = static_cast<bool>(function_.range(value).below);
      arguments.push_back(cat(name(value), ": ", is_index ? to_string(function_.type(value)) : type_text(value)));
    }
    std::string text = arguments.empty() ? "" : cat('(', joined(arguments, ", "), ") ");
    if (region.warps > 0) text += cat("warps=", region.warps, ' ');
    if (region.first_warp > 0) text += cat("first_warp=", region.first_warp, ' ');
    return text + '{';
  }

  void print_op(const Op& op, const std::string& indent) {
    text_ += indent;
    if (!op.results.empty()) text_ += cat(names(op.results), " = ");
    text_ += cat(op.code, fields_text(fields_of(op.code), op.operands, op.attributes));
    for (Value result : op.results) text_ += cat(result == op.result() ? " : " : ", ", type_text(result));
    if (!op.regions.empty()) text_ += cat(' ', opening(op.regions.front()));
    text_ += with_lines_ && op.where.line > 0 ? cat("  // ", op.where, '\n') : "\n";
    for (const Region& region : op.regions) {
      bool is_first = &region == op.regions.data();
      if (!is_first && region.ops.empty() && region.yields.empty()) continue;
      if (!is_first) text_ += cat(indent, "} else ", opening(region), '\n');
      print_region(region, indent + "  ");
    }
    if (!op.regions.empty()) text_ += cat(indent, "}\n");
  }

  void print_region(const Region& region, const std::string& indent) {
    for (const Op* op : region.ops) {
      if (op->code != Code::constant) print_op(*op, indent);
    }
    if (!region.yields.empty()) text_ += cat(indent, "yield ", names(region.yields), '\n');
  }

  const Function& function_;
  bool with_lines_;
  std::vector<int> numbers_;
  int next_number_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Function& function, bool with_lines) { return Printer(function, with_lines).print(); }

std::string to_string(Space space) { return names_of(space)[static_cast<size_t>(space)]; }

std::string to_string(const Type& type) {
  if (type == descriptor_type) return "descriptor";
  if (type == ring_type) return "ring";
  return (type.space == Space::registers ? "" : cat(type.space, ' ')) +
         (type.shape.empty() ? cat(type.dtype) : describe(type.dtype, type.shape));
}

}  // namespace tegula::ir
