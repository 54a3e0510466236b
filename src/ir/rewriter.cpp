#include "ir/rewriter.h"

#include "ir/dead_code.h"

namespace tegula::ir {

Rewriter::Rewriter(const Function& source)
    : source(source), target(source.empty_copy()), builder(target, target.body), map_(source.value_count()) {}

Function Rewriter::run() {
  rewrite_ops(source.body);
  remove_dead_code(target);
  return std::move(target);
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
  } else if (op.code == Code::threads) {
    Region body;
    builder.enter(body);
    rewrite_ops(op.regions[0]);
    builder.leave();
    builder.append(Code::threads, {}).regions = {body};
  } else if (effect_of(op.code) == Effect::none) {
    map(op.result(), builder.make(op.code, source.type(op.result()), mapped(op.operands), op.attributes));
    if (source[op.result()].distinct) target[mapped(op.result())].distinct = true;
  } else {
    copy(op, mapped(op.operands));
  }
}

void Rewriter::copy(const Op& op, const Values& operands) {
  std::vector<Type> types;
  types.reserve(op.results.size());
  for (Value result : op.results) types.push_back(source.type(result));
  Op& copied = builder.append(op.code, operands, op.attributes, types);
  copied.text = op.text;
  map(op.results, copied.results);
}

void Rewriter::rewrite_loop(const Op& op) {
  Values operands{mapped(op.operands[0]), mapped(op.operands[1])}, results;
  std::vector<Carried> changing;
  Region body;
  builder.enter(body);
  map(op.regions[0].arguments[0], builder.loop_index(operands[0], operands[1], op.attributes[0]));
  for (const Carried& variable : carried_by(op)) {
    Value initial = mapped(variable.initial);
    if (variable.next == variable.argument) {
      map({variable.argument, variable.result}, {initial, initial});
      continue;
    }
    changing.push_back(variable);
    operands.push_back(initial);
    results.push_back(variable.result);
    map(variable.argument, builder.argument(target.type(initial)));
  }
  rewrite_ops(op.regions[0]);
  for (const Carried& variable : changing) body.yields.push_back(mapped(variable.next));
  builder.leave();
  map(results, builder.append_loop(operands, op.attributes[0], body).results);
}

void Rewriter::rewrite_branch(const Op& op) {
  map(op.results, builder.branch(mapped(op.operands[0]), [&](bool taken) {
    const Region& arm = op.regions[taken ? 0 : 1];
    rewrite_ops(arm);
    return mapped(arm.yields);
  }));
}

}  // namespace tegula::ir
