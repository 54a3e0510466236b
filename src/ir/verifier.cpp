#include "ir/verifier.h"

#include "ir/printer.h"
#include "ir/verifier_rules.h"

namespace tegula::ir {
namespace {

class Verifier {
 public:
  Verifier(const Function& function, Dialect dialect)
      : function_(function), dialect_(dialect), in_scope_(function.value_count()) {}

  /// `warps` are those of the region around it.
  void check_region(const Region& region, int warps) {
    if (region.warps > 0) warps = region.warps;
    demand(region.first_warp + region.warps <= function_.launched_warps(),
           "a region is on warps that are not launched");
    Values defined = region.arguments;
    for (Value argument : region.arguments) define(argument, warps);
    for (const Op* op : region.ops) {
      current_ = op;
      check_fields(*op);
      check_uses(op->operands);
      for (const Region& inner : op->regions) check_region(inner, warps);
      current_ = op;
      if (!is_allowed_in(op->code, dialect_)) throw BrokenRule{cat("the ", dialect_, " dialect does not have it")};
      Rules(function_, *op, dialect_).check();
      for (Value result : op->results) {
        demand(function_[result].definition == op, "a result names another definition");
        define(defined.emplace_back(result), warps);
      }
    }
    check_uses(region.yields);
    for (Value value : defined) in_scope_[value.id] = false;
  }

  /// The operation that was being checked, if any.
  const Op* current() const { return current_; }

 private:
  /// Reading a form relies on this.
  static void check_fields(const Op& op) {
    size_t operands = 0, attributes = 0;
    for (const Field& field : fields_of(op.code)) {
      if (field.kind == Field::Kind::operand) {
        ++operands;
        continue;
      }
      demand(attributes < op.attributes.size(), "an attribute is missing");
      const Attribute& attribute = op.attributes[attributes++];
      demand(attribute.index() == field.initial.index(), "an attribute is of the wrong kind");
      if (field.kind == Field::Kind::optional_operand || field.kind == Field::Kind::operands)
        operands += std::get<int64_t>(attribute);
    }
    demand(operands == op.operands.size() && attributes == op.attributes.size(), "it does not have its form's fields");
  }

  void define(Value value, int warps) {
    const ValueInfo& info = function_[value];
    demand(!in_scope_[value.id], "a value is defined twice");
    in_scope_[value.id] = true;
    if (dialect_ != Dialect::distributed || info.recomputable || info.type.space != Space::registers) return;
    demand(info.distribution && info.distribution->shape() == info.type.shape, "a tile lacks a layout of its shape");
    Distribution layout = function_.distribution(value);
    demand(layout.count(Level::warps) == warps, "a tile is not on the warps of its region");
    demand(layout.count(Level::blocks) == function_.schedule.blocks, "a tile is not on the blocks of the cluster");
  }

  void check_uses(const Values& values) const {
    for (Value value : values) demand(value && in_scope_[value.id], "a value is used outside its scope");
  }

  const Function& function_;
  Dialect dialect_;
  std::vector<bool> in_scope_;
  const Op* current_ = nullptr;
};

}  // namespace

void verify(const Function& function, Dialect dialect, std::string_view after) {
  Verifier verifier(function, dialect);
  try {
    verifier.check_region(function.body, 0);
  } catch (const BrokenRule& broken) {
    const Op* op = verifier.current();
    internal_error(cat("invalid IR", after.empty() ? "" : cat(" after ", after),
                       op != nullptr ? cat(", at the ", op->code, " from ", op->where) : "", ": ", broken.what, '\n',
                       to_string(function, true)));
  }
}

}  // namespace tegula::ir
