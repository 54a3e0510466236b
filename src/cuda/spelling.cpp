#include "cuda/spelling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

std::string hex(uint64_t bits) {
  std::array<char, 24> text{};
  std::snprintf(text.data(), text.size(), "0x%llx", static_cast<unsigned long long>(bits));
  return text.data();
}

/// The registers of a memory instruction that moves `bytes`.
struct Payload {
  explicit Payload(int bytes) : words(std::max(bytes / 4, 1)), bytes(bytes) {}

  /// A byte travels in a 16-bit register.
  std::string type() const { return raw_type(std::max(bytes, 2)); }
  std::string suffix() const { return words > 1 ? cat(".v", words, ".b32") : cat(".b", 8 * bytes); }

  std::string placeholders(int first) const {
    std::vector<std::string> parts;
    parts.reserve(words);
    for (int i = 0; i < words; ++i) parts.push_back(cat('%', first + i));
    return words > 1 ? cat('{', joined(parts, ", "), '}') : parts[0];
  }

  std::string bindings(const char* mode) const {
    std::vector<std::string> parts;
    parts.reserve(words);
    for (int i = 0; i < words; ++i)
      parts.push_back(cat('"', mode, bytes < 4 ? 'h' : 'r', "\"(v", words > 1 ? cat('.', "xyzw"[i]) : "", ')'));
    return joined(parts, ", ");
  }

  int words, bytes;
};

}  // namespace

int bytes_of(const ir::Type& type) { return static_cast<int>(product(type.shape)) * size_of(type.dtype); }

char constraint(const ir::Type& type) {
  if (type.dtype == f32 || type.dtype == f64) return type.dtype == f32 ? 'f' : 'd';
  return bytes_of(type) == 8 ? 'l' : bytes_of(type) == 4 ? 'r' : 'h';
}

std::string raw_type(int bytes) {
  return bytes > ir::vector_bytes ? cat("Words<", bytes / 4, '>')
         : bytes > 4              ? cat("uint", bytes / 4)
                                  : cat('u', 8 * bytes);
}

std::string word_of(const std::string& pack, int bytes, int index) {
  return bytes <= 4 ? pack : bytes <= ir::vector_bytes ? cat(pack, '.', "xyzw"[index]) : cat(pack, ".w[", index, ']');
}

bool holds_floats(const ir::Type& type) {
  return (type.dtype == f32 || type.dtype == f64) && bytes_of(type) > ir::vector_bytes;
}

std::string type_name(const ir::Type& type) {
  if (holds_floats(type)) return cat("Floats<", type.shape[0], type.dtype == f64 ? ", double>" : ">");
  if (!type.shape.empty()) return raw_type(bytes_of(type));
  switch (type.dtype) {
    case i32: return "int";
    case f32: return "float";
    case f64: return "double";
    default: return to_string(type.dtype);
  }
}

std::string literal(ir::Number value, DType dtype) {
  uint64_t bits = 0;
  write_number(&bits, dtype, value);
  std::string text = to_string(value, dtype);
  if (is_narrow_float(dtype)) return cat(dtype, '(', hex(bits), ')');
  if (is_float(dtype)) {
    if (!std::isfinite(value.real())) return from_bits(hex(bits), dtype);
    text += cat(text.find_first_of(".e") == std::string::npos ? ".0" : "", dtype == f32 ? "f" : "");
  } else if (is_signed(dtype) && value.bits == lowest(dtype)) {
    return cat(type_name({dtype}), '(', hex(bits), ')');
  } else if (dtype != i32 && dtype != boolean) {
    return cat(type_name({dtype}), '(', text, dtype == u64 ? "ull" : "", ')');
  }
  return text[0] == '-' ? cat('(', text, ')') : text;
}

std::string to_bits(const std::string& value, DType dtype) {
  if (dtype == f32) return cat("__float_as_uint(", value, ')');
  if (dtype == f64) return cat("u64(__double_as_longlong(", value, "))");
  return is_signed(dtype) ? cat('u', 8 * size_of(dtype), '(', value, ')') : value;
}

std::string from_bits(const std::string& bits, DType dtype) {
  return cat(dtype == f32   ? "__uint_as_float"
             : dtype == f64 ? "__longlong_as_double"
                            : type_name({dtype}),
             '(', bits, ')');
}

std::string word_input(const std::string& value) { return cat("\"r\"(", value, ')'); }

std::string volatile_ptx(const std::string& instruction, const std::vector<std::string>& inputs) {
  return cat("asm volatile(\"", instruction, ";\" :: ", joined(inputs, ", "), " : \"memory\")");
}

std::string Helpers::define(const std::string& name, const std::string& definition) {
  if (names_.insert(name).second) definitions_ += cat("\nstatic __device__ __forceinline__ ", definition, '\n');
  return name;
}

std::string Helpers::shared_address(const std::string& pointer) {
  return cat(define("address", "u32 address(const void* p) { return u32(__cvta_generic_to_shared(p)); }"), '(', pointer,
             ')');
}

std::string Helpers::peer_address(const std::string& pointer, const std::string& rank) {
  return cat(instruction("mapa.shared::cluster.u32", {u32}, {{u32}, {i32}}), '(', shared_address(pointer), ", ", rank,
             ')');
}

std::string Helpers::instruction(const std::string& opcode, const ir::Type& result,
                                 const std::vector<ir::Type>& operands) {
  std::string name = opcode, placeholders = "%0";
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '.' || c == ':'; }, '_');
  std::vector<std::string> parameters, bindings;
  for (const ir::Type& type : operands) {
    char letter = static_cast<char>('a' + parameters.size());
    parameters.push_back(cat(type_name(type), ' ', letter));
    bindings.push_back(cat('"', constraint(type), "\"(", letter, ')'));
    placeholders += cat(", %", parameters.size());
  }
  return define(name, cat(type_name(result), ' ', name, '(', joined(parameters, ", "), ") {\n  ", type_name(result),
                          " r;\n  asm(\"", opcode, ' ', placeholders, ";\" : \"=", constraint(result),
                          "\"(r) : ", joined(bindings, ", "), ");\n  return r;\n}"));
}

// A predicated instruction keeps a thread's loads in flight together, whereas `if (on)` may be compiled to branches.
std::string Helpers::global_load(int bytes, bool read_only) {
  Payload payload(bytes);
  std::string name = cat("load", bytes, read_only ? "_nc" : "");
  return define(name, cat(payload.type(), ' ', name, "(const void* p, bool on) {\n  ", payload.type(),
                          " v = {};\n  asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %", payload.words + 1,
                          ", 0; @p ld.global", read_only ? ".nc" : "", payload.suffix(), ' ', payload.placeholders(0),
                          ", [%", payload.words, "]; }\"\n      : ", payload.bindings("+"),
                          " : \"l\"(p), \"r\"(int(on))", read_only ? "" : " : \"memory\"", ");\n  return v;\n}"));
}

std::string Helpers::global_store(int bytes) {
  Payload payload(bytes);
  std::string name = cat("store", bytes);
  return define(name, cat("void ", name, "(void* p, bool on, ", payload.type(),
                          " v) {\n  asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.global",
                          payload.suffix(), " [%0], ", payload.placeholders(2),
                          "; }\"\n      :: \"l\"(p), \"r\"(int(on)), ", payload.bindings(""), " : \"memory\");\n}"));
}

std::string Helpers::text() const {
  return "typedef signed char i8;\ntypedef short i16;\ntypedef long long i64;\ntypedef unsigned char u8, e4m3, e5m2;\n"
         "typedef unsigned short u16, f16, bf16;\ntypedef unsigned u32;\ntypedef unsigned long long u64;\n"
         "template <int N> struct Words { u32 w[N]; };\ntemplate <int N, class T = float> struct Floats { T w[N]; "
         "};\nstruct "
         "alignas(64) TensorMap { u64 opaque[16]; };\n" +
         definitions_;
}

}  // namespace tegula::cuda
