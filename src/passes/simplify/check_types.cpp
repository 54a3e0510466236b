#include "passes/simplify/check_types.h"

#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {

using namespace ir;

void check_types(Function& function, const Target& target) {
  if (target.fp8) return;
  auto has_fp8 = [&](Value value) { return is_fp8(function.dtype(value)); };
  walk(function.body, [&](const Op& op) {
    bool converts = op.code == Code::cast && (has_fp8(op.as<Cast>().x) || has_fp8(op.result()));
    bool multiplies = op.code == Code::dot && has_fp8(op.as<Dot>().a);
    if (converts || multiplies) fail_at(op.where, "8-bit floats need sm_89 or later, not ", target.name);
  });
}

}  // namespace tegula::passes
