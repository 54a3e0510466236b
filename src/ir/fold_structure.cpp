#include <algorithm>

#include "ir/fold.h"
#include "ir/movement.h"
#include "support/numbers.h"

namespace tegula::ir {
namespace {

/// Whether the movement is the identity, provided that its result has the shape of its source.
bool keeps_order(const OpData& movement) {
  if (movement.code == Code::slice) return movement.as<Slice>().start == 0;
  if (movement.code != Code::permute) return true;
  Shape axes = movement.as<Permute>().axes;
  return std::is_sorted(axes.begin(), axes.end());
}

Value fold_movement(Builder& builder, const OpData& op, const Shape& shape) {
  const Function& function = builder.function;
  Value source = source_of(op);
  if (keeps_order(op) && function.shape(source) == shape) return source;
  if (op.code != Code::broadcast && function.shape(source).empty()) return builder.broadcast(source, shape);
  const Op* inner = function[source].definition;
  if (inner == nullptr || !is_movement(inner->code)) return {};
  Value origin = source_of(*inner);
  if (inner->code == Code::broadcast && function.shape(origin).empty()) return builder.broadcast(origin, shape);
  if (inner->code != op.code) return {};
  if (op.code == Code::permute)
    return builder.move(Permute{origin, permuted(inner->as<Permute>().axes, op.as<Permute>().axes)}, shape);
  if (op.code == Code::slice) {
    auto first = inner->as<Slice>(), second = op.as<Slice>();
    if (first.axis != second.axis || !function[source].recomputable) return {};
    return builder.move(Slice{origin, first.axis, first.start + second.start}, shape);
  }
  return op.code == Code::reshape || op.code == Code::broadcast ? builder.move(op.with({origin}), shape) : Value{};
}

/// Does the min or max of widened 16-bit floats before the widening, where one instruction handles two.
Value fold_reduce(Builder& builder, Reduce reduce, const Type& type) {
  auto widening = builder.function.match<Cast>(reduce.tile, Code::cast);
  if (!widening || (reduce.combiner != Code::min && reduce.combiner != Code::max)) return {};
  DType narrow = builder.function.dtype(widening->x);
  if (!is_half(narrow)) return {};
  reduce.tile = widening->x;
  return builder.cast(builder.make({Code::reduce, reduce}, {narrow, type.shape}), type.dtype);
}

Value fold_extract(Builder& builder, const Extract& extract, int64_t count) {
  const Function& function = builder.function;
  auto [pack, first] = extract;
  if (product(function.shape(pack)) == count) return pack;
  if (auto inner = function.match<Extract>(pack)) return builder.extract(inner->pack, inner->first + first, count);
  auto inner = function.match<Pack>(pack);
  if (!inner) return {};
  int64_t part_size = product(function.shape(inner->parts.front()));
  return count <= part_size ? builder.extract(inner->parts[first / part_size], first % part_size, count) : Value{};
}

/// If `parts` were extracted in order from an aligned run of another pack, that run. Otherwise null.
Value original_run(Builder& builder, const Values& parts, int64_t count) {
  auto head = builder.function.match<Extract>(parts.front());
  if (!head || head->first % count != 0) return {};
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    auto part = builder.function.match<Extract>(parts[i]);
    if (!part || part->pack != head->pack || part->first != head->first + i * count / std::ssize(parts)) return {};
  }
  return builder.extract(head->pack, head->first, count);
}

Value fold_pack(Builder& builder, const Type& type, const Values& parts) {
  if (Value run = original_run(builder, parts, type.shape[0])) return run;
  if (!is_half(type.dtype) || type.shape[0] != std::ssize(parts) || parts.size() == 2) return {};
  // 16-bit floats go two to a register. Pack them in pairs first, since a pair often folds to an existing register.
  Values pairs;
  for (size_t i = 0; i < parts.size(); i += 2) pairs.push_back(builder.pack({parts[i], parts[i + 1]}));
  return builder.pack(pairs);
}

}  // namespace

Value fold_structure(Builder& builder, const OpData& op, const Type& type) {
  if (is_movement(op.code) && !is_pin(op)) return fold_movement(builder, op, type.shape);
  if (op.code == Code::iota && type.shape[0] == 1) return builder.broadcast(builder.integer(0), type.shape);
  if (op.code == Code::reduce) return fold_reduce(builder, op.as<Reduce>(), type);
  if (op.code == Code::pick) {
    std::optional<Broadcast> repeat = builder.function.match<Broadcast>(op.as<Pick>().tile);
    return repeat && builder.function.shape(repeat->source).empty() ? builder.broadcast(repeat->source, type.shape)
                                                                    : Value{};
  }
  if (op.code == Code::extract) return fold_extract(builder, op.as<Extract>(), product(type.shape));
  return op.code == Code::pack ? fold_pack(builder, type, op.as<Pack>().parts) : Value{};
}

}  // namespace tegula::ir
