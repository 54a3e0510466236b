#include "cpu/elements.h"

#include "ir/uses.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cpu {
namespace {

using namespace ir;

std::string flat_index(const Coordinates& at, const Shape& shape) {
  std::vector<std::string> terms;
  Shape strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) terms.push_back(strides[axis] == 1 ? at[axis] : cat(at[axis], " * ", strides[axis]));
  }
  return terms.empty() ? "0" : joined(terms, " + ");
}

}  // namespace

std::string literal(Number value, DType dtype) {
  uint64_t bits = 0;
  write_number(&bits, dtype, value);
  return dtype == f32 || dtype == f64 ? cat("bitcast<", dtype, ">(u", 8 * size_of(dtype), '(', bits, "ull))")
                                      : cat(dtype, '(', bits, "ull)");
}

std::string converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (is_narrow_float(from)) return converted(cat("from_", from, '(', value, ')'), f32, to);
  if (is_narrow_float(to)) return cat("to_", to, '(', converted(value, from, f32), ')');
  return is_float(from) && is_integer(to) ? cat("saturate<", to, ">(", value, ')') : cat(to, '(', value, ')');
}

Elements::Elements(const Function& function) : function_(function), is_held_(function.value_count(), true) {
  std::vector<int> uses = count_uses(function);
  std::function<void(const Region&)> visit = [&](const Region& region) {
    std::set<Value> used_once_here;
    for (const Op* op : region.ops) {
      for (const Region& inner : op->regions) visit(inner);
      // These read an operand's elements several times.
      if (op->code != Code::broadcast && op->code != Code::dot)
        used_once_here.insert(op->operands.begin(), op->operands.end());
    }
    used_once_here.insert(region.yields.begin(), region.yields.end());
    for (const Op* op : region.ops) {
      bool is_light = is_elementwise(op->code) || is_movement(op->code) || op->code == Code::iota;
      if (!is_light || function.shape(op->result()).empty()) continue;
      Value value = op->result();
      is_held_[value.id] = !function[value].recomputable && op->code != Code::broadcast &&
                           (uses[value.id] > 1 || !used_once_here.contains(value));
    }
  };
  visit(function.body);
}

std::string Elements::name(Value value) { return cat('v', value.id); }

std::string Elements::place(Value value, const Coordinates& at) const {
  const Shape& shape = function_.shape(value);
  return shape.empty() ? name(value) : cat("tiles.", name(value), '[', flat_index(at, shape), ']');
}

std::string Elements::get(Value value, const Coordinates& at) {
  if (is_held(value)) return place(value, at);
  if (auto found = known_.find({value, at}); found != known_.end()) return found->second;
  const Op& op = *function_[value].definition;
  std::string text = compute(op, at);
  if (is_elementwise(op.code)) {
    line(cat(function_.dtype(value), " e", ++temporaries_, " = ", text, ';'));
    text = cat('e', temporaries_);
  }
  return known_[{value, at}] = text;
}

std::string Elements::compute(const Op& op, const Coordinates& at) {
  if (op.code == Code::iota) return cat("i64(", at[0], ')');
  if (is_movement(op.code)) return get(op.operands[0], source_of(op, at));
  std::vector<std::string> operands;
  for (Value operand : op.operands) operands.push_back(get(operand, at));
  return elementwise(op, operands);
}

Coordinates Elements::source_of(const Op& movement, const Coordinates& at) const {
  const Shape &from = function_.shape(movement.operands[0]), &to = function_.shape(movement.result());
  Coordinates source(from.size(), "0");
  if (movement.code == Code::reshape) {
    for (const AxisGroup& group : reshape_groups(from, to)) {
      std::string index = at[group.to[0]];
      for (size_t i = 1; i < group.to.size(); ++i)
        index = cat('(', index, " * ", to[group.to[i]], " + ", at[group.to[i]], ')');
      for (size_t i = group.from.size(); i-- > 1; index = cat('(', index, " / ", from[group.from[i]], ')'))
        source[group.from[i]] = cat('(', index, " % ", from[group.from[i]], ')');
      source[group.from[0]] = index;
    }
    return source;
  }
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (movement.code != Code::broadcast || from[axis] > 1)
      source[movement.code == Code::permute ? movement.attributes[axis] : axis] = at[axis];
  }
  if (movement.code != Code::slice) return source;
  int64_t start = movement.attributes[1], extent = from[movement.axis()];
  std::string& position = source[movement.axis()] = cat('(', at[movement.axis()], " + ", start, ')');
  bool overhangs = start < 0 || start + to[movement.axis()] > extent;
  if (overhangs && !function_[movement.result()].recomputable)
    position = cat("min<i64>(max<i64>(", position, ", 0), ", extent - 1, ')');
  return source;
}

std::string Elements::elementwise(const Op& op, const std::vector<std::string>& operands) const {
  static const std::map<Code, const char*> infixes{
      {Code::add, "+"},    {Code::subtract, "-"},  {Code::multiply, "*"}, {Code::bit_and, "&"},
      {Code::bit_or, "|"}, {Code::bit_xor, "^"},   {Code::less, "<"},     {Code::less_equal, "<="},
      {Code::equal, "=="}, {Code::not_equal, "!="}};
  static const std::map<Code, const char*> renamed{
      {Code::abs, "fabs"}, {Code::round, "rint"}, {Code::remainder, "fmod"}};
  DType from = function_.dtype(op.operands.back()), to = function_.dtype(op.result());
  const std::string &a = operands[0], &b = operands.back();
  std::string arguments = cat('(', joined(operands, ", "), ')');
  if (infixes.contains(op.code)) return cat(a, ' ', infixes.at(op.code), ' ', b);
  switch (op.code) {
    case Code::select: return cat("choose<", to, '>', arguments);
    case Code::cast: return converted(a, from, to);
    case Code::bitcast: return cat("bitcast<", to, '>', arguments);
    case Code::negate: return cat('-', a);
    case Code::bit_not: return cat(from == boolean ? '!' : '~', a);
    default: break;
  }
  if (!is_float(from) || op.code == Code::min || op.code == Code::max) return cat(op.code, '<', from, '>', arguments);
  if (op.code == Code::divide) return cat(a, " / ", b);
  if (op.code == Code::exp && from == f32) return "exponential" + arguments;
  std::string function = op.code == Code::rsqrt      ? "sqrt"
                         : renamed.contains(op.code) ? renamed.at(op.code)
                                                     : cat(op.code);
  return cat(op.code == Code::rsqrt ? "1 / " : "", "__builtin_", function, from == f32 ? "f" : "", arguments);
}

void Elements::line(const std::string& text) { text_ += cat(std::string(2 * depth_, ' '), text, '\n'); }

void Elements::block(const std::string& head, const std::function<void()>& body) {
  auto outside = known_;
  line(head.empty() ? "{" : head + " {");
  ++depth_;
  body();
  --depth_;
  line("}");
  known_ = std::move(outside);
}

}  // namespace tegula::cpu
