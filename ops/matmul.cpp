#include "matmul_tiling.h"

namespace tegula::ops {
namespace {

Tile with_bias(const Tile& sums, const MaybeTensor& bias, const Tile& j) {
  return bias ? sums + load(bias->tile({sums.size(-1)}, {j})) : sums;
}

/// `c` may have one more leading axis than the operands. Each index along it then sums one part of K.
void matmul_kernel(Tensor a, Tensor b, Tensor c, const MaybeTensor& bias, MatmulTiling t, bool tf32) {
  require(c.size(-2) == a.size(-2) && c.size(-1) == b.size(-1) && a.size(-1) == b.size(-2));
  if (bias) require(bias->size(0) == c.size(-1));
  for (int axis = -a.rank(); axis < -2; ++axis) require(a.size(axis) == c.size(axis) && b.size(axis) == c.size(axis));
  Shape tile(c.rank() - 2, 1);
  tile.insert(tile.end(), {t.m, t.n});
  std::vector<Tile> at = grid(c.tiles(tile), {.paired = t.paired, .generic_dots = t.is_generic});
  Tile i = at.end()[-2], j = at.back(), first = zeros({}, i64), last = ceil_div(a.size(-1), t.k);
  for (size_t axis = 0; c.rank() > 2; c = c[at[axis++]]) {
    if (c.rank() > a.rank()) {
      first = last * at[axis] / c.size(0);
      last = last * (at[axis] + 1) / c.size(0);
    } else {
      a = a[at[axis]];
      b = b[at[axis]];
    }
  }
  auto A = a.tiles({t.m, t.k}), B = b.tiles({t.k, t.n}), C = c.tiles({t.m, t.n});
  Tile acc = zeros({t.m, t.n}, is_float(a.dtype()) ? working_type(a.dtype()) : i32);
  for (Tile k : range(first, last)) {
    Tile left = load(A(i, k)), right = load(B(k, j));
    if (t.m == 1 && t.is_generic) {
      // One row uses each element of b once, so those need not pass through shared memory, as a dot's operands do.
      acc += sum(transpose(left).to(acc.dtype()) * right.to(acc.dtype()), 0).to(acc.dtype());
    } else {
      acc += dot(left, right, {.tf32 = tf32});
    }
  }
  store(C(i, j), with_bias(acc, bias, j));
}

void sum_parts_kernel(Tensor parts, Tensor c, const MaybeTensor& bias, const Shape& tile, int64_t most_parts) {
  require(parts.size(0) <= most_parts);
  for (int axis = 0; axis < c.rank(); ++axis) require(parts.size(axis + 1) == c.size(axis));
  Tiles C = c.tiles(tile);
  std::vector<Tile> at = grid(C);
  Tile total = zeros(tile, parts.dtype());
  // With no loop on the device, all the loads are in flight at once.
  for (int64_t part = 0; part < most_parts; ++part) total += load(parts[part].tiles(tile)(at)).fill(0);
  store(C(at), with_bias(total, bias, at.back()));
}

Shape with_matrix(Shape batches, int64_t rows, int64_t columns) {
  batches.insert(batches.end(), {rows, columns});
  return batches;
}

Shape batches_of(const Array& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape product_shape(const Array& a, const Array& b) {
  auto both = [&] { return ", but a is " + to_string(a) + " and b is " + to_string(b); };
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-2))
    refuse("matmul", "the shapes must be (...,M,K) and (...,K,N)" + both());
  std::optional<Shape> batches = broadcast_shapes(batches_of(a), batches_of(b));
  if (!batches) refuse("matmul", "the batches must broadcast" + both());
  return with_matrix(*batches, a.size(-2), b.size(-1));
}

/// Views with one shape of batches, less those that share `b`: if the strides allow, they become more rows.
std::array<Array, 3> with_fewest_batches(const Array& a, const Array& b, const Array& out) {
  std::array views{a, b, out};
  if (out.rank() == 2) return views;
  for (Array& view : views) view = view.broadcast_to(with_matrix(batches_of(out), view.size(-2), view.size(-1)));
  auto& [left, right, result] = views;
  while (result.rank() > 2) {
    int last = result.rank() - 3;
    auto continues_rows = [&](const Array& x) {
      return x.size(-2) == 1 || x.strides()[last] == x.size(-2) * x.strides()[last + 1];
    };
    int64_t count = result.size(last);
    if (count != 1 && (count == 0 || right.strides()[last] != 0 || !continues_rows(left) || !continues_rows(result)))
      break;
    for (Array& view : views) {
      Shape shape = view.shape(), strides = view.strides();
      if (&view != &right && shape[last + 1] == 1) strides[last + 1] = strides[last];
      if (&view != &right) shape[last + 1] *= count;
      shape.erase(shape.begin() + last);
      strides.erase(strides.begin() + last);
      view = view.as_strided(shape, strides);
    }
  }
  return views;
}

DType result_type(const Array& a, const Array& b) {
  auto is_fp8 = [](const Array& x) { return x.dtype() == e4m3 || x.dtype() == e5m2; };
  if (is_fp8(a) && is_fp8(b)) return bf16;
  if (a.dtype() == b.dtype() && (is_float(a.dtype()) || a.dtype() == i8)) return a.dtype() == i8 ? i32 : a.dtype();
  refuse("matmul", "a and b must both be i8 or of one float type, but are " + to_string(a) + " and " + to_string(b));
}

}  // namespace

void matmul(const Array& a, const Array& b, const MatmulOptions& options, const Array& out, const Stream& stream) {
  static const Kernel kernel(matmul_kernel, "matmul"), sum_parts(sum_parts_kernel, "sum_parts");
  DType dtype = result_type(a, b);
  check_output("matmul", out, is_float(dtype) && is_float(out.dtype()) ? out.dtype() : dtype, product_shape(a, b));
  const std::optional<Array>& bias = options.bias;
  if (bias && (bias->shape() != Shape{out.size(-1)} || is_float(bias->dtype()) != is_float(dtype))) {
    refuse("matmul", "bias must be like one row of " + to_string(out) + ", but is " + to_string(*bias));
  }
  check_apart("matmul", out, {{"a", a}, {"b", b}});
  if (bias) check_apart("matmul", out, {{"bias", *bias}});
  auto [left, right, result] = with_fewest_batches(a, b, out);
  auto [tiling, splits] =
      out.device().compiles_for_cpu() ? plan_matmul_for_cpu(left, right) : plan_matmul(left, right, options.tf32);
  if (splits == 1 || result.rank() == 8) return kernel.on(stream)(left, right, result, bias, tiling, options.tf32);
  Shape shape = result.shape();
  shape.insert(shape.begin(), splits);
  Array parts = scratch(shape, is_float(dtype) ? working_type(dtype) : i32, out.device(), stream);
  kernel.on(stream)(left, right, parts, std::nullopt, tiling, options.tf32);
  sum_parts.on(stream)(parts, result, bias, grown(Shape(result.rank(), 1), result.shape(), 512),
                       ceil_div(splits, 4) * 4);
}

Array matmul(const Array& a, const Array& b, const MatmulOptions& options, const Stream& stream) {
  Array out = Array::empty(product_shape(a, b), result_type(a, b), a.device());
  matmul(a, b, options, out, stream);
  return out;
}

}  // namespace tegula::ops
