// The pure operations that move bits between registers, and between lanes.
#include <map>
#include "cuda/operations.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string pack(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  Values parts = op.as<Pack>().parts;
  const Type &whole = function.type(op.result()), &part = function.type(parts.front());
  if (holds_floats(whole)) return cat(type_name(whole), '{', joined(name(parts), ", "), '}');
  int part_bytes = bytes_of(part);
  std::vector<std::string> words;
  for (int i = 0; i < std::ssize(parts); ++i) {
    std::string bits = part.shape.empty() ? to_bits(name(parts[i]), part.dtype) : name(parts[i]);
    int position = i * part_bytes % 4;
    if (position > 0) {
      words.back() += cat(" | u32(", bits, ") << ", 8 * position);
    } else {
      words.push_back(part_bytes == 4 ? bits : cat("u32(", bits, ')'));
    }
    if (part_bytes == 8) words.push_back(cat("u32(", bits, " >> 32)"));
  }
  return words.size() == 1 ? words[0] : cat(type_name(whole), '{', joined(words, ", "), '}');
}

std::string extract(const Spelling& spelling) {
  auto form = spelling.op.as<Extract>();
  const std::string& source = spelling.name(form.pack);
  const Type &whole = spelling.function.type(form.pack), &part = spelling.function.type(spelling.op.result());
  int first_byte = static_cast<int>(form.first) * size_of(whole.dtype), bytes = bytes_of(part);
  if (holds_floats(whole) && part.shape.empty()) return word_of(source, bytes_of(whole), static_cast<int>(form.first));
  auto word = [&](int i) {
    if (holds_floats(whole) && whole.dtype == f64) {
      std::string bits = to_bits(word_of(source, bytes_of(whole), first_byte / 8 + i / 2), f64);
      return cat("u32(", bits, i % 2 == 0 ? ")" : " >> 32)");
    }
    std::string held = word_of(source, bytes_of(whole), first_byte / 4 + i);
    return holds_floats(whole) && !holds_floats(part) ? to_bits(held, f32) : held;
  };
  if (bytes >= 8 && !part.shape.empty()) {
    std::vector<std::string> words(bytes / 4);
    for (int i = 0; i < bytes / 4; ++i) words[i] = word(i);
    return cat(type_name(part), '{', joined(words, ", "), '}');
  }
  std::string bits = word(0);
  if (bytes == 8) {
    bits += cat(" | u64(", word(1), ") << 32");
  } else if (first_byte % 4 != 0) {
    bits += cat(" >> ", 8 * (first_byte % 4));
  }
  return part.shape.empty() ? from_bits(bits, whole.dtype) : bits;
}

std::string round_pair(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  auto [low, high] = op.as<RoundPair>();
  const Type& pair = function.type(op.result());
  return cat(helpers.instruction(cat("cvt.rn.", pair.dtype, "x2.f32"), pair, {{f32}, {f32}}), '(', name(high), ", ",
             name(low), ')');
}

std::string select_pair(const Spelling& spelling) {
  static const std::map<Code, const char*> tests{
      {Code::less, "lt"}, {Code::less_equal, "le"}, {Code::equal, "eq"}, {Code::not_equal, "neu"}};
  const auto& [function, op, name, helpers] = spelling;
  auto [a, b, then, otherwise, comparison] = op.as<SelectPair>();
  const Type& pair = function.type(a);
  std::string set =
      helpers.instruction(cat("set.", tests.at(comparison), ".u32.", pair.dtype, "x2"), {u32}, {pair, pair});
  std::string blend = helpers.define("blend", "u32 blend(u32 mask, u32 a, u32 b) { return (a & mask) | (b & ~mask); }");
  return cat(blend, '(', set, '(', name(a), ", ", name(b), "), ", name(then), ", ", name(otherwise), ')');
}

std::string shuffle(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  auto [value, lane, is_xor] = op.as<Shuffle>();
  return cat(is_xor ? "__shfl_xor_sync" : "__shfl_sync", "(0xffffffff, ",
             size_of(function.dtype(value)) < 4 ? cat("int(", name(value), ')') : name(value), ", ", name(lane), ')');
}

}  // namespace

std::string register_operation(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  switch (op.code) {
    case Code::pack: return pack(spelling);
    case Code::extract: return extract(spelling);
    case Code::round_pair: return round_pair(spelling);
    case Code::select_pair: return select_pair(spelling);
    case Code::shuffle: return shuffle(spelling);
    case Code::ballot: return cat("__ballot_sync(0xffffffff, ", name(op.as<Ballot>().condition), ')');
    case Code::shared_address: return helpers.shared_address(name(op.as<SharedAddress>().buffer));
    // XOR with a zero that ptxas cannot prove: gridDim.z is always 1. An empty asm would hide nothing from ptxas.
    case Code::opaque: return cat(name(op.as<Opaque>().value), " ^ (gridDim.z - 1) * ", op.as<Opaque>().tag);
    default: internal_error(cat("CUDA has no spelling for ", op.code));
  }
}

}  // namespace tegula::cuda
