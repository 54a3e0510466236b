// A reduction within a warp by the author's own function: a tree over each thread's registers, then a butterfly over
// its lanes. The reductions that give the other tiles build the same operations, which the builder shares.
#include <span>

#include "ir/formula.h"
#include "passes/lower/lowering.h"

namespace tegula::passes {
namespace {

using namespace ir;

class OwnReductionLowering {
 public:
  OwnReductionLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        reduce_(op.as<Reduce>()),
        formula_(Formula::of(lowering.source, reduce_)),
        from_(lowering.source.distribution(reduce_.tile)) {
    for (Value scalar : reduce_.captured) captured_.push_back(lowering.scalar(scalar));
  }

  void run() {
    std::map<Shape, Element> results;
    for (const auto& [at, row] : collect_rows()) results[at] = combine_lanes(tree(row));
    Distribution to = lowering_.source.distribution(op_.result());
    Values registers;
    for (int index = 0; index < to.registers(); ++index)
      registers.push_back(results.at(row_of(to, index)).fields[reduce_.gives]);
    lowering_.set(op_.result(), registers);
  }

 private:
  struct Element {
    /// One scalar for each of the tiles.
    Values fields;
    /// False for a layout's padding. That is skipped and not made the identity, since many a function that is right for
    /// real elements gives NaN for two identities.
    Value is_real;
  };

  /// The coordinates that a register's row has in the first thread.
  Shape row_of(const Distribution& layout, int index) const {
    return with_extent(layout.coordinates({{index}}), reduce_.axis, 0);
  }

  Element select(Value condition, Element then, const Element& otherwise) {
    for (size_t i = 0; i < then.fields.size(); ++i)
      then.fields[i] = builder_.select(condition, then.fields[i], otherwise.fields[i]);
    return {then.fields, builder_.select(condition, then.is_real, otherwise.is_real)};
  }

  Element combine(const Element& a, const Element& b) {
    auto apply = [&](const Formula::Step& step, const Values& operands) {
      return builder_.make({step.code, operands}, {step.dtype});
    };
    Element both{formula_.run(combiner_inputs(a.fields, b.fields, captured_), apply), builder_.truth(true)};
    return {select(b.is_real, select(a.is_real, both, b), a).fields,
            builder_.apply(Code::bit_or, {a.is_real, b.is_real})};
  }

  /// A chain would lose the small terms of a sum of 16-bit floats.
  Element tree(std::span<const Element> leaves) {
    if (leaves.size() == 1) return leaves[0];
    Element first = tree(leaves.first(leaves.size() / 2));
    return combine(first, tree(leaves.subspan(leaves.size() / 2)));
  }

  std::map<Shape, std::vector<Element>> collect_rows() {
    std::vector<Values> tiles;
    for (Value tile : reduce_.tiles) tiles.push_back(lowering_.elements(tile, from_));
    Values masks = lowering_.elements(reduce_.mask, from_);
    std::map<Shape, std::vector<Element>> rows;
    for (int index = 0; index < from_.registers(); ++index) {
      Value position = lowering_.coordinates(from_, index)[reduce_.axis];
      Element element{{},
                      builder_.both(masks[index], builder_.apply(Code::less, position, from_.shape()[reduce_.axis]))};
      for (const Values& tile : tiles) element.fields.push_back(tile[index]);
      rows[row_of(from_, index)].push_back(element);
    }
    return rows;
  }

  Value from_partner(Value value, int64_t bit) {
    if (lowering_.output.constant(value)) return value;
    return builder_.make(Shuffle{.value = value, .lane = builder_.integer(bit), .is_xor = true},
                         lowering_.output.type(value));
  }

  Element combine_lanes(Element own) {
    for (int64_t bit = 1; bit < warp_size; bit *= 2) {
      if (from_.coordinates({{0, bit}})[reduce_.axis] == 0) continue;
      Element other{{}, from_partner(own.is_real, bit)};
      for (Value field : own.fields) other.fields.push_back(from_partner(field, bit));
      // Both lanes put the same element first. They hold copies of one result, and rounding may depend on the order.
      Value is_first = builder_.apply(Code::equal, builder_.apply(Code::bit_and, lowering_.lane(), bit), 0);
      own = combine(select(is_first, own, other), select(is_first, other, own));
    }
    return own;
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Reduce reduce_;
  Formula formula_;
  Distribution from_;
  Values captured_;
};

}  // namespace

void lower_own_reduction(Lowering& lowering, const Op& op) { OwnReductionLowering(lowering, op).run(); }

}  // namespace tegula::passes
