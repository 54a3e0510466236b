

#include <map>

#include "cuda/operations.h"
#include "ir/facts.h"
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

class Expression {
 public:
  Expression(const Function& function, const Op& op, const std::vector<std::string>& operands, Helpers& helpers)
      : function_(function),
        op_(op),
        operands_(operands),
        helpers_(helpers),
        a_(operands[0]),
        b_(operands.back()),
        type_(function.type(op.result())),
        from_(function.dtype(op.operands[0])) {}

  std::string text() const {
    switch (op_.code) {
      case Code::select: return cat(a_, " ? ", operands_[1], " : ", b_);
      case Code::cast: return cast();
      case Code::bitcast: return from_bits(to_bits(a_, from_), type_.dtype);
      // ptxas sees through an empty asm, but cannot know that this is 0.
      case Code::opaque: return cat(a_, " ^ (gridDim.z - 1) * ", op_.attributes[0]);
      case Code::pack: return pack();
      case Code::extract: return extract();
      case Code::round_pair: return cat(instruction(cat("cvt.rn.", type_.dtype, "x2.f32")), '(', b_, ", ", a_, ')');
      case Code::ballot: return cat("__ballot_sync(0xffffffff, ", a_, ')');
      case Code::shuffle: return shuffle();
      case Code::shared_address: return helpers_.shared_address(a_);
      default: break;
    }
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
    // With the rounding spelt out, ptxas fuses no multiply into an add.
    static const std::map<Code, const char*> opcodes{{Code::add, "add.rn"},
                                                     {Code::subtract, "sub.rn"},
                                                     {Code::multiply, "mul.rn"},
                                                     {Code::min, "min.NaN"},
                                                     {Code::max, "max.NaN"}};
    ensure(type_.shape == Shape{2}, "16-bit floats compute only in pairs");
    return call(instruction(cat(opcodes.at(op_.code), '.', from_, "x2")));
  }

  std::string real() const {
    const char* suffix = from_ == f32 ? "f" : "";
    switch (op_.code) {
      case Code::negate: return cat('-', a_);
      case Code::add:
      case Code::subtract:
      case Code::multiply:
      case Code::divide: return cat(a_, infix(op_.code), b_);
      case Code::abs: return call(cat("fabs", suffix));
      case Code::round: return call(cat("rint", suffix));
      case Code::remainder: return call(cat("fmod", suffix));
      case Code::fast_exp2: return call(instruction("ex2.approx.ftz.f32"));
      case Code::fast_reciprocal: return call(instruction("rcp.approx.f32"));
      case Code::fast_divide: return call(instruction("div.full.f32"));
      case Code::min:
      case Code::max:
        if (from_ == f32) return call(instruction(cat(op_.code, ".NaN.f32")));
        return cat(a_, " != ", a_, " || ", b_, " != ", b_, " ? ", a_, " + ", b_, " : ", call(cat('f', op_.code)));
      default: return call(cat(op_.code, suffix));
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
      default: return cat(a_, infix(op_.code), b_);
    }
  }

  std::string division() const {
    const Facts &dividend = function_.facts(op_.operands[0]), &by = function_.facts(op_.operands[1]);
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
    const Facts& amount = function_.facts(op_.operands[1]);
    if (amount.min >= 0 && amount.max < width) return text;
    return cat(unsigned_operand(b_), " < ", width, " ? ", text, " : ",
               !left && is_signed(from_) ? cat(a_, " >> ", width - 1) : "0");
  }

  std::string cast() const {
    DType to = type_.dtype;
    if (to == boolean) return cat(a_, " != 0");
    if (from_ == bf16) return cat("__uint_as_float(u32(", a_, ") << 16)");
    if (from_ == f16) return call(instruction("cvt.f32.f16"));
    if (is_fp8(from_)) {
      return cat(helpers_.instruction("cvt.f32.f16", {f32}, {{f16}}), '(',
                 helpers_.instruction(cat("cvt.rn.f16x2.", from_, "x2"), {u32}, {{u16}}), '(', a_, "))");
    }
    if (is_fp8(to))
      return cat(helpers_.instruction(cat("cvt.rn.satfinite.", to, "x2.f32"), {u16}, {{f32}, {f32}}), "(0, ", a_, ')');
    if (is_half(to)) return call(instruction(cat("cvt.rn.", to, ".f32")));
    if (!is_float(from_) || is_float(to)) return as_result(a_);
    // PTX saturates, but gives NaN as 0 only in some cases.
    DType wide = size_of(to) == 8 ? to : is_signed(to) ? i32 : u32;
    std::string opcode = cat("cvt.rzi.", is_signed(to) ? 's' : 'u', 8 * size_of(to), '.', from_);
    return cat(a_, " != ", a_, " ? 0 : ", as_result(call(helpers_.instruction(opcode, {wide}, {{from_}}))));
  }

  std::string pack() const {
    if (holds_floats(type_)) return cat(type_name(type_), '{', joined(operands_, ", "), '}');
    int part_bytes = bytes_of(function_.type(op_.operands[0]));
    bool parts_are_scalars = function_.shape(op_.operands[0]).empty();
    std::vector<std::string> words;
    for (int i = 0; i < std::ssize(operands_); ++i) {
      std::string bits = parts_are_scalars ? to_bits(operands_[i], from_) : operands_[i];
      int position = i * part_bytes % 4;
      if (position > 0) {
        words.back() += cat(" | u32(", bits, ") << ", 8 * position);
      } else {
        words.push_back(part_bytes == 4 ? bits : cat("u32(", bits, ')'));
      }
      if (part_bytes == 8) words.push_back(cat("u32(", bits, " >> 32)"));
    }
    return words.size() == 1 ? words[0] : cat(type_name(type_), '{', joined(words, ", "), '}');
  }

  std::string extract() const {
    int first = static_cast<int>(op_.attributes[0]) * size_of(from_), bytes = bytes_of(type_);
    const Type& whole = function_.type(op_.operands[0]);
    if (holds_floats(whole) && type_.shape.empty()) return word_of(a_, bytes_of(whole), first / 4);
    auto word = [&](int i) {
      std::string part = word_of(a_, bytes_of(whole), first / 4 + i);
      return holds_floats(whole) && !holds_floats(type_) ? to_bits(part, f32) : part;
    };
    if (bytes >= 8 && !type_.shape.empty()) {
      std::vector<std::string> words(bytes / 4);
      for (int i = 0; i < bytes / 4; ++i) words[i] = word(i);
      return cat(type_name(type_), '{', joined(words, ", "), '}');
    }
    std::string bits = bytes == 8       ? cat(word(0), " | u64(", word(1), ") << 32")
                       : first % 4 == 0 ? word(0)
                                        : cat(word(0), " >> ", 8 * (first % 4));
    return type_.shape.empty() ? from_bits(bits, from_) : bits;
  }

  std::string shuffle() const {
    return cat(op_.attributes[0] != 0 ? "__shfl_xor_sync" : "__shfl_sync", "(0xffffffff, ",
               size_of(from_) < 4 ? cat("int(", a_, ')') : a_, ", ", b_, ')');
  }

  const Function& function_;
  const Op& op_;
  const std::vector<std::string>& operands_;
  Helpers& helpers_;
  const std::string &a_, &b_;
  const Type& type_;
  DType from_;
};

}  // namespace

std::string expression(const Spelling& spelling) {
  return Expression(spelling.function, spelling.op, spelling.operands, spelling.helpers).text();
}

}  // namespace tegula::cuda
