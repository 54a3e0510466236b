// Each instruction is a helper whose text is put together from its operands' types.
#include <algorithm>

#include "cuda/operations.h"
#include "ir/access.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

/// Numbers an asm statement's operands as they are named. Outputs come first.
class Bindings {
 public:
  /// "{%0, %1}"
  std::string words(const char* access, const std::string& pack, const Type& type) {
    std::string mode = cat(access, holds_floats(type) ? 'f' : 'r');
    std::vector<std::string> names;
    for (int i = 0; 4 * i < bytes_of(type); ++i) names.push_back(add(mode.c_str(), word_of(pack, bytes_of(type), i)));
    return cat('{', joined(names, ", "), '}');
  }

  std::string add(const char* mode, const std::string& value) {
    (*mode == '+' || *mode == '=' ? outputs_ : inputs_).push_back(cat('"', mode, "\"(", value, ')'));
    return cat('%', outputs_.size() + inputs_.size() - 1);
  }

  std::string statement(const std::string& text, bool touches_memory) const {
    return cat("asm", touches_memory ? " volatile" : "", "(\"", text, ";\"\n      : ", joined(outputs_, ", "),
               "\n      : ", joined(inputs_, ", "), touches_memory ? " : \"memory\"" : "", ");");
  }

 private:
  std::vector<std::string> outputs_, inputs_;
};

std::string ptx_type(DType dtype) { return dtype == f32 ? "tf32" : dtype == i8 ? "s8" : to_string(dtype); }
std::string sum_type(const Type& type) { return type.dtype == i32 ? "s32" : "f32"; }

/// Defines a helper with the parameters a, b and d, as far as the operation has operands, that returns d.
std::string call_helper(const Spelling& spelling, std::string name, const std::string& statement) {
  const auto& [function, op, name_of, helpers] = spelling;
  std::vector<std::string> operands = name_of(op.operands);
  std::replace(name.begin(), name.end(), '.', '_');
  std::vector<std::string> parameters;
  for (Value operand : op.operands)
    parameters.push_back(cat(type_name(function.type(operand)), ' ', "abd"[parameters.size()]));
  std::string result = type_name(function.type(op.result())), start = operands.size() < 3 ? cat(result, " d;\n  ") : "";
  return cat(helpers.define(name, cat(result, ' ', name, '(', joined(parameters, ", "), ") {\n  ", start, statement,
                                      "\n  return d;\n}")),
             '(', joined(operands, ", "), ')');
}

/// Before sm_90 there is only a quarter of this instruction, of 8 rows and a depth of 4.
std::string wide_mma(const Spelling& spelling) {
  return call_helper(spelling, "mma_m16n8k8_f64",
                     R"(double k[2] = {__hiloint2double(b.y, b.x), __hiloint2double(b.w, b.z)};
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(d.w[0]), "+d"(d.w[1]), "+d"(d.w[2]), "+d"(d.w[3])
      : "d"(a.w[0]), "d"(a.w[1]), "d"(a.w[2]), "d"(a.w[3]), "d"(k[0]), "d"(k[1]));
#else
  #pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(d.w[i % 2 * 2]), "+d"(d.w[i % 2 * 2 + 1]) : "d"(a.w[i]), "d"(k[i / 2]));
#endif)");
}

std::string warp_mma(const Spelling& spelling) {
  const Function& function = spelling.function;
  auto mma = spelling.op.as<Mma>();
  const Type &a = function.type(mma.a), &b = function.type(mma.b), &d = function.type(spelling.op.result());
  if (d.dtype == f64) return wide_mma(spelling);
  std::string form = cat("m16n8k", 32 / size_of(a.dtype), ".row.col.", sum_type(d), '.', ptx_type(a.dtype), '.',
                         ptx_type(b.dtype), '.', sum_type(d));
  Bindings bindings;
  std::string sums = bindings.words("+", "d", d), left = bindings.words("", "a", a), right = bindings.words("", "b", b);
  return call_helper(
      spelling, "mma_" + form,
      bindings.statement(cat("mma.sync.aligned.", form, ' ', sums, ", ", left, ", ", right, ", ", sums), false));
}

std::string warpgroup_mma(const Spelling& spelling) {
  auto wgmma = spelling.op.as<Wgmma>();
  const Type &a = spelling.function.type(wgmma.a), &d = spelling.function.type(spelling.op.result());
  bool adds = static_cast<bool>(wgmma.accumulator), is_in_registers = !a.shape.empty();
  std::string form = cat("m64n", 2 * d.shape[0], 'k', 32 / size_of(wgmma.a_type), '.', sum_type(d), '.',
                         ptx_type(wgmma.a_type), '.', ptx_type(wgmma.b_type));
  Bindings bindings;
  std::string sums = bindings.words(adds ? "+" : "=", "d", d),
              left = is_in_registers ? bindings.words("", "a", a) : bindings.add("l", "a");
  std::string right = bindings.add("l", "b"),
              flags = cat(adds && !wgmma.overwrites ? '1' : '0', wgmma.a_type == i8 ? "" : ", 1, 1");
  if (size_of(wgmma.a_type) == 2)
    flags += cat(is_in_registers ? "" : wgmma.transposes_a ? ", 1" : ", 0", wgmma.transposes_b ? ", 1" : ", 0");
  std::string name = cat("wgmma_", form,
                         is_in_registers      ? "_r"
                         : wgmma.transposes_a ? "_t"
                                              : "_n",
                         wgmma.transposes_b ? 't' : 'n',
                         wgmma.overwrites ? "_over"
                         : adds           ? ""
                                          : "_first");
  return call_helper(
      spelling, name,
      bindings.statement(cat("wgmma.mma_async.sync.aligned.", form, ' ', sums, ", ", left, ", ", right, ", ", flags),
                         true));
}

std::string matrices(const Spelling& spelling) {
  const auto& [function, op, name_of, helpers] = spelling;
  Access parts(op);
  bool reads = !parts.writes, transposes = reads ? op.as<Read>().transposes : op.as<Write>().transposes;
  std::string name = cat(reads ? "ldmatrix" : "stmatrix", transposes ? "_trans" : "");
  std::string opcode = cat(name.substr(0, 8), ".sync.aligned.m8n8.x4", transposes ? ".trans" : "", ".shared.b16 ");
  Bindings bindings;
  std::string words = bindings.words(reads ? "=" : "", "v", {u32, {4}}),
              place = cat('[', bindings.add("r", "place"), ']');
  helpers.define(name, reads ? cat("uint4 ", name, "(u32 place) {\n  uint4 v;\n  ",
                                   bindings.statement(cat(opcode, words, ", ", place), true), "\n  return v;\n}")
                             : cat("void ", name, "(u32 place, uint4 v) {\n  ",
                                   bindings.statement(cat(opcode, place, ", ", words), true), "\n}"));
  return cat(
      name, '(',
      helpers.shared_address(cat(name_of(parts.memory), " + ", name_of(parts.offsets), " + ", parts.displacement)),
      reads ? "" : ", " + name_of(parts.data), ')');
}

}  // namespace

std::string matrix_instruction(const Spelling& spelling) {
  switch (spelling.op.code) {
    case Code::mma: return warp_mma(spelling);
    case Code::wgmma: return warpgroup_mma(spelling);
    case Code::ldmatrix:
    case Code::stmatrix: return matrices(spelling);
    default: internal_error(cat("CUDA has no spelling for ", spelling.op.code));
  }
}

}  // namespace tegula::cuda
