// These follow the table in operations.def, so a new elementwise row fails them until every back end has its line.
#include <cmath>

#include "cpu/emitter.h"
#include "cuda/emitter.h"
#include "ir/parser.h"
#include "ir/verifier.h"
#include "simulator/arithmetic.h"
#include "support/numbers.h"
#include "testing.h"

namespace tegula::ir {
namespace {

struct TypedOperation {
  Code code;
  DType from, to;
};

std::string name_of(const TypedOperation& operation) {
  return cat(operation.code, " from ", operation.from, " to ", operation.to);
}

/// The language does the narrow floats' arithmetic in f32, and converts them only to and from that.
std::vector<DType> result_types(Code code, DType from) {
  if (code == Code::select) return {from};
  if (!has_form<Cast>(code)) {
    if (is_narrow_float(from)) return {};
    return {is_comparison(code) ? boolean : from};
  }
  std::vector<DType> types;
  for (DType to : all_dtypes) {
    bool is_direct = (!is_narrow_float(from) && !is_narrow_float(to)) || from == f32 || to == f32;
    if (to != from && (code == Code::cast ? is_direct : takes(code, to) && size_of(to) == size_of(from)))
      types.push_back(to);
  }
  return types;
}

std::vector<TypedOperation> all_elementwise_operations() {
  std::vector<TypedOperation> operations;
  for (const table::Row& row : table::rows) {
    size_t before = operations.size();
    for (DType from : all_dtypes) {
      if (!takes(row.code, from)) continue;
      for (DType to : result_types(row.code, from)) operations.push_back({row.code, from, to});
    }
    EXPECT_EQ(operations.size() > before, is_elementwise(row.code)) << row.name;
  }
  return operations;
}

std::vector<Number> samples_of(DType dtype) {
  std::vector<Number> samples;
  if (is_float(dtype)) {
    for (double real :
         Doubles{0, -0.0, 1, -1, 0.5, -1.5, 2.5, 0.3, 7, -100.25, 300, 3e9, -1e19, INFINITY, -INFINITY, NAN})
      samples.push_back(convert(Number::of_real(real), f64, dtype));
  } else {
    int64_t width = 8 * size_of(dtype);
    for (int64_t integer : Integers{0, 1, -1, 2, -7, 100, width - 1, width, lowest(dtype), highest(dtype)})
      samples.push_back(convert({integer}, i64, dtype));
  }
  return samples;
}

uint64_t in_register(Number number, DType dtype) {
  uint64_t bits = 0;
  write_number(&bits, dtype, number);
  return bits;
}

/// `evaluate` rounds a double's result, so a function of f32 may differ from the simulator's in its last bits.
bool are_alike(const TypedOperation& operation, Number a, Number b) {
  if (a == b || !is_float(operation.to)) return a == b;
  if (std::isnan(a.real()) && std::isnan(b.real())) return true;
  bool may_round = operation.to == f32 && !has(operation.code, table::on_integers);
  return may_round && std::abs(a.real() - b.real()) < 0x1p-22 * std::abs(a.real());
}

testing::AssertionResult simulator_agrees(const TypedOperation& operation) {
  auto [code, from, to] = operation;
  std::vector<Number> samples = samples_of(from);
  simulator::Lanes first{}, second{};
  for (size_t lane = 0; lane < samples.size(); ++lane) second.at(lane) = in_register(samples[lane], from);
  for (Number a : samples) {
    first.fill(in_register(a, from));
    simulator::Lanes results = simulator::compute(code, from, to, false, first, second);
    for (size_t lane = 0; lane < samples.size(); ++lane) {
      Number expected = evaluate(code, from, to, a, samples[lane]), simulated = read_number(&results[lane], to);
      if (are_alike(operation, expected, simulated)) continue;
      return testing::AssertionFailure() << "on " << to_string(a, from) << " and " << to_string(samples[lane], from)
                                         << ", evaluate gives " << to_string(expected, to) << " and the simulator "
                                         << to_string(simulated, to);
    }
  }
  return testing::AssertionSuccess();
}

TEST(ElementwiseRows, MeanTheSameToTheCompilerAndTheSimulator) {
  for (const TypedOperation& operation : all_elementwise_operations()) {
    // The simulator does operations of three operands elsewhere. It imitates the errors of fast maths, which has tests
    // of its own.
    if (operation.code == Code::select || operation.code == Code::fma || is_approximate(operation.code)) continue;
    SCOPED_TRACE(name_of(operation));
    EXPECT_NO_THROW(EXPECT_TRUE(simulator_agrees(operation)));
  }
}

TEST(ElementwiseRows, AreCommutativeJustWhereTheTableSaysSo) {
  std::map<Code, bool> commutes;
  for (const TypedOperation& operation : all_elementwise_operations()) {
    auto [code, from, to] = operation;
    if (!has_form<Binary>(code)) continue;
    bool& always = commutes.try_emplace(code, true).first->second;
    for (Number a : samples_of(from)) {
      for (Number b : samples_of(from)) always &= evaluate(code, from, to, a, b) == evaluate(code, from, to, b, a);
    }
  }
  for (auto [code, always] : commutes) EXPECT_EQ(always, is_commutative(code)) << to_string(code);
}

/// A kernel that does the operation on its scalar arguments, and stores the result.
Function kernel_of(const TypedOperation& operation, Dialect dialect) {
  auto [code, from, to] = operation;
  const char* operands = has_form<Select>(code)   ? "%c, %a, %b"
                         : has_form<Fma>(code)    ? "%a, %b, %a"
                         : has_form<Binary>(code) ? "%a, %b"
                                                  : "%a";
  Function function = parse(cat("kernel k\ntensor dtype=", to, " strides=\"unit\"\n",  //
                                "scalar dtype=", from, "\nscalar dtype=", from, '\n',  //
                                "scalar dtype=bool\nwarps=1 {\n",                      //
                                "%out = memory argument=0 : global ", to, '\n',        //
                                "%a = scalar argument=1 : ", from, '\n',               //
                                "%b = scalar argument=2 : ", from, '\n',               //
                                "%c = scalar argument=3 : bool\n",                     //
                                "%result = ", code, ' ', operands, " : ", to, '\n',    //
                                dialect == Dialect::threads ? "write" : "store", " %out, 0, true, %result\n}"));
  verify(function, dialect);
  return function;
}

/// Two operations with one spelling would mean that a line was copied and not changed.
void expect_own_spellings(const std::vector<TypedOperation>& operations,
                          const std::function<std::string(const TypedOperation&)>& emit) {
  std::map<std::string, std::string> owners;
  for (const TypedOperation& operation : operations) {
    SCOPED_TRACE(name_of(operation));
    std::string source;
    EXPECT_NO_THROW(source = emit(operation));
    // Between integers of one size, a bitcast is a cast.
    if (source.empty() || (operation.code == Code::bitcast && is_integer(operation.from) && is_integer(operation.to)))
      continue;
    EXPECT_EQ(owners.emplace(source, name_of(operation)).first->second, name_of(operation));
  }
}

TEST(ElementwiseRows, AreSpelledInCuda) {
  expect_own_spellings(all_elementwise_operations(), [](const TypedOperation& operation) {
    return cuda::emit(kernel_of(operation, Dialect::threads));
  });
}

TEST(ElementwiseRows, AreSpelledForTheCpuIfTheyCanBeTraced) {
  std::vector<TypedOperation> operations = all_elementwise_operations();
  // These two have no subnormals to flush, so the CPU has only their precise forms.
  std::erase_if(operations, [](const TypedOperation& each) {
    return !is_allowed_in(each.code, Dialect::traced) || each.code == Code::fast_cos || each.code == Code::fast_tanh;
  });
  expect_own_spellings(operations, [](const TypedOperation& operation) {
    return cpu::emit(kernel_of(operation, Dialect::masked)).source;
  });
}

}  // namespace
}  // namespace tegula::ir
