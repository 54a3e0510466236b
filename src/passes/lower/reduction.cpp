// A reduction within a warp: a tree over each thread's registers, then a butterfly or a reduce-scatter over its lanes.
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// With fewer elements than this under each mask, one branch is cheaper than a select for each mask.
constexpr size_t few_elements_per_mask = 4;

class ReductionLowering {
 public:
  ReductionLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        reduce_(op.as<Reduce>()),
        dtype_(lowering.source.dtype(op.result())),
        working_dtype_(is_half(dtype_) ? f32 : dtype_),
        from_(lowering.source.distribution(reduce_.tile)),
        to_(lowering.source.distribution(op.result())),
        in_thread_(from_.collapsed(reduce_.axis)) {}

  void run() {
    std::vector<ByMask> rows = collect_rows();
    Values masks;
    for (const ByMask& row : rows) {
      for (const auto& [mask, values] : row) masks.push_back(mask);
    }
    auto in_thread = [&](bool all_present) {
      Values partials;
      for (const ByMask& row : rows) partials.push_back(reduce_row(row, all_present));
      return partials;
    };
    bool branches =
        masks.size() > 2 * rows.size() && masks.size() * few_elements_per_mask > static_cast<size_t>(from_.registers());
    Values partials = branches ? builder_.branch(all_true(builder_, masks), in_thread) : in_thread(false);
    Results results;
    for (int index = 0; index < in_thread_.registers(); ++index)
      results[in_thread_.coordinates({{index}})] = partials[index];
    if (op_.code == Code::reduce_in_warp) combine_lanes(results);
    Values registers;
    for (int index = 0; index < to_.registers(); ++index) {
      Shape at = to_.coordinates({{index}});
      at[reduce_.axis] = 0;
      registers.push_back(builder_.cast(results.at(at), dtype_));
    }
    lowering_.set(op_.result(), registers);
  }

 private:
  /// The registers that go into one result, grouped by their mask.
  using ByMask = std::map<Value, Values>;
  /// A thread's results, by the coordinates that they have in the first thread.
  using Results = std::map<Shape, Value>;

  std::vector<ByMask> collect_rows() {
    Values values = lowering_.elements(reduce_.tile, from_), masks = lowering_.elements(reduce_.mask, from_);
    std::vector<ByMask> rows(in_thread_.registers());
    int axis = reduce_.axis;
    for (int index = 0; index < from_.registers(); ++index) {
      Value is_real = builder_.apply(Code::less, lowering_.coordinates(from_, index)[axis], from_.shape()[axis]);
      Shape at = from_.coordinates({{index}});
      at[axis] = 0;
      rows[in_thread_.holder(at)[Level::registers]][builder_.both(masks[index], is_real)].push_back(values[index]);
    }
    return rows;
  }

  /// Combines the leaves in short chains, and the chains in a tree. In a chain, each add can fuse with the multiply
  /// that feeds it into an FMA; the tree keeps the latency down.
  Value tree(const Values& leaves) {
    constexpr size_t chain_length = 8;
    Values values;
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (i % chain_length == 0) values.push_back(leaves[i]);
      if (i % chain_length != 0) values.back() = builder_.apply(reduce_.combiner, {values.back(), leaves[i]});
    }
    while (values.size() > 1) {
      Values halved;
      for (size_t i = 0; i + 1 < values.size(); i += 2)
        halved.push_back(builder_.apply(reduce_.combiner, {values[i], values[i + 1]}));
      if (values.size() % 2 != 0) halved.push_back(values.back());
      values = halved;
    }
    return values[0];
  }

  /// Only min and max are ever done on 16-bit floats (see `fold_reduce`), and they work on packed pairs.
  Value combine(Values values) {
    if (is_half(dtype_) && values.size() >= 4) {
      Values pairs;
      for (size_t i = 0; i < values.size(); i += 2)
        pairs.push_back(builder_.pack({values[i], values[std::min(i + 1, values.size() - 1)]}));
      Value last = tree(pairs);
      values = {builder_.extract(last, 0), builder_.extract(last, 1)};
    }
    for (Value& value : values) value = builder_.cast(value, working_dtype_);
    return tree(values);
  }

  Value reduce_row(const ByMask& row, bool all_present) {
    Value identity = builder_.constant(working_dtype_, identity_of(reduce_.combiner, working_dtype_));
    Values parts;
    for (const auto& [mask, values] : row) {
      if (all_present) parts.insert(parts.end(), values.begin(), values.end());
      if (!all_present) parts.push_back(builder_.select(mask, combine(values), identity));
    }
    return all_present ? combine(parts) : tree(parts);
  }

  /// One vote does for bools what would take a shuffle for each bit of the lane's number.
  Value by_vote(Value value) {
    bool wants_all = identity_of(reduce_.combiner, boolean) != Number{};
    Value votes = builder_.make(Ballot{wants_all ? builder_.apply(Code::bit_not, {value}) : value}, {u32});
    Value none = builder_.apply(Code::equal, {votes, builder_.constant(u32, {})});
    return wants_all ? none : builder_.apply(Code::bit_not, {none});
  }

  Value from_partner(Value value, int64_t bit) {
    return builder_.make(Shuffle{.value = value, .lane = builder_.integer(bit), .is_xor = true}, {working_dtype_});
  }

  /// One round of a reduce-scatter. Of two results that lie `step` apart along `axis`, a lane keeps the second if it
  /// has this bit, and else the first.
  void scatter(Results& results, int64_t bit, int axis, int64_t step) {
    Value has_bit = builder_.apply(
        Code::less, {builder_.integer(0), builder_.apply(Code::bit_and, builder_.index(Code::thread_index), bit)});
    for (auto& [at, first] : results) {
      Shape other = at;
      other[axis] += step;
      Value second = results.extract(other).mapped();
      Value kept = builder_.select(has_bit, second, first), given = builder_.select(has_bit, first, second);
      first = builder_.apply(reduce_.combiner, {kept, from_partner(given, bit)});
    }
  }

  void combine_lanes(Results& results) {
    int axis = reduce_.axis;
    // Lanes that hold copies do not change a vote.
    int64_t lanes = from_.parts(Level::lanes, axis);
    if (dtype_ == boolean && lanes > 1 && lanes * from_.parts(Level::lanes, Digit::no_axis) == warp_size) {
      for (auto& [at, value] : results) value = by_vote(value);
      return;
    }
    for (int64_t bit = 1; bit < warp_size; bit *= 2) {
      if (from_.coordinates({{0, bit}})[axis] == 0) continue;
      Shape steps = to_.coordinates({{0, bit}});
      auto step = std::ranges::max_element(steps);
      if (*step > 0) {
        scatter(results, bit, static_cast<int>(step - steps.begin()), *step);
        continue;
      }
      for (auto& [at, value] : results) value = builder_.apply(reduce_.combiner, {value, from_partner(value, bit)});
    }
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Reduce reduce_;
  DType dtype_, working_dtype_;
  /// `in_thread_` is the layout of the results before any lanes are combined.
  Distribution from_, to_, in_thread_;
};

}  // namespace

void lower_reduction(Lowering& lowering, const Op& op) { ReductionLowering(lowering, op).run(); }

}  // namespace tegula::passes
