#include "autodiff/rectifiers.h"

#include "ir/builder.h"
#include "ir/uses.h"

namespace tegula::autodiff {

using namespace ir;

void give_rectifiers_a_rule(Function& function) {
  std::vector<int> uses = count_uses(function);
  auto has_one_use = [&](Value value) { return value.id < std::ssize(uses) && uses[value.id] == 1; };
  auto is_dot = [&](Value value) { return has_one_use(value) && function.defined_by(value, Code::dot) != nullptr; };
  std::map<Value, DType> rounded;
  for (const Op* cast : find_all(function.body, Code::cast)) {
    if (has_one_use(cast->as<Cast>().x) && is_half(function.dtype(cast->result())))
      rounded[cast->as<Cast>().x] = function.dtype(cast->result());
  }
  edit_in_place(function, [&](Builder& builder, Op& op) {
    if (op.code == Code::max) {
      auto [z, zero] = op.as<Binary>();
      if (function.constant(z)) std::swap(z, zero);
      std::optional<Binary> biased = has_one_use(z) ? function.match<Binary>(z, Code::add) : std::nullopt;
      if (function.constant(zero) == Number{} && (is_dot(z) || (biased && (is_dot(biased->a) || is_dot(biased->b))))) {
        Type type = function.type(op.result());
        Value result = builder.define(op, type), held = result;
        if (rounded.contains(op.result())) {
          held = builder.define({Code::cast, Cast{result}}, {rounded[op.result()], type.shape});
          held = builder.define({Code::cast, Cast{held}}, type);
        }
        Value passes = builder.define({Code::less, Binary{zero, held}}, {boolean, type.shape});
        op.become(StandIn{result, builder.define(Select{passes, z, zero}, type)});
      }
    }
    builder.keep(op);
  });
}

}  // namespace tegula::autodiff
