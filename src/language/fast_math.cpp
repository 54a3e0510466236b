#include "language/fast_math.h"

#include <numbers>

namespace tegula::detail {

using ir::Code;
using ir::Value;

bool wants_fast_math(const Recorder& recorder) {
  return recorder.grid() != nullptr && recorder.grid()->as<ir::Grid>().fast_math;
}

Value apply_fast(Recorder& recorder, Code code, const ir::Values& operands) {
  Value x = operands.back();
  if (recorder.function.dtype(x) != f32) return recorder.apply(code, operands);
  auto scaled = [&](Value value, float factor) {
    return recorder.apply(Code::multiply, {value, recorder.constant(f32, ir::Number::of_real(factor))});
  };
  switch (code) {
    case Code::exp: return recorder.apply(Code::fast_exp2, {scaled(x, std::numbers::log2e_v<float>)});
    case Code::exp2: return recorder.apply(Code::fast_exp2, {x});
    case Code::log: return scaled(recorder.apply(Code::fast_log2, {x}), std::numbers::ln2_v<float>);
    case Code::log2: return recorder.apply(Code::fast_log2, {x});
    case Code::sqrt: return recorder.apply(Code::fast_sqrt, {x});
    case Code::rsqrt: return recorder.apply(Code::fast_rsqrt, {x});
    case Code::sin: return recorder.apply(Code::fast_sin, {x});
    case Code::cos: return recorder.apply(Code::fast_cos, {x});
    case Code::tanh: return recorder.apply(Code::fast_tanh, {x});
    case Code::divide:
      return recorder.apply(Code::multiply, {operands.front(), recorder.apply(Code::fast_inverse, {x})});
    default: return recorder.apply(code, operands);
  }
}

}  // namespace tegula::detail
