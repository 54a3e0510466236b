// What each operation's operands, attributes and results must be: one rule for each form. The table of operations calls
// them, so an operation whose form has no rule does not compile.
#pragma once

#include "ir/ir.h"

namespace tegula::ir {

/// `verify` catches it, and adds the place.
struct BrokenRule {
  std::string what;
};

inline void demand(bool holds, const char* otherwise) {
  if (!holds) throw BrokenRule{otherwise};
}

class Rules {
 public:
  Rules(const Function& function, const Op& op, Dialect dialect) : function_(function), op_(op), dialect_(dialect) {}
  void check() const;

 private:
  /// Only the specialisations are defined, one for each form.
  template <IsForm Form>
  void rule(const Form& form) const;

  const Type& type(Value value) const { return function_.type(value); }
  const Shape& shape(Value value) const { return function_.shape(value); }
  DType dtype(Value value) const { return function_.dtype(value); }

  /// The type of the operation's result. Demands that there is exactly one.
  const Type& result() const;
  void has_no_result() const;
  void is_integer_scalar(Value value) const;
  void are_integer_scalars(const Values& values) const;
  void is_bool_scalar(Value value) const;
  void is_in(Value value, Space space) const;
  void has_axis(Value tile, int64_t axis) const;
  void combines(const Values& tiles, const Values& captured, const std::string& formula, int gives) const;
  void has_argument(int number, ArgumentTraits::Kind kind) const;
  /// `value` gives one element for each of `model`'s, in the same thread and register.
  void matches(Value value, Value model) const;
  void is_like(Value value, Value model) const;

  void elementwise(Value typed) const;
  void movement(Value source) const;
  void access() const;
  void yields_the_results() const;
  void is_shared_matrix(int inner, int64_t row_bytes) const;
  void is_shared_tile(Value tile) const;
  void has_recomputable_addresses(Value offsets, Value mask, Value tile) const;
  void is_mbarrier(Value buffer, Value index) const;
  void is_tma_copy(Value buffer, Value offset, Value predicate, Value map, const Values& coordinates) const;

  const Function& function_;
  const Op& op_;
  Dialect dialect_;
};

}  // namespace tegula::ir
