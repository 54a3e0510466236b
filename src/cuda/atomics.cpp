#include "cuda/atomics.h"

#include "ir/access.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using ir::Atomic;

const char* ptx_name(Atomic kind) {
  switch (kind) {
    case Atomic::add: return "add";
    case Atomic::min: return "min";
    case Atomic::max: return "max";
    case Atomic::bit_and: return "and";
    case Atomic::bit_or: return "or";
    case Atomic::bit_xor: return "xor";
    case Atomic::exchange: return "exch";
    case Atomic::compare_exchange: return "cas";
    case Atomic::load: return "ld";
    case Atomic::store: return "st";
  }
  internal_error("no such atomic operation");
}

std::string ptx_type(Atomic kind, DType dtype) {
  int bits = 8 * size_of(dtype);
  if (kind != Atomic::add && kind != Atomic::min && kind != Atomic::max) return cat('b', bits);
  if (is_float(dtype)) return cat(is_half(dtype) ? "noftz." : "", dtype);
  return cat(is_signed(dtype) && kind != Atomic::add ? 's' : 'u', bits);
}

/// The instruction's operands are numbered from 1. An `if` around it would become a branch, which costs more.
std::string predicated(const std::string& instruction, const std::string& bindings) {
  return cat("asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %0, 0; @p ", instruction,
             "; }\"\n      :: \"r\"(int(on)), ", bindings, " : \"memory\");");
}

/// One instruction on one element.
std::string native_body(const AtomicForm& form) {
  const auto& [kind, type, returns, is_global] = form;
  DType dtype = type.dtype;
  std::string opcode = cat(is_global ? ".global." : ".shared.", ptx_name(kind), '.', ptx_type(kind, dtype));
  const char* address = is_global ? "\"l\"(p)" : "\"r\"(u32(__cvta_generic_to_shared(p)))";
  std::string letter = cat(constraint({dtype})), value = cat('"', letter, "\"(v)");
  std::string plain =
      cat(ptx_name(kind), is_global ? ".relaxed.gpu.global." : ".relaxed.cta.shared.", ptx_type(kind, dtype));
  if (kind == Atomic::store) return predicated(cat(plain, " [%1], %2"), cat(address, ", ", value));
  if (kind == Atomic::load) {
    if (!returns) return "";
    return cat("asm volatile(\"", plain, " %0, [%1];\" : \"=", letter, "\"(v) : ", address,
               " : \"memory\");\n  return v;");
  }
  // `red` is the form with no result. PTX has none that exchanges.
  if (!returns && ir::combiner_of(kind)) return predicated(cat("red", opcode, " [%1], %2"), cat(address, ", ", value));
  bool compares = kind == Atomic::compare_exchange;
  return cat(returns ? "" : "if (!on) return;\n  ", type_name({dtype}), " old;\n  asm volatile(\"atom", opcode,
             " %0, [%1], %2", compares ? ", %3" : "", ";\" : \"=", letter, "\"(old) : ", address, ", ",
             compares ? cat('"', letter, "\"(expected), ") : "", value, " : \"memory\");",
             returns ? "\n  return old;" : "");
}

/// A compare-and-swap loop, for atomics that the chip has no instruction for. `next` is an expression in `old` and `v`.
std::string retrying_body(const std::string& swap, DType dtype, const std::string& next, bool returns) {
  std::string type = type_name({dtype});
  return cat(returns ? "" : "if (!on) return;\n  ", type, " old, seen = *(volatile ", type,
             "*)p;\n  do {\n    old = seen;\n    seen = ", swap, "(p, ", next, ", old);\n  } while (",
             to_bits("seen", dtype), " != ", to_bits("old", dtype), ");", returns ? "\n  return old;" : "");
}

std::string vector_body(const ir::Type& type) {
  int words = bytes_of(type) / 4;
  std::vector<std::string> placeholders, bindings;
  for (int i = 0; i < words; ++i) {
    std::string word = words > 1 ? cat("v.", "xyzw"[i]) : "v";
    placeholders.push_back(cat('%', i + 2));
    bindings.push_back(type.dtype == f32 ? cat("\"f\"(", from_bits(word, f32), ')') : cat("\"r\"(", word, ')'));
  }
  return predicated(
      cat("red.global.add", is_half(type.dtype) ? ".noftz" : "", words > 1 ? cat(".v", words) : "", '.', type.dtype,
          is_half(type.dtype) ? "x2" : "", " [%1], ", words > 1 ? cat('{', joined(placeholders, ", "), '}') : "%2"),
      cat("\"l\"(p), ", joined(bindings, ", ")));
}

std::string body_of(Helpers& helpers, const AtomicForm& form) {
  const auto& [kind, type, returns, is_global] = form;
  DType dtype = type.dtype;
  if (!type.shape.empty()) return vector_body(type);
  bool is_extreme = is_float(dtype) && (kind == Atomic::min || kind == Atomic::max);
  if (!is_extreme && !(dtype == bf16 && kind == Atomic::add)) return native_body(form);
  std::string swap = atomic_helper(helpers, {Atomic::compare_exchange, type, true, is_global});
  if (is_extreme) {
    return retrying_body(swap, dtype,
                         cat("old != old || v != v ? old + v : ", kind == Atomic::min ? "fmin" : "fmax", "(old, v)"),
                         returns);
  }
  std::string sum = cat(helpers.instruction("cvt.rn.bf16.f32", type, {{f32}}),
                        "(__uint_as_float(u32(old) << 16) + __uint_as_float(u32(v) << 16))");
  return cat("#if __CUDA_ARCH__ >= 900\n  ", native_body(form), "\n  #else\n  ",
             retrying_body(swap, dtype, sum, returns), "\n  #endif");
}

}  // namespace

std::string atomic_helper(Helpers& helpers, const AtomicForm& form) {
  const auto& [kind, type, returns, is_global] = form;
  std::string name = cat(returns ? "fetch_" : "atomic_", names_of(kind)[static_cast<size_t>(kind)], '_', type.dtype,
                         type.shape.empty() ? "" : cat('x', type.shape[0]), is_global ? "" : "_shared");
  std::string value_type = type_name(type), body = body_of(helpers, form);
  return helpers.define(name, cat(returns ? value_type : "void", ' ', name, "(void* p, ", value_type, " v",
                                  kind == Atomic::compare_exchange ? cat(", ", value_type, " expected") : "",
                                  returns ? "" : ", bool on", ") {\n  ", body, "\n}"));
}

}  // namespace tegula::cuda
