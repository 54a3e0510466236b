#include "ir/rewriter.h"

#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/uses.h"

namespace tegula::ir {

Rewriter::Rewriter(const Function& source)
    : source(source), output(source.empty_copy()), builder(output, output.body), map_(source.value_count()) {}

Function Rewriter::run() {
  rewrite_ops(source.body);
  remove_dead_code(output);
  return std::move(output);
}

void Rewriter::rewrite_ops(const Region& region) {
  SourceLine outer = builder.where;
  for (const Op* op : region.ops) {
    builder.where = op->where;
    rewrite(*op);
  }
  builder.where = outer;
}

Values Rewriter::mapped(const Values& values) const {
  Values result;
  for (Value value : values) result.push_back(mapped(value));
  return result;
}

void Rewriter::map(const Values& from, const Values& to) {
  for (size_t i = 0; i < from.size(); ++i) map(from[i], to[i]);
}

void Rewriter::rewrite(const Op& op) {
  if (op.code == Code::loop) {
    rewrite_loop(op);
  } else if (op.code == Code::branch) {
    rewrite_branch(op);
  } else if (op.code == Code::grid || op.code == Code::threads) {
    rewrite_once(op);
  } else if (effect_of(op.code) == Effect::none) {
    map(op.result(), builder.make(mapped(op), source.type(op.result())));
    if (source[op.result()].distinct) output[mapped(op.result())].distinct = true;
  } else {
    replace(op, mapped(op));
  }
}

void Rewriter::replace(const Op& op, OpData data) {
  std::vector<Type> types;
  types.reserve(op.results.size());
  for (Value result : op.results) types.push_back(source.type(result));
  map(op.results, builder.append(std::move(data), types).results);
}

/// For an operation whose body each block, or each thread, runs once.
void Rewriter::rewrite_once(const Op& op) {
  OpData data = mapped(op);
  Region body;
  builder.enter(body, op.code);
  for (Value extent : op.code == Code::grid ? data.as<Grid>().extents : Values{}) builder.grid_index(extent);
  map(op.body().arguments, body.arguments);
  rewrite_ops(op.body());
  builder.leave();
  builder.append_with_body(data, body);
}

void Rewriter::rewrite_loop(const Op& op) {
  auto loop = mapped(op).as<Loop>();
  loop.initial.clear();
  // A variable that the loop never changes is not carried.
  std::vector<Carried> changing, flags;
  Values results;
  Region body;
  builder.enter(body);
  map(index_of(op), builder.loop_index(loop));
  for (const Carried& variable : carried_by(op)) {
    Value initial = mapped(variable.initial);
    if (variable.next == variable.argument) {
      map({variable.argument, variable.result}, {initial, initial});
      continue;
    }
    // A flag that every iteration sets says only whether there was one.
    if (source.type(variable.next) == Type{boolean} && source.constant(variable.next) == Number{1} &&
        source.constant(variable.initial) == Number{} && !is_used_in(op.body(), variable.argument)) {
      flags.push_back(variable);
      continue;
    }
    changing.push_back(variable);
    loop.initial.push_back(initial);
    results.push_back(variable.result);
    map(variable.argument, builder.argument(output.type(initial)));
  }
  rewrite_ops(op.body());
  for (const Carried& variable : changing) body.yields.push_back(mapped(variable.next));
  builder.leave();
  map(results, builder.append_with_body(loop, body).results);
  for (const Carried& flag : flags) map(flag.result, builder.apply(Code::less, {loop.begin, loop.end}));
}

void Rewriter::rewrite_branch(const Op& op) {
  map(op.results, builder.branch(mapped(op.as<Branch>().condition), [&](bool taken) {
    const Region& arm = op.arm(taken);
    rewrite_ops(arm);
    return mapped(arm.yields);
  }));
}

}  // namespace tegula::ir
