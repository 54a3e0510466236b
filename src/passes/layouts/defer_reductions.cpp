#include "passes/layouts/defer_reductions.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/control.h"
#include "ir/uses.h"
#include "passes/analysis/layout_rules.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The operations of a loop's body from a reduction to the variable that accumulates it: the reduction, any further
/// ones and reshapes, and last the accumulation. Empty if the variable is no such accumulator.
std::vector<Op*> find_chain(const Function& function, const Op& loop, const Carried& variable,
                            const std::vector<int>& uses) {
  auto only_used_here = [&](Value value) -> Op* {
    auto place = std::ranges::find(loop.body().ops, function[value].definition);
    return value.id < std::ssize(uses) && uses[value.id] == 1 && place != loop.body().ops.end() ? *place : nullptr;
  };
  Op* last = only_used_here(variable.next);
  if (last == nullptr || !is_commutative(last->code) || uses[variable.argument.id] != 1) return {};
  auto [total, term] = last->as<Binary>();
  if (term == variable.argument) std::swap(total, term);
  if (total != variable.argument || function.shape(term) != function.shape(total)) return {};
  std::vector<Op*> chain{last};
  while (Op* op = only_used_here(term)) {
    bool reduces = op->code == Code::reduce && op->as<Reduce>().combiner == last->code;
    if (!reduces && op->code != Code::reshape) break;
    chain.insert(chain.begin(), op);
    // Only the first reduction stays in the loop, so only it can have a mask.
    if (reduces && !function.constant(op->as<Reduce>().mask)) break;
    term = linked_operand(*op);
  }
  chain.erase(chain.begin(), std::ranges::find(chain, Code::reduce, &Op::code));
  return chain;
}

bool crosses_threads(const Function& function, const Op* op) {
  return op->code == Code::reduce &&
         function.distribution(op->as<Reduce>().tile).thread_span(op->as<Reduce>().axis) > 1;
}

/// `before` builds ahead of the loop, and the operations for after it are added to `after`.
void defer(Builder& before, Op& loop, size_t place, const std::vector<Op*>& chain, Region& after) {
  Function& function = before.function;
  Carried old = carried_by(loop)[place];
  auto reduce = chain.front()->as<Reduce>();
  DType dtype = function.dtype(reduce.tile);
  Distribution partial = function.distribution(reduce.tile).reduced_below(Level::lanes, reduce.axis);
  auto new_partial = [&] {
    Value value = function.new_value({dtype, partial.shape()});
    function[value].distribution = partial;
    return value;
  };
  Value start = before.broadcast(before.constant(dtype, identity_of(reduce.combiner, dtype)), partial.shape());
  loop.edit<Loop>([&](Loop& form) { form.initial[place] = start; });
  Region& body = loop.body();
  Value running = body.arguments[place + 1] = new_partial(), result = loop.results[place] = new_partial();
  function[result].definition = &loop;
  std::erase_if(body.ops, [&](Op* op) { return std::ranges::count(chain, op) > 0; });
  Builder inside(function, body);
  inside.where = chain.front()->where;
  Value own = inside.define({Code::reduce_in_thread, reduce}, dtype, partial);
  body.yields[place] = inside.define({reduce.combiner, Binary{running, own}}, dtype, partial);

  Builder outside(function, after);
  outside.where = chain.front()->where;
  for (Op* op : chain) {
    if (op->code == Code::reduce) op->edit<Reduce>([&](Reduce& form) { form.mask = before.truth(true); });
    std::ranges::replace(op->operands, old.argument, old.initial);
    if (op == chain.front()) op->edit<Reduce>([&](Reduce& form) { form.tile = result; });
    if (op != chain.back()) outside.keep(*op);
  }
  outside.redefine(old.result, *chain.back());
}

}  // namespace

std::set<const Op*> find_deferrable_reductions(const Function& function) {
  std::vector<int> uses = count_uses(function);
  std::set<const Op*> found;
  for (const Op* loop : find_all(function.body, Code::loop)) {
    for (const Carried& variable : carried_by(*loop)) {
      for (const Op* op : find_chain(function, *loop, variable, uses)) found.insert(op);
    }
  }
  return found;
}

void defer_reductions(Function& function) {
  std::vector<int> uses = count_uses(function);
  edit_in_place(function, [&](Builder& builder, Op& op) {
    Region after;
    for (size_t place = 0; op.code == Code::loop && place < op.results.size(); ++place) {
      std::vector<Op*> chain = find_chain(function, op, carried_by(op)[place], uses);
      if (std::ranges::any_of(chain, [&](const Op* each) { return crosses_threads(function, each); }))
        defer(builder, op, place, chain, after);
    }
    builder.keep(op);
    for (Op* each : after.ops) builder.keep(*each);
  });
}

}  // namespace tegula::passes
