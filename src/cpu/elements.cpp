#include "cpu/elements.h"

#include "ir/movement.h"
#include "ir/uses.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cpu {

using namespace ir;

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
      // A broadcast, a dot or a pick may read each element of an operand several times, so it does not count as a
      // single use.
      if (op->code != Code::broadcast && op->code != Code::dot && op->code != Code::pick)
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
  return function_.shape(value).empty() ? name(value) : array_of(value).element(at);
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
  if (is_movement(op.code)) return get(source_of(op), source_coordinates(op, at));
  if (op.code == Code::pick) return picked(op.as<Pick>(), at);
  std::vector<std::string> operands;
  for (Value operand : op.operands) operands.push_back(get(operand, at));
  return elementwise(op.code, function_.dtype(op.operands.back()), function_.dtype(op.result()), operands);
}

std::string Elements::picked(const Pick& pick, const Coordinates& at) {
  Coordinates source = at;
  for (size_t axis = 0; axis < at.size(); ++axis) source[axis] = function_.shape(pick.tile)[axis] == 1 ? "0" : at[axis];
  source[pick.axis] = pick.indices ? get(pick.indices, at) : cat('(', at[pick.axis], " ^ ", pick.flips, ')');
  return get(pick.tile, source);
}

Coordinates Elements::source_coordinates(const Op& movement, const Coordinates& at) const {
  const Shape &from = function_.shape(source_of(movement)), &to = function_.shape(movement.result());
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
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (movement.code != Code::broadcast || from[axis] > 1) source[source_axis(movement, axis)] = at[axis];
  }
  if (movement.code != Code::slice) return source;
  auto slice = movement.as<Slice>();
  int64_t start = slice.start, extent = from[slice.axis];
  std::string& position = source[slice.axis] = cat('(', at[slice.axis], " + ", start, ')');
  bool overhangs = start < 0 || start + to[slice.axis] > extent;
  if (overhangs && !function_[movement.result()].recomputable)
    position = cat("min<i64>(max<i64>(", position, ", 0), ", extent - 1, ')');
  return source;
}

std::string elementwise(Code code, DType from, DType to, const std::vector<std::string>& operands) {
  const std::string &a = operands.front(), &b = operands.back();
  std::string arguments = cat('(', joined(operands, ", "), ')');
  auto infix = [&](const char* symbol) { return cat(a, ' ', symbol, ' ', b); };
  // A function of C's maths library, by its name for f64.
  auto maths = [&](const char* name) { return cat("__builtin_", name, from == f32 ? "f" : "", arguments); };
  auto of_flushed = [&](const char* name) { return cat("__builtin_", name, "f(flushed(", a, "))"); };
  // A function in prelude.cpp, for what C++ leaves undefined or defines otherwise than the IR.
  auto own = [&](const char* name) { return cat(name, '<', from, '>', arguments); };
  switch (code) {
    case Code::select: return cat("choose<", to, '>', arguments);
    case Code::cast: return converted(a, from, to);
    case Code::bitcast: return cat("bitcast<", to, '>', arguments);
    case Code::negate: return cat('-', a);
    case Code::bit_not: return cat(from == boolean ? '!' : '~', a);
    case Code::add: return infix("+");
    case Code::subtract: return infix("-");
    case Code::multiply: return infix("*");
    case Code::bit_and: return infix("&");
    case Code::bit_or: return infix("|");
    case Code::bit_xor: return infix("^");
    case Code::less: return infix("<");
    case Code::less_equal: return infix("<=");
    case Code::equal: return infix("==");
    case Code::not_equal: return infix("!=");
    case Code::min: return own("min");
    case Code::max: return own("max");
    case Code::shift_left: return own("shift_left");
    case Code::shift_right: return own("shift_right");
    case Code::divide: return is_float(from) ? infix("/") : own("divide");
    case Code::remainder: return is_float(from) ? maths("fmod") : own("remainder");
    case Code::abs: return is_float(from) ? maths("fabs") : own("abs");
    case Code::exp: return from == f32 ? "exponential" + arguments : maths("exp");
    case Code::exp2: return maths("exp2");
    case Code::log: return maths("log");
    case Code::log2: return maths("log2");
    case Code::pow: return maths("pow");
    case Code::sqrt: return maths("sqrt");
    case Code::sin: return maths("sin");
    case Code::cos: return maths("cos");
    case Code::tanh: return maths("tanh");
    case Code::erf: return maths("erf");
    case Code::log1p: return maths("log1p");
    case Code::expm1: return maths("expm1");
    case Code::tan: return maths("tan");
    case Code::asin: return maths("asin");
    case Code::acos: return maths("acos");
    case Code::atan2: return maths("atan2");
    case Code::fma: return maths("fma");
    case Code::popcount: return cat("__builtin_popcountll(u", 8 * size_of(from), '(', a, "))");
    case Code::floor: return maths("floor");
    case Code::ceil: return maths("ceil");
    case Code::rsqrt: return "1 / " + maths("sqrt");
    case Code::round: return maths("rint");
    case Code::fast_exp2: return cat("flushed(", maths("exp2"), ')');
    case Code::fast_log2: return of_flushed("log2");
    case Code::fast_inverse: return cat("flushed(1 / flushed(", a, "))");
    case Code::fast_sqrt: return of_flushed("sqrt");
    case Code::fast_rsqrt: return "1 / " + of_flushed("sqrt");
    case Code::fast_sin: return of_flushed("sin");
    case Code::fast_cos: return maths("cos");
    case Code::fast_tanh: return maths("tanh");
    default: internal_error(cat("the device cpu has no spelling for ", code));
  }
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
