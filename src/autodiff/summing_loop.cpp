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
      arguments_.push_back(add_argument(output, type.dtype, grid_options(function).extents.size() + type.shape.size()));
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

class TermsWriter : public HalfWriter {
 public:
  TermsWriter(const Function& function, const Op& loop, const std::vector<SummingLoop::Sum>& sums,
              const std::vector<Type>& types, const std::set<Value>& needed)
      : HalfWriter(function, loop, sums, types), needed_(needed) {}

 private:
  void rewrite(const Op& op) override {
    if (op.code == Code::grid) return rewrite_grid(op);
    if (&op == &loop_) return rewrite_iteration();
    bool is_for_host = builder.depth() == 0 && op.regions.empty() && effect_of(op.code) == Effect::none;
    bool is_needed = std::ranges::any_of(op.results, [&](Value result) { return needed_.contains(result); });
    if (is_for_host || is_needed || op.code == Code::require) TraceRewriter::rewrite(op);
  }

  void rewrite_grid(const Op& op) {
    auto grid = mapped(op).as<Grid>();
    auto loop = loop_.as<Loop>();
    Value end = host_upper_bound(source, unclamped(source, loop.end), builder, [&](Value x) { return from_host(x); });
    grid.order.insert(grid.order.begin(), std::ssize(grid.extents));
    grid.extents.push_back(loop.step > 1 ? covering(end, loop.step) : end);
    rewrite_grid_as(op, grid, [&](const Values& indices) {
      map(index_of(loop_), builder.apply(Code::multiply, indices.back(), loop.step));
    });
  }

  void rewrite_iteration() {
    auto loop = loop_.as<Loop>();
    Value index = mapped(index_of(loop_)), runs = builder.truth(true);
    if (source.constant(loop.begin) != Number{}) runs = plain(Code::less_equal, {mapped(loop.begin), index});
    if (!is_known_on_host(source, loop.end))
      runs = plain(Code::bit_and, {runs, plain(Code::less, {index, mapped(loop.end)})});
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

  const std::set<Value>& needed_;
};

bool has_host_bound(const Function& function, Value value) {
  Function scratch = function.clone();
  Region nowhere;
  Builder builder(scratch, nowhere);
  return static_cast<bool>(host_upper_bound(function, value, builder, [](Value same) { return same; }));
}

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
    return "it does not count up from 0, or by 1 from an index that cannot be negative";
  return has_host_bound(function_, unclamped(function_, loop.end)) ? nullptr : "the host cannot bound its end";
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
