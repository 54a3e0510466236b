#include "ir/verifier.h"

#include <algorithm>

#include "ir/printer.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::ir {
namespace {

class Verifier {
 public:
  Verifier(const Function& function, Stage stage)
      : function_(function), stage_(stage), in_scope_(function.value_count()) {}

  void check_region(const Region& region) {
    Values defined = region.arguments;
    for (Value argument : region.arguments) define(argument);
    for (const Op* op : region.ops) {
      op_ = op;
      check_uses(op->operands);
      for (const Region& inner : op->regions) check_region(inner);
      op_ = op;
      check_stage(*op);
      check_types(*op);
      for (Value result : op->results) {
        check(function_[result].definition == op, "a result names another definition");
        define(defined.emplace_back(result));
      }
    }
    check_uses(region.yields);
    for (Value value : defined) in_scope_[value.id] = false;
  }

 private:
  void check(bool holds, const char* what) const {
    if (holds) return;
    std::string place = op_ != nullptr ? cat(" at the ", op_->code, " from ", op_->where) : "";
    internal_error(cat("invalid IR", place, ": ", what, '\n', to_string(function_, true)));
  }

  void define(Value value) {
    const ValueInfo& info = function_[value];
    check(!in_scope_[value.id], "a value is defined twice");
    in_scope_[value.id] = true;
    if (stage_ != Stage::distributed || info.recomputable || info.type.space != Space::registers) return;
    check(info.distribution && info.distribution->shape() == info.type.shape, "a tile lacks a fitting distribution");
    check(function_.distribution(value).count(Level::warps) == function_.body.warps, "a tile is on other warps");
    check(function_.distribution(value).count(Level::blocks) == function_.blocks, "a tile is on other blocks");
  }

  void check_uses(const Values& values) const {
    for (Value value : values) check(value && in_scope_[value.id], "a value is used outside its scope");
  }

  void check_stage(const Op& op) const {
    check(stage_ == Stage::threads ? !is_tile_only(op.code) : !is_thread_only(op.code), "it belongs to another level");
    check(stage_ == Stage::traced || op.code < Code::view || op.code > Code::join, "edges should be resolved by now");
  }

  /// `value` gives one element for each of `model`'s, in the same thread and register.
  void check_matches(Value value, Value model) const {
    const ValueInfo& info = function_[value];
    check(info.type.shape.empty() || info.type.shape == function_.shape(model), "shapes differ");
    if (stage_ == Stage::distributed && !info.recomputable) {
      check(info.distribution == function_[model].distribution, "distributions differ");
    }
  }

  void check_same(Value value, Value model) const {
    check(function_.type(value) == function_.type(model), "types differ");
    check_matches(value, model);
  }

  void check_elementwise(const Op& op) const {
    size_t arity = op.code == Code::select ? 3 : op.code >= Code::add ? 2 : 1;
    check(op.operands.size() == arity && op.results.size() == 1, "wrong number of operands or results");
    DType from = function_.dtype(op.operands.back()), to = function_.dtype(op.result());
    for (size_t i = 0; i < arity; ++i) {
      check_matches(op.operands[i], op.result());
      check(function_.dtype(op.operands[i]) == (arity == 3 && i == 0 ? boolean : from), "operand types differ");
    }
    if (op.code == Code::bitcast) {
      check(size_of(from) == size_of(to), "a bitcast changes the size");
    } else if (op.code != Code::cast) {
      check(to == (is_comparison(op.code) ? boolean : from), "wrong result type");
    }
  }

  void check_movement(const Op& op) const {
    Shape from = function_.shape(op.operands[0]);
    const Shape& to = function_.shape(op.result());
    check(function_.dtype(op.operands[0]) == function_.dtype(op.result()), "a movement changes the element type");
    if (op.code == Code::reshape) return check(product(from) == product(to), "a reshape changes the size");
    if (op.code == Code::broadcast && from.empty()) return;
    check(from.size() == to.size(), "a movement changes the rank");
    if (op.code == Code::permute) from = permuted(from, op.attributes);
    if (op.code == Code::slice) from[op.axis()] = to[op.axis()];
    for (size_t axis = 0; axis < from.size(); ++axis) {
      check(from[axis] == to[axis] || (op.code == Code::broadcast && from[axis] == 1), "wrong result shape");
    }
  }

  void check_access(const Access& access) const {
    Space space = function_.type(access.memory).space;
    check(space >= Space::global, "an access names no memory");
    check(is_signed(function_.dtype(access.offsets)) && function_.dtype(access.mask) == boolean, "wrong address types");
    check(size_of(function_.dtype(access.data)) == size_of(function_.dtype(access.memory)), "wrong element size");
    check_matches(access.offsets, access.data);
    check_matches(access.mask, access.data);
  }

  void check_nested(const Op& op) const {
    check(op.regions.size() == (op.code == Code::loop ? 1 : 2), "wrong number of regions");
    check(function_.shape(op.operands[0]).empty(), "control depends on a tile");
    for (const Region& region : op.regions) {
      check(region.yields.size() == op.results.size(), "a region yields the wrong number of values");
      for (size_t i = 0; i < op.results.size(); ++i) check_same(region.yields[i], op.results[i]);
    }
    if (op.code != Code::loop) return;
    check(op.operands.size() == op.results.size() + 2 && op.regions[0].arguments.size() == op.results.size() + 1,
          "a loop's variables do not line up");
    for (const Carried& variable : carried_by(op)) {
      check_same(variable.initial, variable.result);
      check_same(variable.argument, variable.result);
    }
  }

  void check_types(const Op& op) const {
    if (is_elementwise(op.code)) check_elementwise(op);
    if (is_movement(op.code)) check_movement(op);
    if (is_access(op.code)) check_access(Access(op));
    if (op.code == Code::loop || op.code == Code::branch) check_nested(op);
    if (op.code == Code::reduce || op.code == Code::reduce_in_warp) check_matches(op.operands[1], op.operands[0]);
  }

  const Function& function_;
  Stage stage_;
  std::vector<bool> in_scope_;
  const Op* op_ = nullptr;
};

}  // namespace

void verify(const Function& function, Stage stage) { Verifier(function, stage).check_region(function.body); }

}  // namespace tegula::ir
