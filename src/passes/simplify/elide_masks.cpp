#include "passes/simplify/elide_masks.h"

#include <algorithm>
#include <utility>

#include "ir/bounds.h"
#include "ir/dead_code.h"
#include "ir/parameters.h"
#include "ir/uses.h"

namespace tegula::passes {
namespace {

using namespace ir;

class MaskElider {
 public:
  explicit MaskElider(Builder& builder) : builder_(builder), function_(builder.function), bounds_(builder) {}

  /// A stretch is the arithmetic that follows from some masks, up to the first dot or access that needs it. This builds
  /// `ops` up to the end of their first stretch, and returns the others. `yields` are used after them all.
  std::vector<Op*> build_stretch(const std::vector<Op*>& ops, const Values& yields) {
    std::vector<Op*> stretch, rest;
    std::set<Value> inside, later;
    for (Op* op : ops) {
      bool can_move = is_arithmetic(*op);
      if (uses_any(*op, later) || (!can_move && (uses_any(*op, inside) || (!rest.empty() && !is_index(*op))))) {
        rest.push_back(op);
        later.insert(op->results.begin(), op->results.end());
      } else if (can_move && (note_mask(*op) || uses_any(*op, inside))) {
        stretch.push_back(op);
        inside.insert(op->result());
      } else if (can_move && !rest.empty()) {
        // Ahead of the stretch, its result would hold registers for longer.
        rest.push_back(op);
        later.insert(op->result());
      } else {
        builder_.keep(*op);
      }
    }
    // An operation that has no mask and feeds no later mask would be the same in both versions, so build it once, after
    // the branch.
    for (size_t i = stretch.size(); i-- > 0;) {
      Op* op = stretch[i];
      if (inner_masks_.contains(op) || is_used_in({{}, stretch, {}}, op->result())) continue;
      stretch.erase(stretch.begin() + static_cast<int>(i));
      rest.push_back(op);
      inside.erase(op->result());
    }
    std::set<const Op*> left(rest.begin(), rest.end());
    rest = ops;
    std::erase_if(rest, [&](const Op* op) { return !left.contains(op); });
    Values escaping;
    for (Value value : inside) {
      if (is_used_in({{}, rest, yields}, value)) escaping.push_back(value);
    }
    if (!stretch.empty()) build_twice(stretch, escaping);
    return rest;
  }

 private:
  /// A simpler mask that can replace an operation's own when all the scalars in `tests` are true.
  struct InnerMask {
    Value mask;
    std::set<Value> tests;
  };

  static Value mask_of(const OpData& op) {
    return op.code == Code::select ? op.as<Select>().condition : op.as<Reduce>().mask;
  }
  static OpData with_mask(OpData op, Value mask) {
    if (op.code == Code::select) {
      op.edit<Select>([&](Select& select) { select.condition = mask; });
    } else {
      op.edit<Reduce>([&](Reduce& reduce) { reduce.mask = mask; });
    }
    return op;
  }

  bool is_index(const Op& op) const {
    return effect_of(op.code) == Effect::none && function_[op.result()].recomputable;
  }
  bool is_arithmetic(const Op& op) const {
    return (is_elementwise(op.code) || is_movement(op.code) || op.code == Code::reduce) && !is_index(op);
  }

  static bool uses_any(Op& user, const std::set<Value>& values) {
    bool uses = false;
    auto look = [&](const Values& used) {
      uses = uses || std::any_of(used.begin(), used.end(), [&](Value value) { return values.contains(value); });
    };
    walk(user, [&](const Op& op) {
      look(op.operands);
      for (const Region& region : op.regions) look(region.yields);
    });
    return uses;
  }

  /// Whether `op` has a mask that an inner tile can drop, in whole or in part. If so, records the simpler mask.
  bool note_mask(const Op& op) {
    if (op.code != Code::select && op.code != Code::reduce) return false;
    Value mask = mask_of(op);
    // A select counts as a mask if it chooses between a tile in registers and a recomputable filler. In an inner tile,
    // it always chooses the tile in registers.
    bool is_filler_first = op.code == Code::select && function_[op.as<Select>().then].recomputable;
    if (op.code == Code::select && is_filler_first == function_[op.as<Select>().otherwise].recomputable) return false;
    builder_.where = op.where;
    InnerMask simpler;
    simpler.mask = assumed(mask, !is_filler_first, simpler.tests);
    if (simpler.mask == mask) {
      if (!function_.constant(mask) && function_[mask].recomputable) {
        function_.remark(op.where, "this mask is applied on every iteration: no test on scalars tells the tiles that ",
                         "lie wholly inside it from the others");
      }
      return false;
    }
    tests_.insert(simpler.tests.begin(), simpler.tests.end());
    inner_masks_[&op] = simpler;
    return true;
  }

  /// Simplifies `mask` by assuming that each of its terms equals `usual` throughout the tile, and adds the scalar tests
  /// of that assumption to `tests`. A term whose test is the same for the whole launch stays in the mask: if that test
  /// failed, no iteration at all would take the fast version.
  Value assumed(Value mask, bool usual, std::set<Value>& tests) {
    if (const Op* parts = function_.defined_by(mask, usual ? Code::bit_and : Code::bit_or)) {
      Values simpler{assumed(parts->operands[0], usual, tests), assumed(parts->operands[1], usual, tests)};
      return simpler == parts->operands ? mask : builder_.apply(parts->code, simpler);
    }
    Value test = bounds_.is_everywhere(mask, usual);
    if (is_known_on_host(function_, test)) return mask;
    tests.insert(test);
    return builder_.truth(usual);
  }

  Value all_of(const std::set<Value>& tests) {
    Value all = builder_.truth(true);
    for (Value test : tests) all = builder_.both(all, test);
    return all;
  }

  Value build_copy(const Op& op, Values operands, bool is_inner) {
    auto simpler = inner_masks_.find(&op);
    auto build = [&](bool is_simplified) {
      OpData copy = op.with(operands);
      return Values{
          builder_.make(is_simplified ? with_mask(copy, simpler->second.mask) : copy, function_.type(op.result()))};
    };
    builder_.where = op.where;
    if (simpler == inner_masks_.end() || is_inner) return build(simpler != inner_masks_.end())[0];
    // This is the version for edge tiles. A tile that one mask cuts is usually clear of the others, so each select gets
    // a branch on its own test. A reduction needs none, since lowering gives it one.
    bool has_own_test = op.code == Code::select && simpler->second.tests != tests_;
    return builder_.branch(has_own_test ? all_of(simpler->second.tests) : builder_.truth(false), build)[0];
  }

  void build_twice(const std::vector<Op*>& stretch, const Values& escaping) {
    Value is_inner = all_of(tests_);
    std::array<Region, 2> arms;
    for (Region& arm : arms) {
      std::map<Value, Value> copies;
      builder_.enter(arm);
      for (const Op* op : stretch) {
        Values operands = op->operands;
        for (Value& operand : operands) operand = copies.contains(operand) ? copies[operand] : operand;
        copies[op->result()] = build_copy(*op, operands, &arm == arms.data());
      }
      for (Value value : escaping) arm.yields.push_back(copies[value]);
      builder_.leave();
    }
    builder_.where = stretch[0]->where;
    Op& branch = builder_.append_branch(is_inner, arms[0], arms[1]);
    branch.results = escaping;
    for (Value value : escaping) function_[value].definition = &branch;
  }

  Builder& builder_;
  Function& function_;
  TileBounds bounds_;
  std::set<Value> tests_;
  std::map<const Op*, InnerMask> inner_masks_;
};

}  // namespace

void elide_masks(Function& function) {
  edit_in_place(function, [&](Builder& builder, Op& op) {
    auto is_dot = [](const Op* inner) { return inner->code == Code::dot; };
    if (op.code == Code::loop && std::any_of(op.body().ops.begin(), op.body().ops.end(), is_dot)) {
      Region& body = op.body();
      std::vector<Op*> rest = std::exchange(body.ops, {});
      builder.enter(body);
      while (!rest.empty()) rest = MaskElider(builder).build_stretch(rest, body.yields);
      builder.leave();
    }
    builder.keep(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
