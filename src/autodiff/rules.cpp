#include "autodiff/rules.h"

#include <cfloat>
#include <numbers>

#include "support/numbers.h"
#include "tegula/dot.h"
#include "tegula/elementwise.h"
#include "tegula/sorting.h"

namespace tegula::autodiff {
namespace {

using detail::Trace;
using ir::Code;

constexpr double ln2 = std::numbers::ln2;

Tile emitted(const ir::OpData& op, const Tile& like) {
  Trace& trace = *Trace::current();
  return trace.wrap(trace.emit(op, {like.dtype(), like.shape()}));
}

ir::Value value_of(const Tile& tile) { return Trace::current()->read(tile); }

double largest(const Tile& like) { return like.dtype() == f64 ? DBL_MAX : FLT_MAX; }

/// For z = f(x).
Tile slope_of(const Step& step) {
  Code code = step.op.code;
  const Tile &x = step.operands[0], &z = step.result;
  // An exponential that has overflowed, as in a sigmoid, meets a cotangent of 0. Their product should be 0, not NaN.
  auto finite = [&](const Tile& y) { return step.is_summed ? y : minimum(y, largest(y)); };
  switch (code) {
    case Code::abs: return sign(x);
    case Code::exp: return finite(z);
    case Code::expm1: return finite(z + 1);
    case Code::exp2:
    case Code::fast_exp2: return finite(z) * ln2;
    case Code::log: return 1 / x;
    case Code::log1p: return 1 / (1 + x);
    case Code::log2: return (1 / ln2) / x;
    case Code::fast_log2: return fast::divide(1 / ln2, x);
    case Code::sqrt: return 0.5 / z;
    case Code::fast_sqrt: return 0.5 * fast::rsqrt(x);
    case Code::rsqrt:
    case Code::fast_rsqrt: return -0.5 * z * z * z;
    case Code::fast_inverse: return -(z * z);
    case Code::sin: return cos(x);
    case Code::fast_sin: return fast::cos(x);
    case Code::cos: return -sin(x);
    case Code::fast_cos: return -fast::sin(x);
    case Code::tan: return 1 + z * z;
    case Code::tanh:
    case Code::fast_tanh: return 1 - z * z;
    case Code::erf: return 2 * std::numbers::inv_sqrtpi * exp(-(x * x));
    case Code::asin: return rsqrt(1 - x * x);
    case Code::acos: return -rsqrt(1 - x * x);
    default: internal_error(cat(code, " has no derivative"));
  }
}

/// At a tie each side gets half, so that a smooth function made of such pieces, as a softplus is, has its true slope.
Tile share_of_extreme(const Tile& g, const Tile& wins, const Tile& own, const Tile& other) {
  return where(wins, g, where(own == other, g * 0.5, 0));
}

Tile pull_back_binary(const Step& step, bool is_first) {
  const Tile &a = step.operands[0], &b = step.operands[1], &z = step.result, &g = step.cotangent;
  const Tile &own = is_first ? a : b, &other = is_first ? b : a;
  switch (step.op.code) {
    case Code::add: return g;
    case Code::subtract: return is_first ? g : -g;
    // A temperature multiplies scores that are masked to -infinity, whose cotangent is 0.
    case Code::multiply:
      return g * (own.rank() == 0 && other.rank() > 0 ? where(other <= -largest(other), 0, other) : other);
    case Code::divide: return is_first ? g * (1 / b) : -(g * (1 / b) * (a * (1 / b)));
    case Code::remainder: return is_first ? g : -(g * round((a - z) / b));
    case Code::pow: return g * (is_first ? where(b == 0, 0, b * pow(a, b - 1)) : where(a == 0, 0, z * log(a)));
    case Code::atan2: return g * (is_first ? b : -a) / (a * a + b * b);
    case Code::min: return share_of_extreme(g, own < other, own, other);
    case Code::max: return share_of_extreme(g, own > other, own, other);
    default: internal_error(cat(step.op.code, " has no derivative"));
  }
}

Tile pull_back_elementwise(const Step& step, size_t operand) {
  const std::vector<Tile>& x = step.operands;
  const Tile& g = step.cotangent;
  switch (step.op.code) {
    case Code::cast: return g.to(cotangent_type(x[0].dtype()));
    case Code::negate: return -g;
    case Code::fma: return operand == 2 ? g : g * x[1 - operand];
    case Code::select: return operand == 1 ? where(x[0], g, 0) : where(x[0], 0, g);
    default: break;
  }
  return x.size() == 1 ? g * slope_of(step) : pull_back_binary(step, operand == 0);
}

/// The opposite of a broadcast.
Tile summed_to(Tile tile, const Shape& shape) {
  if (shape.empty()) return tile.rank() == 0 ? tile : sum(tile);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != tile.size(axis)) tile = sum(tile, axis);
  }
  return tile;
}

Tile pull_back_reduce(const Step& step) {
  auto reduce = step.op.as<ir::Reduce>();
  const Tile &x = step.operands[0], &g = step.cotangent;
  if (reduce.combiner == Code::add) return g.broadcast_to(x.shape());
  if (reduce.combiner != Code::multiply) {
    Tile is_extreme = x == step.result;
    return where(is_extreme, g / sum(is_extreme.to(g.dtype()), reduce.axis), 0);
  }
  // The product of the others. Dividing the whole product by each would fail at a zero.
  Tile factors = x.fill(1);
  return g * shifted(cumprod(factors, reduce.axis), reduce.axis, true, 1) *
         shifted(cumprod(factors, reduce.axis, {.reverse = true}), reduce.axis, false, 1);
}

/// Whether a matrix comes from a transpose, by steps that keep its elements in place.
bool is_transposed(ir::Value matrix) {
  const ir::Op* op = Trace::current()->function[matrix].definition;
  if (op == nullptr) return false;
  if (op->code == Code::permute)
    return op->as<ir::Permute>().axes == Shape{1, 0} && !is_transposed(op->operands.front());
  return (op->code == Code::cast || op->code == Code::fill) && is_transposed(op->operands.front());
}

/// The cotangent is rounded to the operands' type, as a hand-written kernel's is, so that the tensor cores can take it.
Tile pull_back_dot(const Step& step, size_t operand) {
  DType dtype = is_fp8(step.operands[0].dtype()) ? bf16 : step.operands[0].dtype();
  Tile g = emitted(ir::FillScattered{value_of(step.cotangent)}, step.cotangent).to(dtype);
  Tile other = step.operands[1 - operand].to(dtype);
  DotOptions options{.tf32 = step.op.as<ir::Dot>().tf32};
  if (!is_transposed(value_of(step.operands[operand])))
    return operand == 0 ? dot(g, transpose(other), options) : dot(transpose(other), g, options);
  // The transpose then cancels the operand's own, so that a sum of such products can stay in the dot's accumulator.
  return transpose(operand == 0 ? dot(other, transpose(g), options) : dot(transpose(g), other, options));
}

/// Each of the picks adds its cotangent at its own index.
Tile pull_back_pick(const Step& step) {
  constexpr int64_t most_unrolled = 16;
  Trace& trace = *Trace::current();
  int axis = step.op.as<ir::Pick>().axis;
  const Tile &source = step.operands[0], &indices = step.operands[1];
  Tile g = step.cotangent.fill(0);
  Shape line(g.rank(), 1), shape = g.shape();
  int64_t picks = std::exchange(shape[axis], line[axis] = source.size(axis));
  Tile positions = arange(source.size(axis)).reshape(line), total = zeros(shape, g.dtype());
  if (picks <= most_unrolled) {
    for (int64_t i = 0; i < picks; ++i)
      total = total + where(positions == indices.slice(axis, i, i + 1), g.slice(axis, i, i + 1), 0);
    return summed_to(total, source.shape());
  }
  Tile i = trace.wrap(trace.begin_loop(trace.integer(0), trace.integer(picks), 1)).broadcast_to(Shape(g.rank(), 1));
  ir::Value carried = trace.carry(value_of(total));
  Tile term = where(positions == take_along(indices, i, axis).fill(0), take_along(g, i, axis).fill(0), 0);
  total = trace.wrap(trace.end_loop({{carried, value_of(trace.wrap(carried) + term)}}).front());
  return summed_to(total, source.shape());
}

}  // namespace

DType cotangent_type(DType dtype) { return dtype == f64 ? f64 : f32; }

Tile with_edges_of(const Tile& tile, const Tile& model) {
  return emitted(ir::WithEdges{value_of(tile), value_of(model)}, tile);
}

Tile add_present(const Tile& a, const Tile& b) { return emitted(ir::AddPresent{value_of(a), value_of(b)}, a); }

Tile is_present(const Tile& tile) { return with_edges_of(full(tile.shape(), true, boolean), tile).fill(false); }

Tile shifted(const Tile& tile, int axis, bool is_later, const Operand& filler) {
  Shape one = tile.shape();
  int64_t extent = std::exchange(one[axis], 1);
  Tile end = full(one, filler, tile.dtype());
  if (extent == 1) return end;
  return is_later ? join({end, tile.slice(axis, 0, extent - 1)}, axis) : join({tile.slice(axis, 1, extent), end}, axis);
}

Tile pull_back(const Step& step, size_t operand) {
  const Tile &x = step.operands[operand], &g = step.cotangent;
  if (is_elementwise(step.op.code)) return summed_to(pull_back_elementwise(step, operand), x.shape());
  switch (step.op.code) {
    case Code::broadcast: return summed_to(g, x.shape());
    case Code::reshape: return g.reshape(x.shape());
    case Code::permute: {
      Shape axes = inverse_permutation(step.op.as<ir::Permute>().axes);
      return g.permute({axes.begin(), axes.end()});
    }
    case Code::join: {
      int axis = step.op.as<ir::Join>().axis;
      int64_t start = operand == 0 ? 0 : step.operands[0].size(axis);
      return g.slice(axis, start, start + x.size(axis));
    }
    case Code::fill: return operand == 0 ? g : summed_to(where(is_present(step.operands[0]), 0, g), {});
    case Code::keep:
    case Code::with_edges:
    case Code::add_present:
    case Code::fill_scattered:
    case Code::rescale:
    case Code::with_gradient: return g;
    case Code::reduce: return pull_back_reduce(step);
    case Code::dot: return pull_back_dot(step, operand);
    case Code::pick: return pull_back_pick(step);
    default: internal_error(cat(step.op.code, " has no derivative"));
  }
}

}  // namespace tegula::autodiff
