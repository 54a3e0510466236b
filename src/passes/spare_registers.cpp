#include "passes/spare_registers.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/parameters.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// For addresses, and for the vector that is being worked on.
constexpr int64_t working_registers = 15, least_registers = 80;
constexpr int max_recomputed_steps = 3;

class Sparer {
 public:
  explicit Sparer(Function& function) : function_(function) {}

  /// Returns the most words that a thread holds across any reduction.
  int64_t run() {
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (builder.depth() == 0) visit(builder, op);
      builder.keep(op);
    });
    int64_t most = 0;
    for (const auto& [stage, values] : held_) {
      int64_t words = 0;
      for (Value value : values)
        words += function_.distribution(value).registers() * size_of(function_.dtype(value)) / 4;
      most = std::max(most, words);
    }
    return most;
  }

 private:
  bool is_small(Value value) const {
    return function_[value].recomputable || function_.defined_by(value, Code::broadcast) != nullptr;
  }

  /// The operand through which `value` comes from 16-bit elements in a few cheap steps, or -1.
  int path_to_halves(Value value, int steps) const {
    const Op* op = function_[value].definition;
    if (op == nullptr || steps == 0 || function_[value].recomputable) return -1;
    if (op->code == Code::cast) return is_half(function_.dtype(op->operands[0])) ? 0 : -1;
    if (op->code != Code::add && op->code != Code::subtract && op->code != Code::multiply) return -1;
    int side = is_small(op->operands[0]) ? 1 : 0;
    return is_small(op->operands[1 - side]) && path_to_halves(op->operands[side], steps - 1) >= 0 ? side : -1;
  }

  Value add(Builder& builder, Code code, const Values& operands, const Shape& attributes, Value model) {
    Value value = builder.append(code, operands, attributes, {function_.type(model)}).result();
    function_[value].distribution = function_[model].distribution;
    stages_[value] = stage_;
    return value;
  }

  Value recomputed(Builder& builder, Value value) {
    if (auto found = fresh_.find(value); found != fresh_.end()) return found->second;
    int side = path_to_halves(value, max_recomputed_steps);
    if (side < 0) {
      hold(value);
      return fresh_[value] = add(builder, Code::opaque, {value}, {stage_}, value);
    }
    const Op& op = *function_[value].definition;
    Values operands = op.operands;
    operands[side] = recomputed(builder, operands[side]);
    return fresh_[value] = add(builder, op.code, operands, {}, value);
  }

  void hold(Value value) {
    for (int stage = stages_[value]; stage < stage_; ++stage) held_[stage].insert(value);
  }

  void visit(Builder& builder, Op& op) {
    for (Value& operand : op.operands) {
      if (!function_[operand].distribution || is_small(operand) || stages_[operand] == stage_) continue;
      if (path_to_halves(operand, max_recomputed_steps) >= 0) {
        operand = recomputed(builder, operand);
      } else {
        hold(operand);
      }
    }
    if (op.code == Code::reduce) {
      ++stage_;
      fresh_.clear();
    }
    for (Value result : op.results) stages_[result] = stage_;
  }

  Function& function_;
  /// The reductions so far, and that number where each value was made.
  int stage_ = 0;
  std::map<Value, int> stages_;
  std::map<Value, Value> fresh_;
  std::map<int, std::set<Value>> held_;
};

bool may_sink(const std::set<Value>& inputs, Op* outer) {
  bool is_free = true;
  walk({{}, {outer}, {}}, [&](const Op& op) {
    bool reads_input = effect_of(op.code) == Effect::reads && inputs.contains(op.operands[0]);
    is_free = is_free && (reads_input || effect_of(op.code) == Effect::none || op.code == Code::branch);
  });
  return is_free;
}

/// Appends `outer` after those of `waiting` that it needs.
void schedule(const Function& function, Op* outer, std::map<const Op*, Op*>& waiting, std::vector<Op*>& ops) {
  auto need = [&](const Values& values) {
    for (Value value : values) {
      if (auto node = waiting.extract(function[value].definition)) schedule(function, node.mapped(), waiting, ops);
    }
  };
  walk({{}, {outer}, {}}, [&](const Op& op) {
    need(op.operands);
    for (const Region& region : op.regions) need(region.yields);
  });
  ops.push_back(outer);
}

}  // namespace

void spare_registers(Function& function, const Target& target) {
  if (!function.rations_registers()) return;
  int64_t held = Sparer(function).run();
  auto is_plain = [](const Op* op) { return op->regions.empty() && op->code != Code::scan; };
  if (held == 0 || !std::all_of(function.body.ops.begin(), function.body.ops.end(), is_plain)) return;
  int64_t registers = std::max<int64_t>(held + working_registers, least_registers);

  function.resident_blocks =
      static_cast<int>(std::max<int64_t>(target.block_registers / function.threads() / registers, 1));
}

void finish_vector_by_vector(Function& function) {
  if (!function.rations_registers()) return;
  std::vector<Op*>& ops = function.body.ops;
  auto first = std::find_if(ops.rbegin(), ops.rend(), [](Op* op) {
                 return op->code == Code::mbarrier_wait || op->code == Code::barrier;
               }).base();
  if (first == ops.begin()) return;
  std::set<Value> inputs = find_inputs(function);
  std::vector<Op*> scheduled(ops.begin(), first);
  std::map<const Op*, Op*> waiting;
  for (Op* op : std::vector(first, ops.end())) {
    if (may_sink(inputs, op) && !is_parameter(op->code)) {
      waiting[op] = op;
    } else {
      schedule(function, op, waiting, scheduled);
    }
  }
  ops = scheduled;
}

}  // namespace tegula::passes
