#include "passes/assume_requirements.h"

#include <map>

#include "ir/rewriter.h"
#include "support/union_find.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Assumer : public Rewriter {
 public:
  Assumer(const Function& function, const Function& simplified)
      : Rewriter(function), equal_sizes_(static_cast<int>(function.signature.arguments.size()) * max_rank) {
    std::map<int, int64_t> known;
    for (const SizeGuard& guard : function.guards) known[slot(guard.argument, guard.axis)] = guard.size;
    for (const EqualityGuard& guard : function.equalities) {
      if (guard.holds) unite(slot(guard.argument, guard.axis), slot(guard.other_argument, guard.other_axis));
    }
    for (const Op* op : simplified.body.ops) {
      if (op->code == Code::require) learn(simplified, op->operands[0], known);
    }
    for (auto [member, size] : known) known_sizes_[equal_sizes_.find(member)] = size;
    for (int argument = 0; argument < std::ssize(function.signature.arguments); ++argument) {
      if (function.signature.arguments[argument].rank == 1 && traits(slot(argument, 0)).stride == StrideKind::unit)
        target.least_lengths[argument] = target.facts(size(slot(argument, 0))).min;
    }
  }

 private:
  static int slot(int64_t argument, int64_t axis) { return static_cast<int>(argument * max_rank + axis); }
  static int slot(const Op& size) { return slot(size.attributes[0], size.attributes[1]); }
  const AxisTraits& traits(int slot) const { return source.signature.arguments[slot / max_rank].axes[slot % max_rank]; }

  void learn(const Function& function, Value condition, std::map<int, int64_t>& known) {
    if (const Op* both = function.defined_by(condition, Code::bit_and)) {
      for (Value part : both->operands) learn(function, part, known);
    }
    learn_bound(function, condition);
    const Op* equality = function.defined_by(condition, Code::equal);
    const Op* size = equality != nullptr ? function.defined_by(equality->operands[0], Code::size) : nullptr;
    if (size == nullptr) return;
    if (auto number = function.constant(equality->operands[1])) known[slot(*size)] = number->bits;
    if (const Op* other = function.defined_by(equality->operands[1], Code::size)) unite(slot(*size), slot(*other));
  }

  /// The size that stands for both is the one with the larger known divisor.
  void unite(int first, int second) {
    int a = equal_sizes_.find(first), b = equal_sizes_.find(second);
    if (traits(a).size_divisor < traits(b).size_divisor) std::swap(a, b);
    equal_sizes_.unite(a, b);
  }

  void learn_bound(const Function& function, Value condition) {
    const Op* negation = function.defined_by(condition, Code::bit_not);
    const Op* less = function.defined_by(negation != nullptr ? negation->operands[0] : condition, Code::less);
    for (int side = 0; less != nullptr && side < 2; ++side) {
      const Op* size = function.defined_by(less->operands[side], Code::size);
      std::optional<Number> bound = function.constant(less->operands[1 - side]);
      if (size == nullptr || !bound) continue;
      bool is_strict = negation == nullptr, is_upper = (side == 0) == is_strict;
      bounds_.push_back({slot(*size), is_upper, bound->bits + (!is_strict ? 0 : is_upper ? -1 : 1)});
    }
  }

  Value parameter(Code code, int slot) { return builder.make(code, {i64}, {}, {slot / max_rank, slot % max_rank}); }

  Value size(int slot) {
    int leader = equal_sizes_.find(slot);
    if (known_sizes_.contains(leader)) return builder.integer(known_sizes_[leader]);
    // A clamp that changes nothing gives the value its range, in every later pass.
    Value value = parameter(Code::size, leader);
    int64_t step = traits(leader).size_divisor;
    for (const auto& [member, is_upper, limit] : bounds_) {
      if (equal_sizes_.find(member) != leader) continue;
      value = builder.apply(is_upper ? Code::min : Code::max, value,
                            (is_upper ? floor_div(limit, step) : ceil_div(limit, step)) * step);
    }
    return value;
  }

  Value stride(int slot) {
    if (traits(slot).stride == StrideKind::packed) {
      Value packed = builder.multiply(size(slot + 1), stride(slot + 1));
      // Tensors whose rows are equally long then share their offsets.
      if (target.constant(packed) || traits(slot + 1).stride == StrideKind::unit) return packed;
    }
    return parameter(Code::stride, slot);
  }

  void rewrite(const Op& op) override {
    if (op.code == Code::size || op.code == Code::stride) {
      map(op.result(), op.code == Code::size ? size(slot(op)) : stride(slot(op)));
    } else if (effect_of(op.code) == Effect::none) {
      // Not simplified: x * 0 has x's edges.
      map(op.result(), builder.intern(op.code, source.type(op.result()), mapped(op.operands), op.attributes));
    } else if (op.code != Code::require) {
      Rewriter::rewrite(op);
    }
  }

  struct Bound {
    int slot;
    bool is_upper;
    int64_t limit;
  };
  std::vector<Bound> bounds_;
  UnionFind equal_sizes_;
  std::map<int, int64_t> known_sizes_;
};

}  // namespace

Function assume_requirements(const Function& traced, const Function& simplified) {
  return Assumer(traced, simplified).run();
}

}  // namespace tegula::passes
