#include "ahead/function_text.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::ahead {
namespace {

using namespace ir;
using Kind = ArgumentTraits::Kind;

/// The signatures to compile for, most specialised first: the example's; the same with any sizes and with padded rows;
/// the example's with 64-bit offsets; and one for any strides and alignment.
std::vector<Signature> signatures_to_serve(const Signature& example) {
  Signature ragged = example, large = example, general = example;
  large.wide = general.wide = true;
  for (size_t i = 0; i < example.arguments.size(); ++i) {
    if (example.arguments[i].kind != Kind::tensor) continue;
    for (AxisTraits& axis : ragged.arguments[i].axes)
      axis = {axis.stride == StrideKind::packed ? StrideKind::any : axis.stride, axis.stride_divisor, 1};
    ArgumentTraits& anything = general.arguments[i];
    anything = {anything.kind,    anything.dtype, anything.rank, static_cast<uint8_t>(size_of(anything.dtype)),
                anything.same_as, true,           true};
  }
  std::vector<Signature> all;
  for (const Signature& each : {example, ragged, large, general}) {
    if (std::find(all.begin(), all.end(), each) == all.end()) all.push_back(each);
  }
  return all;
}

std::string c_type(DType dtype) {
  if (dtype == boolean || is_float(dtype)) return dtype == boolean ? "bool" : dtype == f32 ? "float" : "double";
  return cat(is_signed(dtype) ? "int" : "uint", 8 * size_of(dtype), "_t");
}

class FunctionWriter {
 public:
  FunctionWriter(const runtime::Program& program, const runtime::Call& example)
      : program_(program), example_(example), name_(program.source().name), traits_(example.signature.arguments) {}

  FunctionText run(const std::vector<Architecture>& architectures) {
    for (size_t i = 0; i < traits_.size(); ++i) {
      if (traits_[i].kind != Kind::constant) take_argument(i);
    }
    parameters_.emplace_back("void* stream");
    for (size_t written : program_.written()) check_overlap(written);
    std::string programs;
    int number = 0;
    for (const Signature& signature : signatures_to_serve(example_.signature)) {
      runtime::Call call = example_;
      call.signature = signature;
      runtime::Program own(program_.source(), call);
      std::string own_name = cat(name_, "_program", number++);
      programs += program_text(own_name, own, architectures);
      try_program(own_name, own.simplified());
    }
    std::string head = cat("int ", name_, '(', joined(parameters_, ", "), ')');
    return {cat("\n/* Fastest for calls like ", example_.describe(program_.source()), ". */\n", head, ";\n"),
            cat(programs, "\nextern \"C\" ", head, " {\n  Argument given[", std::max<size_t>(traits_.size(), 1),
                "] = {}, a[", std::max<size_t>(traits_.size(), 1), "];\n", body_, "  ",
                failure("TEGULA_BAD_ARGUMENT", unserved_), "\n}\n")};
  }

 private:
  static std::string label(size_t argument) { return cat("arg", argument + 1); }

  void refuse_if(const std::string& condition, const std::string& reason) {
    body_ += cat("  if (", condition, ") ", failure("TEGULA_BAD_ARGUMENT", cat(name_, ": ", reason)), '\n');
  }

  void take_argument(size_t i) {
    const ArgumentTraits& traits = traits_[i];
    if (traits.kind == Kind::scalar) {
      parameters_.push_back(cat(c_type(traits.dtype), ' ', label(i)));
      body_ +=
          cat("  given[", i, "].number = ", is_float(traits.dtype) ? "bitcast<i64, f64>(" : "i64(", label(i), ");\n");
      return;
    }
    parameters_.push_back("const tegula_tensor* " + label(i));
    refuse_if(cat("!read_tensor(given[", i, "], ", label(i), ", ", static_cast<int>(traits.dtype), ", ", +traits.rank,
                  ", ", size_of(traits.dtype), ')'),
              cat(label(i), " must be a tensor of ", traits.dtype, " with ", +traits.rank,
                  " axes, whose sizes are not negative and whose data is aligned to its elements"));
    if (traits.same_as != i)
      refuse_if(cat("!runtime::is_same_view(given[", i, "], given[", +traits.same_as, "])"),
                cat(label(i), " must be the same view as ", label(traits.same_as), ", as in its example"));
  }

  void check_overlap(size_t written) {
    refuse_if(cat("runtime::overlaps_itself(given[", written, "])"),
              cat(label(written), " is written, but its elements overlap each other"));
    for (size_t other = 0; other < traits_.size(); ++other) {
      if (traits_[other].kind == Kind::tensor && traits_[other].same_as != written)
        refuse_if(cat("runtime::overlap(given[", written, "], given[", other, "])"),
                  cat(label(written), " is written, and overlaps ", label(other)));
    }
  }

  void try_program(const std::string& own_name, const Function& function) {
    std::vector<std::string> tests{"true"}, rules;
    for (size_t i = 0; i < traits_.size(); ++i) {
      const ArgumentTraits& traits = function.signature.arguments[i];
      if (traits.kind != Kind::tensor) continue;
      std::string axes;
      for (int axis = 0; axis < traits.rank; ++axis) {
        auto [stride, stride_divisor, size_divisor] = traits.axes[axis];
        axes += cat('{', static_cast<int>(stride), ", ", +stride_divisor, ", ", +size_divisor, "}, ");
      }
      tests.push_back(cat("conform(a[", i, "], {", +traits.alignment, ", {", +traits.descends, ", ", +traits.is_huge,
                          ", ", +function.signature.wide, "}, {", axes, "}})"));
    }
    auto size = [](int argument, int axis) { return cat("a[", argument, "].sizes[", axis, ']'); };
    auto named = [&](int argument, int axis) { return cat("size ", axis, " of ", label(argument)); };
    for (const auto& [argument, axis, wanted] : function.guards) {
      tests.push_back(cat(size(argument, axis), " == ", wanted));
      rules.push_back(cat(named(argument, axis), " must be ", wanted));
    }
    for (const auto& [argument, axis, other, other_axis, holds] : function.equalities) {
      if (!holds) continue;
      tests.push_back(cat(size(argument, axis), " == ", size(other, other_axis)));
      rules.push_back(cat(named(argument, axis), " must be ", named(other, other_axis)));
    }
    unserved_ = cat(name_, ": as in its example, ", joined(rules, ", and "));
    body_ += cat("  memcpy(a, given, sizeof a);\n  if (", joined(tests, " &&\n      "),
                 ") {\n    if (int code = ", own_name, "(a, stream); code != needs_wide_program) return code;\n  }\n");
  }

  const runtime::Program& program_;
  const runtime::Call& example_;
  const std::string& name_;
  const std::vector<ArgumentTraits>& traits_;
  std::vector<std::string> parameters_;
  std::string body_, unserved_;
};

}  // namespace

FunctionText function_text(const runtime::Program& program, const runtime::Call& example,
                           const std::vector<Architecture>& architectures) {
  return FunctionWriter(program, example).run(architectures);
}

}  // namespace tegula::ahead
