#include "ir/formula.h"

#include <algorithm>
#include <sstream>

namespace tegula::ir {
namespace {

/// The value of an enum that has this name.
template <class Enum>
std::optional<Enum> value_named(const std::string& name) {
  static const std::vector<std::string> names = names_of(Enum{});
  auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

std::vector<int> read_numbers(std::istream& words) {
  std::vector<int> numbers;
  for (int number = 0; words >> number;) numbers.push_back(number);
  return numbers;
}

std::string numbers_text(const std::vector<int>& numbers) {
  std::string text;
  for (int number : numbers) text += cat(' ', number);
  return text;
}

size_t operand_count(Code code) {
  return has_form<Binary>(code) ? 2 : has_form<Select>(code) || has_form<Fma>(code) ? 3 : 1;
}

}  // namespace

std::optional<Formula> Formula::parse(const std::string& text, const std::vector<DType>& inputs) {
  if (value_named<Code>(text) && inputs.size() == 2) return parse(cat(text, ' ', inputs[0], " 0 1 -> 2"), inputs);
  size_t arrow = text.find("->");
  if (arrow == std::string::npos) return std::nullopt;
  Formula formula{inputs};
  auto are_known = [&](const std::vector<int>& numbers) {
    return std::ranges::all_of(
        numbers, [&](int number) { return number >= 0 && number < std::ssize(inputs) + std::ssize(formula.steps); });
  };
  std::istringstream steps(text.substr(0, arrow)), results(text.substr(arrow + 2));
  for (std::string line; std::getline(steps >> std::ws, line, ',');) {
    std::istringstream words(line);
    std::string name, type;
    words >> name >> type;
    std::optional<Code> code = value_named<Code>(name);
    std::optional<DType> dtype = value_named<DType>(type);
    std::vector<int> operands = read_numbers(words);
    if (!code || !dtype || !is_elementwise(*code) || operands.size() != operand_count(*code) || !are_known(operands))
      return std::nullopt;
    formula.steps.push_back({*code, *dtype, operands});
  }
  formula.results = read_numbers(results);
  return are_known(formula.results) ? std::optional(formula) : std::nullopt;
}

Formula Formula::of(const Function& function, const Scan& scan) {
  return parse(scan.combiner, combiner_types(function, scan.tiles, scan.captured)).value();
}

Formula Formula::of(const Function& function, const Reduce& reduce) {
  return parse(reduce.formula, combiner_types(function, reduce.tiles, reduce.captured)).value();
}

std::string Formula::text() const {
  if (std::optional<Code> code = only_operation()) return to_string(*code);
  std::vector<std::string> lines;
  lines.reserve(steps.size());
  for (const Step& step : steps) lines.push_back(cat(step.code, ' ', step.dtype, numbers_text(step.operands)));
  return cat(joined(lines, ", "), " ->", numbers_text(results));
}

std::optional<Code> Formula::only_operation() const {
  bool is_one = inputs.size() == 2 && steps.size() == 1 && results == std::vector{2} && is_commutative(steps[0].code);
  return is_one && steps[0].operands[0] != steps[0].operands[1] ? std::optional(steps[0].code) : std::nullopt;
}

DType Formula::operand_type(const Step& step) const {
  auto number = static_cast<size_t>(step.operands.back());
  return number < inputs.size() ? inputs[number] : steps[number - inputs.size()].dtype;
}

std::vector<DType> combiner_types(const Function& function, const Values& tiles, const Values& captured) {
  std::vector<DType> types;
  for (Value value : combiner_inputs(tiles, tiles, captured)) types.push_back(function.dtype(value));
  return types;
}

OpData giving_the_first(OpData op) {
  if (op.code == Code::scan) op.edit<Scan>([](Scan& scan) { scan.gives = 0; });
  if (op.code == Code::reduce) op.edit<Reduce>([](Reduce& reduce) { reduce.gives = 0; });
  return op;
}

}  // namespace tegula::ir
