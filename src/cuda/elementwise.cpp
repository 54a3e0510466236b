// Elementwise operations as CUDA C++.
#include <map>

#include "cuda/operations.h"
#include "ir/ranges.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

const char* infix(Code code) {
  switch (code) {
    case Code::add: return " + ";
    case Code::subtract: return " - ";
    case Code::multiply: return " * ";
    case Code::divide: return " / ";
    case Code::remainder: return " % ";
    case Code::bit_and: return " & ";
    case Code::bit_or: return " | ";
    case Code::bit_xor: return " ^ ";
    case Code::less: return " < ";
    case Code::less_equal: return " <= ";
    case Code::equal: return " == ";
    case Code::not_equal: return " != ";
    default: internal_error(cat(code, " has no operator"));
  }
}

class Elementwise {
 public:
  explicit Elementwise(const Spelling& spelling)
      : spelling_(spelling),
        function_(spelling.function),
        op_(spelling.op),
        operands_(spelling.name(op_.operands)),
        helpers_(spelling.helpers),
        a_(operands_.front()),
        b_(operands_.back()),
        type_(function_.type(op_.result())),
        from_(function_.dtype(op_.operands.front())) {}

  std::string text() const {
    if (op_.code == Code::select) return cat(a_, " ? ", operands_[1], " : ", b_);
    if (op_.code == Code::cast) return cast();
    if (op_.code == Code::bitcast) return !type_.shape.empty() ? a_ : from_bits(to_bits(a_, from_), type_.dtype);
    if (is_comparison(op_.code)) return cat(a_, infix(op_.code), b_);
    if (is_half(from_)) return packed_halves();
    return is_float(from_) ? real() : integer();
  }

 private:
  std::string instruction(const std::string& opcode) const {
    std::vector<Type> types;
    for (Value operand : op_.operands) types.push_back(function_.type(operand));
    return helpers_.instruction(opcode, type_, types);
  }

  std::string call(const std::string& name) const { return cat(name, '(', joined(operands_, ", "), ')'); }
  std::string as_result(const std::string& value) const { return cat(type_name(type_), '(', value, ')'); }

  std::string packed_halves() const {
    // An explicit `.rn` keeps ptxas from fusing a multiply and an add, which would skip a rounding.
    static const std::map<Code, const char*> opcodes{{Code::add, "add.rn"},
                                                     {Code::subtract, "sub.rn"},
                                                     {Code::multiply, "mul.rn"},
                                                     {Code::min, "min.NaN"},
                                                     {Code::max, "max.NaN"}};
    ensure(type_.shape == Shape{2}, "16-bit floats compute only in pairs");
    return call(instruction(cat(opcodes.at(op_.code), '.', from_, "x2")));
  }

  /// A function of CUDA's maths library, by its name for f64.
  std::string maths(const char* name) const { return call(cat(name, from_ == f32 ? "f" : "")); }

  std::string real() const {
    switch (op_.code) {
      case Code::negate: return cat('-', a_);
      case Code::add:
      case Code::subtract:
      case Code::multiply:
      case Code::divide: return cat(a_, infix(op_.code), b_);
      case Code::abs: return maths("fabs");
      case Code::exp: return maths("exp");
      case Code::exp2: return maths("exp2");
      case Code::log: return maths("log");
      case Code::log2: return maths("log2");
      case Code::pow: return maths("pow");
      case Code::sqrt: return maths("sqrt");
      case Code::rsqrt: return maths("rsqrt");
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
      case Code::floor: return maths("floor");
      case Code::ceil: return maths("ceil");
      case Code::round: return maths("rint");
      case Code::remainder: return maths("fmod");
      case Code::fast_exp2: return call(instruction("ex2.approx.ftz.f32"));
      case Code::fast_log2: return call(instruction("lg2.approx.ftz.f32"));
      case Code::fast_inverse: return call(instruction("rcp.approx.ftz.f32"));
      case Code::fast_sqrt: return call(instruction("sqrt.approx.ftz.f32"));
      case Code::fast_rsqrt: return call(instruction("rsqrt.approx.ftz.f32"));
      case Code::fast_sin: return call(instruction("sin.approx.ftz.f32"));
      case Code::fast_cos: return call(instruction("cos.approx.ftz.f32"));
      case Code::fast_tanh: return call(instruction("tanh.approx.f32"));
      case Code::fast_reciprocal: return call(instruction("rcp.approx.f32"));
      case Code::fast_divide: return call(instruction("div.full.f32"));
      case Code::min:
      case Code::max:
        if (from_ == f32) return call(instruction(cat(op_.code, ".NaN.f32")));
        return cat(a_, " != ", a_, " || ", b_, " != ", b_, " ? ", a_, " + ", b_, " : ", call(cat('f', op_.code)));
      default: internal_error(cat("CUDA has no spelling for ", op_.code, " on floats"));
    }
  }

  /// Signed overflow is undefined in C++, and wraps in the IR.
  std::string unsigned_operand(const std::string& value) const {
    return cat(size_of(from_) == 8 ? "u64(" : "u32(", value, ')');
  }

  std::string integer() const {
    std::string x = unsigned_operand(a_), y = unsigned_operand(b_);
    switch (op_.code) {
      case Code::bit_not: return cat(from_ == boolean ? '!' : '~', a_);
      case Code::popcount:
        if (size_of(from_) == 8) return as_result(cat("__popcll(", x, ')'));
        return as_result(cat("__popc(u", 8 * size_of(from_), '(', a_, "))"));
      case Code::negate: return as_result(cat("0 - ", x));
      case Code::abs: return is_signed(from_) ? cat(a_, " < 0 ? ", as_result(cat("0 - ", x)), " : ", a_) : a_;
      case Code::add:
      case Code::subtract:
      case Code::multiply:
        return may_wrap(function_, op_) ? as_result(cat(x, infix(op_.code), y)) : cat(a_, infix(op_.code), b_);
      case Code::divide:
      case Code::remainder: return division();
      case Code::min: return cat(a_, " < ", b_, " ? ", a_, " : ", b_);
      case Code::max: return cat(a_, " < ", b_, " ? ", b_, " : ", a_);
      case Code::shift_left:
      case Code::shift_right: return shift();
      case Code::bit_or: return bit_or();
      case Code::bit_and:
      case Code::bit_xor: return cat(a_, infix(op_.code), b_);
      default: internal_error(cat("CUDA has no spelling for ", op_.code, " on integers"));
    }
  }

  /// One `lop3` can mask a word and set bits in it. ptxas finds that only if at most one of the two is a constant.
  std::string bit_or() const {
    auto [masked, bits] = op_.as<Binary>();
    std::optional<Binary> inner = function_.match<Binary>(masked, Code::bit_and);
    if (from_ != u32 || !inner || !function_.constant(bits) || !function_.constant(inner->b)) return cat(a_, " | ", b_);
    std::string helper = helpers_.define("and_or", R"(u32 and_or(u32 x, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
})");
    return cat(helper, '(', spelling_.name(inner->a), ", ", spelling_.name(inner->b), ", ", b_, ')');
  }

  std::string division() const {
    const KnownRange &dividend = function_.range(op_.as<Binary>().a), &by = function_.range(op_.as<Binary>().b);
    std::string text = dividend.min >= 0 && by.min >= 0
                           ? as_result(cat(unsigned_operand(a_), infix(op_.code), unsigned_operand(b_)))
                           : cat(a_, infix(op_.code), b_);
    if (is_signed(from_) && by.min <= -1 && by.max >= -1) {
      text = cat(b_, " == -1 ? ", op_.code == Code::divide ? as_result(cat("0 - ", unsigned_operand(a_))) : "0", " : ",
                 text);
    }
    return by.min <= 0 && by.max >= 0 ? cat(b_, " == 0 ? 0 : ", text) : text;
  }

  std::string shift() const {
    int width = 8 * size_of(from_);
    bool left = op_.code == Code::shift_left;
    std::string text = left ? as_result(cat(unsigned_operand(a_), " << ", b_)) : cat(a_, " >> ", b_);
    const KnownRange& amount = function_.range(op_.as<Binary>().b);
    if (amount.min >= 0 && amount.max < width) return text;
    return cat(unsigned_operand(b_), " < ", width, " ? ", text, " : ",
               !left && is_signed(from_) ? cat(a_, " >> ", width - 1) : "0");
  }

  std::string cast() const {
    DType to = type_.dtype;
    if (to == boolean) return cat(a_, " != 0");
    if (from_ == bf16) return cat("__uint_as_float(u32(", a_, ") << 16)");
    if (from_ == f16) return call(instruction("cvt.f32.f16"));
    if (is_fp8(from_) && to == f16)
      return cat(helpers_.instruction(cat("cvt.rn.f16x2.", from_, "x2"), {u32}, {{u16}}), '(', a_, ')');
    if (is_fp8(from_)) {
      return cat(helpers_.instruction("cvt.f32.f16", {f32}, {{f16}}), '(',
                 helpers_.instruction(cat("cvt.rn.f16x2.", from_, "x2"), {u32}, {{u16}}), '(', a_, "))");
    }
    if (is_fp8(to))
      return cat(helpers_.instruction(cat("cvt.rn.satfinite.", to, "x2.f32"), {u16}, {{f32}, {f32}}), "(0, ", a_, ')');
    if (is_half(to)) return call(instruction(cat("cvt.rn.", to, ".f32")));
    if (!is_float(from_) || is_float(to)) return as_result(a_);
    return float_to_integer();
  }

  /// `cvt` can round in any direction, so it takes the operand of a `floor`, `ceil` or `round` directly.
  std::string float_to_integer() const {
    static const std::map<Code, const char*> roundings{{Code::floor, "rmi"}, {Code::ceil, "rpi"}, {Code::round, "rni"}};
    DType to = type_.dtype, wide = size_of(to) == 8 ? to : is_signed(to) ? i32 : u32;
    const Op* inner = function_[op_.as<Cast>().x].definition;
    bool rounds = inner != nullptr && roundings.contains(inner->code);
    const std::string& x = rounds ? spelling_.name(inner->as<Unary>().x) : a_;
    std::string opcode = cat("cvt.", rounds ? roundings.at(inner->code) : "rzi", '.', is_signed(to) ? 's' : 'u',
                             8 * size_of(to), '.', from_);
    std::string converted = as_result(cat(helpers_.instruction(opcode, {wide}, {{from_}}), '(', x, ')'));
    // `cvt` saturates, but turns NaN into 0 only if neither type has 64 bits.
    return from_ == f32 && size_of(to) == 4 ? converted : cat(x, " != ", x, " ? 0 : ", converted);
  }

  const Spelling& spelling_;
  const Function& function_;
  const Op& op_;
  std::vector<std::string> operands_;
  Helpers& helpers_;
  const std::string &a_, &b_;
  const Type& type_;
  DType from_;
};

}  // namespace

std::string elementwise(const Spelling& spelling) { return Elementwise(spelling).text(); }

}  // namespace tegula::cuda
