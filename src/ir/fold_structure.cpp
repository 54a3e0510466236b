#include <algorithm>

#include "ir/fold.h"
#include "support/numbers.h"

namespace tegula::ir {
namespace {

Value fold_movement(Builder& builder, Code code, const Shape& shape, Value source, const Shape& attributes) {
  const Function& function = builder.function;
  bool keeps_order = code == Code::permute ? std::is_sorted(attributes.begin(), attributes.end())
                                           : code != Code::slice || attributes[1] == 0;
  if (keeps_order && function.shape(source) == shape) return source;
  if (code != Code::broadcast && function.shape(source).empty()) return builder.broadcast(source, shape);
  const Op* inner = function[source].definition;
  if (inner == nullptr || !is_movement(inner->code)) return {};
  if (inner->code == Code::broadcast && function.shape(inner->operands[0]).empty()) {
    return builder.broadcast(inner->operands[0], shape);
  }
  if (code == Code::slice && inner->code == code && inner->axis() == attributes[0] && function[source].recomputable) {
    return builder.move(code, inner->operands[0], shape, {attributes[0], inner->attributes[1] + attributes[1]});
  }
  bool absorbs = inner->code == code && (code == Code::reshape || code == Code::broadcast);
  return absorbs ? builder.move(code, inner->operands[0], shape) : Value{};
}

/// The extremes of widened 16-bit floats are found before widening, two to a register.
Value fold_reduce(Builder& builder, const Type& type, const Values& operands, const Shape& attributes) {
  const Op* widening = builder.function.defined_by(operands[0], Code::cast);
  if (widening == nullptr || static_cast<Code>(attributes[1]) == Code::add) return {};
  DType narrow = builder.function.dtype(widening->operands[0]);
  if (!is_half(narrow)) return {};
  Value extreme = builder.make(Code::reduce, {narrow, type.shape}, {widening->operands[0], operands[1]}, attributes);
  return builder.cast(extreme, type.dtype);
}

Value fold_extract(Builder& builder, Value pack, int64_t first, int64_t count) {
  const Function& function = builder.function;
  if (product(function.shape(pack)) == count) return pack;
  if (const Op* inner = function.defined_by(pack, Code::extract)) {
    return builder.extract(inner->operands[0], inner->attributes[0] + first, count);
  }
  const Op* inner = function.defined_by(pack, Code::pack);
  if (inner == nullptr) return {};
  int64_t part_size = product(function.shape(inner->operands[0]));
  return count <= part_size ? builder.extract(inner->operands[first / part_size], first % part_size, count) : Value{};
}

/// The aligned run of another pack that `parts` were taken from, if there is one.
Value original_run(Builder& builder, const Values& parts, int64_t count) {
  const Op* head = builder.function.defined_by(parts[0], Code::extract);
  if (head == nullptr || head->attributes[0] % count != 0) return {};
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    const Op* part = builder.function.defined_by(parts[i], Code::extract);
    int64_t position = head->attributes[0] + i * count / std::ssize(parts);
    if (part == nullptr || part->operands != head->operands || part->attributes[0] != position) return {};
  }
  return builder.extract(head->operands[0], head->attributes[0], count);
}

Value fold_pack(Builder& builder, const Type& type, const Values& parts) {
  if (Value run = original_run(builder, parts, type.shape[0])) return run;
  if (!is_half(type.dtype) || type.shape[0] != std::ssize(parts) || parts.size() == 2) return {};
  // 16-bit floats go two to a register, and a pair is often there already.
  Values pairs;
  for (size_t i = 0; i < parts.size(); i += 2) pairs.push_back(builder.pack({parts[i], parts[i + 1]}));
  return builder.pack(pairs);
}

}  // namespace

Value fold_structure(Builder& builder, Code code, const Type& type, const Values& operands, const Shape& attributes) {
  if (code == Code::convert && !attributes.empty()) return {};
  if (is_movement(code)) return fold_movement(builder, code, type.shape, operands[0], attributes);
  switch (code) {
    case Code::iota: return type.shape[0] == 1 ? builder.broadcast(builder.integer(0), type.shape) : Value{};
    case Code::reduce: return fold_reduce(builder, type, operands, attributes);
    case Code::extract: return fold_extract(builder, operands[0], attributes[0], product(type.shape));
    case Code::pack: return fold_pack(builder, type, operands);
    default: return {};
  }
}

}  // namespace tegula::ir
