#include "autodiff/rescaled_sums.h"

#include <algorithm>
#include <cmath>

#include "ir/control.h"
#include "ir/uses.h"
#include "support/union_find.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// Sorts the values in a loop into *chains*: the successive values of one shift, or of one sum.
class Chains {
 public:
  Chains(const Function& function, const Op& loop) : function_(function), loop_(loop), sets_(function.value_count()) {
    for (const Carried& variable : carried_by(loop)) unite(variable.argument, variable.next);
    walk(loop.body(), [&](const Op& op) { link(op); });
  }

  /// The place of the one variable of the loop that the value's chain runs through.
  std::optional<size_t> variable_of(Value value) {
    Values arguments = carried_arguments(loop_);
    auto is_linked = [&](Value argument) { return are_linked(argument, value); };
    if (std::ranges::count_if(arguments, is_linked) != 1) return std::nullopt;
    return std::ranges::find_if(arguments, is_linked) - arguments.begin();
  }

  /// Whether the loop does anything with a sum but rescale it, add to it and carry it.
  bool is_looked_at(Value sum) {
    std::set<Value> fadings;
    for (const Op* op : find_all(loop_.body(), Code::rescale)) fadings.insert(op->as<Rescale>().tile);
    bool is_seen = false;
    walk(loop_.body(), [&](const Op& op) {
      auto is_in_chain = [&](Value value) { return are_linked(value, sum); };
      if (!op.regions.empty() || std::ranges::none_of(op.operands, is_in_chain)) return;
      is_seen = is_seen || op.results.size() != 1 || !(is_in_chain(op.result()) || fadings.contains(op.result()));
    });
    return is_seen;
  }

 private:
  void unite(Value a, Value b) { sets_.unite(a.id, b.id); }
  bool are_linked(Value a, Value b) { return sets_.find(a.id) == sets_.find(b.id); }

  void link(const Op& op) {
    if (op.code == Code::rescale) {
      unite(op.as<Rescale>().from, op.as<Rescale>().to);
      unite(op.as<Rescale>().sum, op.result());
    }
    if (op.code == Code::add && function_.defined_by(op.as<Binary>().a, Code::rescale) != nullptr)
      unite(op.as<Binary>().a, op.result());
    for (const Carried& variable : op.code == Code::loop ? carried_by(op) : std::vector<Carried>{}) {
      for (Value other : {variable.initial, variable.next, variable.result}) unite(variable.argument, other);
    }
    for (size_t i = 0; op.code == Code::branch && i < op.results.size(); ++i) {
      for (const Region& arm : op.regions) unite(arm.yields[i], op.results[i]);
    }
  }

  const Function& function_;
  const Op& loop_;
  UnionFind sets_;
};

}  // namespace

std::vector<RescaledSums> find_rescaled_sums(const Function& function, const Op& loop) {
  std::vector<Op*> rescales = find_all(loop.body(), Code::rescale);
  if (rescales.empty() || has_effect(loop, Effect::writes) || stop_condition(loop)) return {};
  Chains chains(function, loop);
  std::set<Value> inner = values_defined_in(loop.body());
  std::vector<RescaledSums> all;
  for (const Op* op : rescales) {
    auto rescale = op->as<Rescale>();
    std::optional<size_t> shift = chains.variable_of(rescale.from), sum = chains.variable_of(rescale.sum);
    // This softmax begins and ends within one iteration.
    if (!shift && !sum) continue;
    if (!shift || !sum || inner.contains(rescale.scale) || chains.is_looked_at(rescale.sum)) return {};
    auto own = std::ranges::find(all, *shift, &RescaledSums::shift);
    if (own == all.end()) own = all.insert(own, {*shift, *sum, {}, rescale.scale, {}});
    if (rescale.is_total) own->total = *sum;
    own->sums.insert(*sum);
    own->rescales.push_back(op);
  }
  return all;
}

void SoftmaxRewriter::normalise(const RescaledSums& softmax, Values& results) {
  Value top = results[softmax.shift],
        scale = builder.define(StandIn{mapped(softmax.scale)}, source.type(softmax.scale));
  Value ideal = plain(Code::add, {top, plain(Code::divide, {plain(Code::log, {results[softmax.total]}), scale})});
  Value infinity = builder.constant(output.dtype(top), Number::of_real(INFINITY));
  Value is_finite = plain(Code::less, {plain(Code::abs, {ideal}), infinity});
  move_to_shift(softmax, plain(Code::select, {is_finite, ideal, top}), results);
}

void SoftmaxRewriter::move_to_shift(const RescaledSums& softmax, Value shift, Values& variables) {
  Value distance = plain(Code::subtract, {variables[softmax.shift], shift});
  Value fade = plain(Code::exp, {plain(Code::multiply, {distance, mapped(softmax.scale)})});
  for (size_t place : softmax.sums) {
    Value sum = variables[place];
    variables[place] = plain(Code::multiply, {sum, builder.define(Broadcast{fade}, Type(output.type(sum)))});
  }
  variables[softmax.shift] = shift;
}

}  // namespace tegula::autodiff
