#include "passes/simplify/simplify_dots.h"

#include <algorithm>

#include "ir/bounds.h"
#include "ir/builder.h"
#include "ir/dead_code.h"
#include "ir/movement.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

class DotSimplifier {
 public:
  explicit DotSimplifier(Function& function)
      : function_(function), uses_(count_uses(function)), inputs_(find_inputs(function)) {}

  void run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      for (int side = 0; side < 2 && op.code == Code::dot; ++side) mask_load(builder, op, side);
      for (int side = 0; side < 2 && op.code == Code::add; ++side) fuse(builder, op, side);
      builder.keep(op);
    });
    remove_dead_code(function_);
  }

 private:
  /// A value that this pass has made has one use too.
  bool has_one_use(Value value) const { return value.id >= std::ssize(uses_) || uses_[value.id] == 1; }

  /// The dot that gives `sum`, changed so that it also adds `term`. Empty if there is no such dot to change.
  std::optional<Dot> with_term(Builder& builder, Value sum, Value term) {
    const Op* op = function_.defined_by(sum, Code::dot);
    if (op == nullptr || !has_one_use(sum) || std::ranges::count(builder.region().ops, op) == 0) return std::nullopt;
    auto dot = op->as<Dot>();
    // Tensor cores add 8-bit floats with few bits, so each product's sum joins the total outside them.
    if (is_fp8(function_.dtype(dot.a))) return std::nullopt;
    if (function_.constant(dot.accumulator) != Number{}) {
      std::optional<Dot> earlier = with_term(builder, dot.accumulator, term);
      if (!earlier) return std::nullopt;
      term = builder.define(*earlier, function_.type(sum));
    }
    builder.where = op->where;
    dot.accumulator = term;
    return dot;
  }

  void fuse(Builder& builder, Op& add, int side) {
    std::optional<Dot> dot = with_term(builder, add.operands[side], add.operands[1 - side]);
    if (!dot) return;
    add.become(*dot);
    add.where = builder.where;
  }

  /// `tile`, with zeros where `mask` is false, as a new load. Null if it is not a load, but for changes of shape.
  Value masked(Builder& builder, Value tile, Value mask) {
    const Op* op = function_[tile].definition;
    if (op == nullptr || !has_one_use(tile)) return {};
    Shape shape = function_.shape(tile);
    if (op->code == Code::permute || op->code == Code::reshape) {
      OpData back = op->code == Code::permute ? OpData(Permute{mask, inverse_permutation(op->as<Permute>().axes)})
                                              : OpData(Reshape{mask});
      Value inner = masked(builder, source_of(*op), builder.move(back, function_.shape(source_of(*op))));
      return inner ? builder.move(op->with({inner}), shape) : inner;
    }
    std::optional<Load> load = function_.match<Load>(tile);
    if (!load || !inputs_.contains(load->memory) || std::ranges::count(builder.region().ops, op) == 0) return {};
    builder.where = op->where;
    load->mask = builder.both(load->mask, mask);
    if (load->tma) {
      auto window = function_.definition<TmaWindow>(load->tma);
      Value cuts_nothing = TileBounds(builder).is_everywhere(mask, true);
      for (Value& usable : window.usable) usable = builder.both(usable, cuts_nothing);
      load->tma = function_.constant(cuts_nothing) == Number{} ? Value{} : builder.intern(window, descriptor_type);
    }
    return builder.define(*load, function_.type(tile));
  }

  /// `operand` as a new load. Null unless it is a load with zeros under a mask, transposed or not.
  Value without_select(Builder& builder, Value operand) {
    if (!has_one_use(operand)) return {};
    if (const Op* transpose = function_.defined_by(operand, Code::permute)) {
      Value loaded = without_select(builder, source_of(*transpose));
      return loaded ? builder.move(transpose->with({loaded}), function_.shape(operand)) : loaded;
    }
    std::optional<Select> select = function_.match<Select>(operand);
    if (!select || function_.constant(select->otherwise) != Number{} || !function_[select->condition].recomputable ||
        function_.shape(select->then).empty())
      return {};
    return masked(builder, select->then, builder.broadcast(select->condition, function_.shape(operand)));
  }

  void mask_load(Builder& builder, Op& op, int side) {
    auto dot = op.as<Dot>();
    Value loaded = without_select(builder, dot.operand(side));
    if (!loaded) return;
    dot.operand(side) = loaded;
    // The edges that the result keeps may be the mask's, and not the load's.
    dot.keeps_edges(side) = false;
    op.become(dot);
  }

  Function& function_;
  std::vector<int> uses_;
  std::set<Value> inputs_;
};

}  // namespace

void simplify_dots(Function& function) {
  if (!find_all(function.body, Code::dot).empty()) DotSimplifier(function).run();
}

}  // namespace tegula::passes
