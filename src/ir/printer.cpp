#include "ir/printer.h"

#include "support/text.h"

namespace tegula::ir {
namespace {

class Printer {
 public:
  Printer(const Function& function, bool with_lines)
      : function_(function), with_lines_(with_lines), numbers_(function.value_count(), -1) {}

  std::string print() {
    text_ = cat("kernel ", function_.name);
    if (function_.body.warps > 0) text_ += cat(", ", function_.threads(), " threads");
    if (function_.blocks > 1) text_ += cat(", clusters of ", function_.blocks);
    if (function_.shared_bytes > 0) text_ += cat(", ", function_.shared_bytes, " shared bytes");
    text_ += '\n';
    print_region(function_.body, "  ");
    return text_;
  }

 private:
  std::string name(Value value) {
    if (!value) return "null";
    if (auto number = function_.constant(value)) return to_string(*number, function_.dtype(value));
    if (numbers_[value.id] < 0) numbers_[value.id] = next_number_++;
    return cat('%', numbers_[value.id]);
  }

  std::string names(const Values& values) {
    std::vector<std::string> parts;
    for (Value value : values) parts.push_back(name(value));
    return joined(parts, ", ");
  }

  static std::string attributes(const Op& op) {
    std::vector<std::string> parts;
    for (int64_t attribute : op.attributes) parts.push_back(cat(attribute));
    if (op.code >= Code::reduce && op.code <= Code::scan_in_warp) parts[1] = cat(static_cast<Code>(op.attributes[1]));
    return parts.empty() ? "" : cat('[', joined(parts, ","), ']');
  }

  void print_op(const Op& op, const std::string& indent) {
    text_ += indent;
    if (!op.results.empty()) text_ += cat(names(op.results), " = ");
    text_ += cat(op.code, attributes(op), op.operands.empty() ? "" : " ", names(op.operands));
    for (size_t i = 0; i < op.results.size(); ++i) {
      const ValueInfo& info = function_[op.results[i]];
      text_ += cat(i == 0 ? " : " : ", ", info.type);
      if (info.distribution) text_ += cat(" {", *info.distribution, '}');
    }
    text_ += with_lines_ ? cat("  // ", op.where, '\n') : "\n";
    for (const Region& region : op.regions) {
      text_ += cat(indent, region.arguments.empty() ? "" : cat('(', names(region.arguments), ") "), "{\n");
      print_region(region, indent + "  ");
      text_ += cat(indent, "}\n");
    }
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

std::string to_string(Space space) {
  static constexpr std::array names{"registers", "view", "global", "shared", "local", "constant"};
  return names[static_cast<size_t>(space)];
}

std::string to_string(const Type& type) {
  return (type.space == Space::registers ? "" : cat(type.space, ' ')) +
         (type.shape.empty() ? cat(type.dtype) : describe(type.dtype, type.shape));
}

}  // namespace tegula::ir
