#include "autodiff/replay.h"

#include <algorithm>

#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/parameters.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {

using namespace ir;

Values carrying(Value begin, Value end, int64_t step, const Values& initial,
                const std::function<Values(Value, const Values&)>& body) {
  detail::Trace& trace = *detail::Trace::current();
  Value index = trace.begin_loop(begin, end, step);
  Values variables;
  for (Value value : initial) variables.push_back(trace.carry(value));
  Values next = body(index, variables);
  std::vector<detail::Recorder::NextValue> pairs;
  pairs.reserve(next.size());
  for (size_t i = 0; i < next.size(); ++i) pairs.push_back({variables[i], next[i]});
  return trace.end_loop(pairs);
}

Replay::Replay(const Function& forward, std::vector<int> positions, const std::set<const Op*>& unrepeatable)
    : forward(forward),
      trace(*detail::Trace::current()),
      positions_(std::move(positions)),
      unrepeatable_(unrepeatable),
      values_(forward.value_count()) {}

Values Replay::operator[](const Values& values) const {
  Values replayed;
  for (Value value : values) replayed.push_back((*this)[value]);
  return replayed;
}

void Replay::bind(const Values& values, const Values& replayed) {
  for (size_t i = 0; i < values.size(); ++i) values_[values[i].id] = replayed[i];
}

void Replay::run(const Region& region) {
  for (const Op* op : region.ops) run(*op);
}

Value Replay::parameter(const Op& op) {
  Parameter parameter(op);
  int position = positions_[parameter.argument];
  if (position < 0) return {};
  if (op.code == Code::scalar && trace.function.signature.arguments[position].rank == 0)
    return trace.scalar_argument(position);
  detail::TensorValue tensor = trace.tensor_argument(position);
  // A scalar that stands for a tensor is its first size, as the number of parts is.
  if (op.code == Code::scalar) return tensor.sizes.front();
  if (op.code == Code::memory) return tensor.view.memory;
  return op.code == Code::size ? tensor.sizes[parameter.axis] : tensor.view.strides[parameter.axis];
}

void Replay::run(const Op& op) {
  trace.move_to(op.where);
  if (op.code == Code::require) trace.append(op.with((*this)[op.operands]));
  if (op.results.empty()) return;
  if (op.code == Code::loop) return bind(op.results, run_loop(op));
  if (op.code == Code::branch) return run_branch(op);
  Value& result = values_[op.result().id];
  const Type& type = forward.type(op.result());
  if (is_parameter(op.code)) {
    result = parameter(op);
  } else if (std::ranges::count((*this)[op.operands], Value{}) > 0) {
    // It belongs to a residual that is not saved, whose elements nothing needs.
    result = op.code == Code::load_view ? trace.read(zeros(type.shape, type.dtype)) : Value{};
  } else if (op.code == Code::constant) {
    result = trace.constant(type.dtype, {op.as<Constant>().bits});
  } else if (op.code == Code::atomic_view) {
    // A load of the same elements has the same edges, which may be all that is needed of it.
    result = trace.emit(LoadView{(*this)[op.as<AtomicView>().view]}, type);
  } else {
    result = trace.emit(op.with((*this)[op.operands]), type);
  }
  if (unrepeatable_.contains(&op)) wrong_.insert(result);
}

Tile Replay::on_demand(Value value) {
  if (!(*this)[value]) {
    const Op& op = *forward[value].definition;
    for (Value operand : op.operands) on_demand(operand);
    run(op);
  }
  return tile(value);
}

void Replay::run_branch(const Op& op) {
  trace.begin_branch((*this)[op.as<Branch>().condition]);
  run(op.arm(true));
  Values then = (*this)[op.arm(true).yields];
  trace.begin_otherwise();
  run(op.arm(false));
  bind(op.results, trace.end_branch(then, (*this)[op.arm(false).yields]));
}

Values Replay::run_loop(const Op& loop, const Values& further, const std::function<Values(const Values&)>& also) {
  auto form = loop.with((*this)[loop.operands]).as<Loop>();
  Values initial = form.initial;
  initial.insert(initial.end(), further.begin(), further.end());
  trace.move_to(loop.where);
  return carrying(form.begin, form.end, form.step, initial, [&](Value index, const Values& variables) {
    bind({index_of(loop)}, {index});
    bind(carried_arguments(loop), variables);
    run(loop.body());
    Values next = (*this)[loop.body().yields];
    Value is_last = stop_condition(loop) ? (*this)[stop_condition(loop)] : Value{};
    if (also) {
      for (Value value : also({variables.end() - std::ssize(further), variables.end()})) next.push_back(value);
    }
    if (is_last) trace.append(LastIteration{is_last});
    return next;
  });
}

Tile Replay::count_iterations(const Op& loop) {
  auto form = loop.as<Loop>();
  if (!stop_condition(loop)) return ceil_div(maximum(tile(form.end), tile(form.begin)) - tile(form.begin), form.step);
  auto one_more = [&](const Values& count) { return Values{trace.apply(Code::add, {count[0], trace.integer(1)})}; };
  return trace.wrap(run_loop(loop, {trace.integer(0)}, one_more).back());
}

void Replay::run_iteration(const Op& loop, const Tile& iteration, const Values& state) {
  auto form = loop.as<Loop>();
  bind({index_of(loop)}, {trace.read(tile(form.begin) + iteration * form.step)});
  bind(carried_arguments(loop), state);
  run(loop.body());
}

Values Replay::advance(const Op& loop, const Values& state, const Tile& first, const Tile& last) {
  return carrying(trace.read(first), trace.read(last), 1, state, [&](Value iteration, const Values& variables) {
    run_iteration(loop, trace.wrap(iteration), variables);
    return (*this)[loop.body().yields];
  });
}

void Replay::check_repeatable() const {
  if (wrong_.empty()) return;
  Function needed = trace.function.clone();
  for (Op* op : find_all(needed.body, Code::with_edges)) op->become(Convert{op->as<WithEdges>().tile});
  remove_dead_code(needed);
  walk(needed.body, [&](const Op& op) {
    if (op.code != Code::load_view || !wrong_.contains(op.result())) return;
    if (forward.is_derived) {
      fail_at(op.where, "this store has no second derivative, since its indices do not show that it writes each ",
              "element once; store each block's own window, such as X(i, j) at the grid's index");
    }
    fail_at(op.where,
            "the gradient needs what this reads, but the kernel itself may have written that, so it cannot be ",
            "read again; keep it in a tile, or split the kernel in two");
  });
}

}  // namespace tegula::autodiff
