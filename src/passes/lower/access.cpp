// Loads, stores and atomics. Each register's offset and mask are simplified on their own; those that then differ by
// consecutive constants form a vector.
#include <algorithm>

#include "ir/facts.h"
#include "passes/lower/lowering.h"
#include "passes/vectors.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t max_constant_offset = int64_t{1} << 24;

class AccessLowering {
 public:
  AccessLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        access_(op),
        number_(lowering.access_numbers.at(&op)),
        memory_(lowering.scalar(access_.memory)),
        dtype_(lowering.source.dtype(access_.data)),
        stored_dtype_(dtype_ == boolean ? u8 : dtype_) {}

  void run() {
    Distribution distribution = lowering_.source.distribution(access_.data);
    std::vector<int> element_of_register = collect_elements(distribution);
    std::vector<Vector> cut_by_edge;
    for (const Vector& vector : group_into_vectors(addresses(), max_width())) {
      Value mask = elements_[vector[0]].mask;
      if (std::all_of(vector.begin(), vector.end(), [&](int i) { return elements_[i].mask == mask; })) {
        deliver(vector, issue(vector, mask));
      } else {
        cut_by_edge.push_back(vector);
      }
    }
    if (!cut_by_edge.empty()) issue_whole_or_singly(cut_by_edge);
    if (op_.results.empty()) return;
    Values registers;
    for (int i : element_of_register) {
      registers.push_back(i < 0 ? builder_.constant(dtype_, {}) : builder_.cast(elements_[i].data, dtype_));
    }
    lowering_.set(op_.result(), registers);
  }

 private:
  struct Element {
    Value offset, mask, data, expected;
  };
  using Vector = std::vector<int>;

  int max_width() const {
    bool has_vectors = !access_.atomic || (access_.atomic == Atomic::add && op_.results.empty() &&
                                           lowering_.chip.vector_atomics && (dtype_ == f32 || is_half(dtype_)));
    return has_vectors ? max_vector_width(lowering_.target, memory_) : 1;
  }

  /// Returns each register's place in `elements_`, or -1 if it is never accessed.
  std::vector<int> collect_elements(const Distribution& distribution) {
    Values offsets = lowering_.elements(access_.offsets, distribution),
           masks = lowering_.elements(access_.mask, distribution);
    Values data = access_.writes ? lowering_.elements(access_.data, distribution) : Values(offsets.size());
    Value owns = access_.writes && !lowering_.per_thread
                     ? builder_.apply(Code::equal, lowering_.copy_number(distribution), 0)
                     : builder_.truth(true);
    Values expected =
        op_.operands.size() > 4 ? lowering_.elements(op_.operands[4], distribution) : Values(offsets.size());
    std::map<std::pair<Value, Value>, int> known;
    std::vector<int> places;
    for (int index = 0; index < distribution.registers(); ++index) {
      Value mask = builder_.both(masks[index], owns);
      Values at = lowering_.coordinates(distribution, index);
      for (size_t axis = 0; axis < at.size(); ++axis) {
        mask = builder_.both(mask, builder_.apply(Code::less, at[axis], distribution.shape()[axis]));
      }
      if (lowering_.target.facts(mask).max == 0) {
        places.push_back(-1);
        continue;
      }
      // Two atomic updates of one place both count.
      if (access_.atomic) known.clear();
      auto [entry, is_new] = known.try_emplace({offsets[index], mask}, std::ssize(elements_));
      if (is_new) elements_.push_back({offsets[index], mask, {}, expected[index]});
      if (access_.writes) elements_[entry->second].data = builder_.cast(data[index], stored_dtype_);
      places.push_back(entry->second);
    }
    return places;
  }

  std::vector<ElementAddress> addresses() const {
    std::vector<ElementAddress> list;
    for (const Element& element : elements_) {
      Sum sum = split_offset(lowering_.target, element.offset);
      list.push_back({sum.base.id, sum.offset, divisor(lowering_.target.facts(element.offset))});
    }
    return list;
  }

  /// One instruction. Returns what it loads.
  Value issue(const Vector& vector, Value predicate) {
    Value offset = elements_[vector[0]].offset;
    Sum sum = split_offset(lowering_.target, offset);
    if (!sum.base || sum.offset > max_constant_offset || sum.offset < -max_constant_offset) sum = {offset};
    if (!access_.writes) {
      Type type{stored_dtype_, vector.size() == 1 ? Shape{} : Shape{std::ssize(vector)}};
      return builder_.append(Code::read, {memory_, sum.base, predicate}, {sum.offset, number_}, {type}).result();
    }
    Values parts;
    for (int i : vector) parts.push_back(elements_[i].data);
    Values operands{memory_, sum.base, predicate, builder_.pack(parts)};
    Shape attributes{sum.offset, number_};
    if (Value expected = elements_[vector[0]].expected) operands.push_back(expected);
    if (access_.atomic) attributes.push_back(op_.attributes[0]);
    const Op& issued = builder_.append(access_.atomic ? Code::update : Code::write, operands, attributes,
                                       std::vector(op_.results.size(), Type{dtype_}));
    return issued.results.empty() ? Value{} : issued.result();
  }

  void deliver(const Vector& vector, Value loaded) {
    if (!loaded) return;
    for (int i = 0; i < std::ssize(vector); ++i) elements_[vector[i]].data = builder_.extract(loaded, i);
  }

  Value issue_singly(const Vector& vector) {
    Values parts;
    for (int i : vector) parts.push_back(issue({i}, elements_[i].mask));
    return access_.writes ? Value{} : builder_.pack(parts);
  }

  /// A thread that meets no edge takes its vectors whole, for one test.
  void issue_whole_or_singly(const std::vector<Vector>& vectors) {
    Values masks;
    for (const Vector& vector : vectors) {
      for (int i : vector) masks.push_back(elements_[i].mask);
    }
    Values loaded = builder_.branch(all_true(builder_, masks), [&](bool is_interior) {
      Values packs;
      for (const Vector& vector : vectors)
        packs.push_back(is_interior ? issue(vector, builder_.truth(true)) : issue_singly(vector));
      return access_.writes ? Values{} : packs;
    });
    for (size_t i = 0; i < loaded.size(); ++i) deliver(vectors[i], loaded[i]);
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Access access_;
  int number_;
  Value memory_;
  DType dtype_, stored_dtype_;
  std::vector<Element> elements_;
};

}  // namespace

void lower_access(Lowering& lowering, const Op& op) { AccessLowering(lowering, op).run(); }

}  // namespace tegula::passes
