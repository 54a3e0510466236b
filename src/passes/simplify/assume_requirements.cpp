#include "passes/simplify/assume_requirements.h"

#include <map>

#include "ir/rewriter.h"
#include "support/union_find.h"

namespace tegula::passes {
namespace {

using namespace ir;

class Assumer : public Rewriter {
 public:
  explicit Assumer(const Function& function)
      : Rewriter(function), equal_sizes_(static_cast<int>(function.signature.arguments.size()) * max_rank) {
    std::map<int, int64_t> known;
    for (const SizeGuard& guard : function.guards) known[slot(guard.argument, guard.axis)] = guard.size;
    for (const EqualityGuard& guard : function.equalities) {
      if (guard.are_equal) unite(slot(guard.argument, guard.axis), slot(guard.other_argument, guard.other_axis));
    }
    // Simplifying puts each condition into the few shapes that `learn` looks for.
    Function simplified = Rewriter(function).run();
    for (const Op* op : find_all(simplified.body, Code::require)) learn(simplified, op->as<Require>().condition, known);
    for (auto [member, size] : known) known_sizes_[equal_sizes_.find(member)] = size;
    for (int argument = 0; argument < std::ssize(function.signature.arguments); ++argument) {
      if (function.signature.arguments[argument].rank == 1 && traits(slot(argument, 0)).stride == StrideKind::unit)
        output.least_lengths[argument] = output.range(size(slot(argument, 0))).min;
    }
  }

 private:
  /// One number for each axis of each argument.
  static int slot(int64_t argument, int64_t axis) { return static_cast<int>(argument * max_rank + axis); }
  static int slot(const ArgumentAxis& size) { return slot(size.argument, size.axis); }
  const AxisTraits& traits(int slot) const { return source.signature.arguments[slot / max_rank].axes[slot % max_rank]; }

  void learn(const Function& function, Value condition, std::map<int, int64_t>& known) {
    if (const Op* both = function.defined_by(condition, Code::bit_and)) {
      for (Value part : both->operands) learn(function, part, known);
    }
    learn_bound(function, condition);
    auto equality = function.match<Binary>(condition, Code::equal);
    if (!equality) return;
    auto size = function.match<ArgumentAxis>(equality->a, Code::size);
    if (!size) return;
    if (auto number = function.constant(equality->b)) known[slot(*size)] = number->bits;
    if (auto other = function.match<ArgumentAxis>(equality->b, Code::size)) unite(slot(*size), slot(*other));
  }

  /// Records that two sizes are equal. The one with the larger known divisor represents both.
  void unite(int first, int second) {
    int a = equal_sizes_.find(first), b = equal_sizes_.find(second);
    if (traits(a).size_divisor < traits(b).size_divisor) std::swap(a, b);
    equal_sizes_.unite(a, b);
  }

  void learn_bound(const Function& function, Value condition) {
    auto negation = function.match<Unary>(condition, Code::bit_not);
    auto less = function.match<Binary>(negation ? negation->x : condition, Code::less);
    if (!less) return;
    for (bool is_size_first : {true, false}) {
      auto size = function.match<ArgumentAxis>(is_size_first ? less->a : less->b, Code::size);
      std::optional<Number> bound = function.constant(is_size_first ? less->b : less->a);
      if (!size || !bound) continue;
      bool is_strict = !negation, is_upper = is_size_first == is_strict;
      int64_t limit = bound->bits;
      if (is_strict) limit += is_upper ? -1 : 1;
      bounds_.push_back({slot(*size), is_upper, limit});
    }
  }

  Value parameter(Code code, int slot) {
    return builder.make({code, ArgumentAxis{slot / max_rank, slot % max_rank}}, {i64});
  }

  Value size(int slot) {
    int leader = equal_sizes_.find(slot);
    if (known_sizes_.contains(leader)) return builder.integer(known_sizes_[leader]);
    // The launch has checked these bounds, so clamping to them does not change the value. The clamp puts the bounds
    // into the IR, where every later pass derives the range from them.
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
      // Writing the stride in terms of sizes lets tensors with equally long rows share their offsets.
      if (output.constant(packed) || traits(slot + 1).stride == StrideKind::unit) return packed;
    }
    return parameter(Code::stride, slot);
  }

  void rewrite(const Op& op) override {
    if (op.code == Code::size || op.code == Code::stride) {
      int own = slot(op.as<ArgumentAxis>());
      map(op.result(), op.code == Code::size ? size(own) : stride(own));
    } else if (effect_of(op.code) == Effect::none) {
      // Copy without simplifying. Edges are not resolved yet, so folding x * 0 to 0 would lose the absent elements of
      // x.
      map(op.result(), builder.intern(mapped(op), source.type(op.result())));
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

void assume_requirements(Function& function) { function = Assumer(function).run(); }

}  // namespace tegula::passes
