#include "language/traps.h"

#include <algorithm>
#include <cmath>

#include "ir/parameters.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

using ir::Code;
using ir::Op;
using ir::Value;

bool is_wide_float(DType dtype) { return dtype == f32 || dtype == f64; }

/// Whether `became` is further from `number` than rounding to `dtype` explains.
bool is_lost(double number, double became, DType dtype) {
  // An infinity stands for a type's lowest or highest value, which is what it becomes.
  if (std::isinf(number)) return false;
  if (std::isnan(number)) return !is_float(dtype);
  if (!is_float(dtype)) return became != number;
  bool saturates = std::abs(number) > ir::convert(ir::Number::of_real(INFINITY), f64, dtype).real();
  return saturates || std::isinf(became) || (became == 0 && number != 0);
}

bool is_sum(const Op& op) {
  if (op.code == Code::reduce) return op.as<ir::Reduce>().combiner == Code::add;
  if (op.code == Code::scan) return op.as<ir::Scan>().combiner == "add";
  if (op.code == Code::atomic_view) return op.as<ir::AtomicView>().kind == ir::Atomic::add;
  return op.code == Code::add || op.code == Code::subtract;
}

/// The values that are cast to a narrow float. Narrow arithmetic is traced as f32 arithmetic and such a cast, and must
/// not be mistaken for a wide sum.
std::set<Value> find_rounded_results(const ir::Function& function) {
  std::set<Value> rounded;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::cast && is_narrow_float(function.dtype(op.result()))) rounded.insert(op.as<ir::Cast>().x);
  });
  return rounded;
}

void warn_of_narrowed_products(Recorder& recorder) {
  const ir::Function& function = recorder.function;
  // Maps each value that carries the rounding error of a narrowed product to that product.
  std::map<Value, const Op*> products;
  for (Value product : recorder.narrowed_products) products[product] = function[product].definition;
  if (products.empty()) return;
  std::set<Value> rounded = find_rounded_results(function);
  walk(function.body, [&](const Op& op) {
    auto operand = std::find_if(op.operands.begin(), op.operands.end(), [&](Value v) { return products.contains(v); });
    if (operand == op.operands.end()) return;
    const Op* product = products.at(*operand);
    bool is_elementwise_and_rounded = is_elementwise(op.code) && rounded.contains(op.result());
    if (is_sum(op) && is_wide_float(function.dtype(*operand)) && !is_elementwise_and_rounded) {
      DType narrow = function.dtype(product->result());
      recorder.warn(product->where, cat("a scalar does not widen a tile, so this result is rounded to ", narrow,
                                        " before it goes into the ", function.dtype(*operand), " sum at ", op.where,
                                        "; convert the tile with to(f32) first, or the scalar with to(", narrow, ')'));
    } else if (is_elementwise(op.code) || is_movement(op.code) || op.code == Code::fill) {
      if (is_float(function.dtype(op.result()))) products.try_emplace(op.result(), product);
    }
  });
}

void warn_of_f64_scalars(Recorder& recorder) {
  const ir::Function& function = recorder.function;
  if (recorder.floats_adapt || recorder.has_f64_tensors()) return;
  // For each f64 value that is made from a scalar argument alone: that argument.
  std::map<Value, int64_t> arguments;
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::scalar && function.dtype(op.result()) == f64)
      arguments[op.result()] = op.as<ir::Argument>().argument;
    auto operand = std::find_if(op.operands.begin(), op.operands.end(), [&](Value v) { return arguments.contains(v); });
    if (operand == op.operands.end() || op.code == Code::cast || !is_elementwise(op.code)) return;
    int64_t argument = arguments.at(*operand);
    if (!is_known_on_host(function, op.result())) {
      recorder.warn(op.where, cat("this is computed in f64, which is slow on a GPU, because argument ", argument + 1,
                                  " is a double or a Python float, though no tensor is f64; convert it with to(f32)"));
    } else if (function.dtype(op.result()) == f64) {
      arguments[op.result()] = argument;
    }
  });
}

}  // namespace

void warn_unless_it_fits(Recorder& recorder, const Term& literal, DType dtype) {
  ir::Number became = ir::convert(literal.literal, literal.dtype, dtype);
  if (!is_lost(ir::convert(literal.literal, literal.dtype, f64).real(), ir::convert(became, dtype, f64).real(), dtype))
    return;
  recorder.warn(recorder.where(),
                cat("the number ", to_string(literal.literal, literal.dtype), " does not fit ", dtype, ", and becomes ",
                    to_string(became, dtype), "; write one that fits, or use a wider type"));
}

void check_comparison(Recorder& recorder, Code code, const std::vector<Term>& terms) {
  constexpr const char* advice = "; to test a range, write low < x && x < high";
  for (int side = 0; side < 2; ++side) {
    const Term &truth = terms[side], &other = terms[1 - side];
    if (!truth.value || truth.dtype != boolean || other.dtype == boolean) continue;
    if (!other.value && is_integer(other.dtype) && other.literal.bits != 0 && other.literal.bits != 1) {
      fail_at(recorder.where(), "the number ", to_string(other.literal, other.dtype),
              " does not fit the tile's type, bool", advice);
    }
    const Op* inner = recorder.function[truth.value].definition;
    auto orders = [](Code each) { return each == Code::less || each == Code::less_equal; };
    if (orders(code) && inner != nullptr && orders(inner->code))
      recorder.warn(recorder.where(),
                    cat("this compares the result of a comparison, which is 0 or 1, with a number", advice));
  }
}

bool narrows_a_scalar(Code code, const std::vector<Term>& terms, DType dtype) {
  auto is_wide_scalar = [](const Term& term) { return term.value && is_wide_float(term.dtype); };
  return (code == Code::multiply || code == Code::divide) && is_narrow_float(dtype) &&
         std::any_of(terms.begin(), terms.end(), is_wide_scalar);
}

void warn_of_precision(Recorder& recorder) {
  warn_of_narrowed_products(recorder);
  warn_of_f64_scalars(recorder);
}

}  // namespace tegula::detail
