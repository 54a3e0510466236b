#include "autodiff/summing_loop.h"

#include <algorithm>

#include "autodiff/index_bounds.h"
#include "autodiff/residuals.h"
#include "autodiff/rules.h"
#include "autodiff/trace_rewriter.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

class HalfWriter : public TraceRewriter {
 public:
  HalfWriter(const Function& function, const Op& loop, const std::vector<SummingLoop::Sum>& sums,
             const std::vector<Type>& types)
      : TraceRewriter(function), loop_(loop), sums_(sums), types_(types) {
    for (const Type& type : types)
      arguments_.push_back(
          add_argument(output.signature, type.dtype, grid_options(function).extents.size() + type.shape.size()));
  }

 protected:
  Value view_of_sum(size_t i) { return slot_in(arguments_[i], mapped(find_grid(source)->body().arguments), types_[i]); }

  const Op& loop_;
  const std::vector<SummingLoop::Sum>& sums_;
  const std::vector<Type>& types_;

 private:
  std::vector<int> arguments_;
};

class EpilogueWriter : public HalfWriter {
 public:
  using HalfWriter::HalfWriter;

 private:
  void rewrite(const Op& op) override {
    TraceRewriter::rewrite(op);
    for (size_t i = 0; &op == &loop_ && i < sums_.size(); ++i) {
      Type type = source.type(sums_[i].result);
      Value terms = converted(builder.define(LoadView{view_of_sum(i)}, types_[i]), type.dtype);
      Value stand_in = plain(Code::add, {mapped(sums_[i].initial), terms});
      map(sums_[i].result, builder.define(StandIn{mapped(sums_[i].result), stand_in}, type));
    }
  }
};

/// How far a loop goes. It is taken apart so that each part may be inverted.
struct End {
  Value limit;
  /// If it is false, the loop does not run. It may be null.
  Value condition = {};
};

End end_of(const Function& function, const Op& loop) {
  Value end = unclamped(function, loop.as<Loop>().end);
  std::optional<Select> choice = function.match<Select>(end);
  return choice && function.range(choice->otherwise).max <= 0 ? End{choice->then, choice->condition} : End{end};
}

bool has_host_bound(const Function& function, Value value) {
  Function scratch = function.clone();
  Region nowhere;
  Builder builder(scratch, nowhere);
  return static_cast<bool>(host_upper_bound(function, value, builder, [](Value same) { return same; }));
}

class TermsWriter : public HalfWriter {
 public:
  TermsWriter(const Function& function, const Op& loop, const std::vector<SummingLoop::Sum>& sums,
              const std::vector<Type>& types, const std::set<Value>& needed)
      : HalfWriter(function, loop, sums, types), needed_(needed), end_(end_of(function, loop)) {}

 private:
  void rewrite(const Op& op) override {
    if (op.code == Code::grid) return rewrite_grid(op);
    if (&op == &loop_) return stride_ ? rewrite_strided() : rewrite_iteration(place_);
    if (op.code == Code::branch && encloses(op, loop_)) return rewrite_guard(op);
    bool is_for_host = builder.depth() == 0 && op.regions.empty() && effect_of(op.code) == Effect::none;
    bool is_needed = std::ranges::any_of(op.results, [&](Value result) { return needed_.contains(result); });
    if (is_for_host || is_needed || op.code == Code::require) TraceRewriter::rewrite(op);
  }

  /// If the host cannot bound the loop, the new axis is as long as the grid's last, and each index takes several
  /// iterations.
  void rewrite_grid(const Op& op) {
    auto grid = mapped(op).as<Grid>();
    Value end = host_upper_bound(source, end_.limit, builder, [&](Value x) { return from_host(x); });
    // With at least two indices, no load before the loop counts as one block's own.
    if (!end) stride_ = builder.apply(Code::max, grid.extents.back(), 2);
    grid.order.insert(grid.order.begin(), std::ssize(grid.extents));
    grid.extents.push_back(!end ? stride_ : step() > 1 ? covering(end, step()) : end);
    rewrite_grid_as(op, grid, [&](const Values& indices) { place_ = indices.back(); });
  }

  void rewrite_guard(const Op& op) {
    bool side = std::ranges::any_of(op.arm(true).ops, [&](const Op* inner) { return encloses(*inner, loop_); });
    Value condition = mapped(op.as<Branch>().condition);
    builder.when(side ? condition : plain(Code::bit_not, {condition}), [&] { rewrite_ops(op.arm(side)); });
  }

  void rewrite_strided() {
    Value left = plain(Code::subtract, {covering(mapped(end_.limit), step()), place_});
    Value rounded_up = plain(Code::add, {left, plain(Code::subtract, {stride_, builder.integer(1)})});
    Loop loop{builder.integer(0), plain(Code::divide, {rounded_up, stride_})};
    Region body;
    builder.enter(body);
    rewrite_iteration(plain(Code::add, {place_, plain(Code::multiply, {builder.loop_index(loop), stride_})}));
    builder.leave();
    builder.append_with_body(loop, body);
  }

  void rewrite_iteration(Value number) {
    Value index = builder.apply(Code::multiply, number, step()), begin = loop_.as<Loop>().begin;
    map(index_of(loop_), index);
    Value runs = end_.condition ? mapped(end_.condition) : builder.truth(true);
    auto demand = [&](Code code, Value a, Value b) { runs = plain(Code::bit_and, {runs, plain(code, {a, b})}); };
    if (source.constant(begin) != Number{}) demand(Code::less_equal, mapped(begin), index);
    if (!stride_ && !is_known_on_host(source, end_.limit)) demand(Code::less, index, mapped(end_.limit));
    builder.when(runs, [&] {
      rewrite_ops(loop_.body());
      for (size_t i = 0; i < sums_.size(); ++i) {
        for (auto [tile, is_subtracted] : sums_[i].terms) {
          Value term = is_subtracted ? plain(Code::negate, {mapped(tile)}) : mapped(tile);
          builder.append(AtomicView{view_of_sum(i), converted(term, types_[i].dtype), {}}, {types_[i]});
        }
      }
    });
  }

  int64_t step() const { return loop_.as<Loop>().step; }

  const std::set<Value>& needed_;
  End end_;
  /// The index along the new axis. Only a loop that the host cannot bound has a stride.
  Value place_, stride_;
};

}  // namespace

SummingLoop::SummingLoop(const Function& function, const Activity& activity, const Op& loop)
    : function_(function), loop_(loop), obstacle_(find_obstacle(activity)) {}

bool SummingLoop::add_terms(Value value, Value start, std::vector<Term>& terms) const {
  const Op* op = function_[value].definition;
  if (value == start || op == nullptr) return value == start;
  if (op->code == Code::cast || op->code == Code::convert) return add_terms(op->operands.front(), start, terms);
  if (op->code != Code::add && op->code != Code::subtract) return false;
  auto [rest, term] = op->as<Binary>();
  if (op->code == Code::add && !sources_of(function_, {rest}).contains(start)) std::swap(rest, term);
  terms.push_back({term, op->code == Code::subtract});
  return function_.shape(term) == function_.shape(start) && add_terms(rest, start, terms);
}

const char* SummingLoop::find_obstacle(const Activity& activity) {
  auto loop = loop_.as<Loop>();
  Values needed{loop.begin, loop.end};
  std::map<const Op*, const Op*> owners = find_owners(function_);
  for (const Op* owner = owners.at(&loop_); owner->code != Code::grid; owner = owners.at(owner)) {
    if (owner->code != Code::branch) return "it lies inside another loop";
    needed.push_back(owner->as<Branch>().condition);
  }
  size_t grid_rank = grid_options(function_).extents.size();
  for (const Carried& variable : carried_by(loop_)) {
    if (!activity.is_active(variable.result)) continue;
    Sum& sum = sums_.emplace_back(Sum{variable.initial, variable.result, {}});
    if (!add_terms(variable.next, variable.argument, sum.terms)) return "it does not simply add a term to each sum";
    if (grid_rank + function_.shape(sum.result).size() > max_rank) return "the grid and the sums have too many axes";
    for (const Term& term : sum.terms) needed.push_back(term.tile);
  }
  sources_ = sources_of(function_, needed);
  std::set<Value> written = written_memories(function_);
  for (Value value : sources_) {
    const Op* op = function_[value].definition;
    if (std::ranges::count(carried_arguments(loop_), value) > 0) return "one iteration depends on another";
    if (op != nullptr && op->code == Code::loop && !encloses(loop_, *op)) return "it depends on another loop";
    if (op != nullptr && (has_effect(*op, Effect::writes) || written.contains(value)))
      return "it loads from memory that the kernel writes";
  }
  bool has_stores = false;
  walk(loop_.body(), [&](const Op& op) {
    has_stores = has_stores || (effect_of(op.code) == Effect::writes && activity.is_active(op));
  });
  if (has_stores) return "it stores results of its own";
  if (stop_condition(loop_)) return "it can end early";
  bool starts_at_zero = function_.constant(loop.begin) == Number{};
  if (!starts_at_zero && (loop.step > 1 || !is_never_negative(function_, loop.begin)))
    return "it neither starts at 0, nor goes up by 1 from an index that cannot be negative; loop over tiles' indices";
  Value limit = end_of(function_, loop_).limit;
  bool is_shared = !sources_of(function_, {limit}).contains(block_region(function_).arguments.back());
  return is_shared || has_host_bound(function_, limit)
             ? nullptr
             : "each block has an end of its own, which the host cannot bound";
}

/// The cotangent of a dot is rounded to its operands' type, so that is all the precision that it needs in memory.
std::vector<Type> SummingLoop::sums() const {
  std::vector<Type> types;
  for (const Sum& sum : sums_) {
    std::set<DType> needed;
    for (const Term& term : sum.terms) {
      const Op* dot = dot_of_term(function_, term.tile);
      needed.insert(function_.dtype(dot != nullptr ? dot->as<Dot>().a : term.tile));
      if (dot == nullptr) needed.insert(f32);
    }
    bool is_rounded = needed.size() == 1 && is_half(*needed.begin());
    types.push_back(
        {is_rounded ? *needed.begin() : cotangent_type(function_.dtype(sum.result)), function_.shape(sum.result)});
  }
  return types;
}

Function SummingLoop::epilogue() const { return EpilogueWriter(function_, loop_, sums_, sums()).run(); }

Function SummingLoop::terms() const { return TermsWriter(function_, loop_, sums_, sums(), sources_).run(); }

const Op* dot_of_term(const Function& function, Value term) {
  const Op* op = function[term].definition;
  if (op != nullptr && (op->code == Code::cast || op->code == Code::negate))
    return dot_of_term(function, op->operands.front());
  return function.defined_by(term, Code::dot);
}

}  // namespace tegula::autodiff
