// rms_norm and layer_norm. layer_norm is rms_norm of the row minus its mean.
//
// The mean is the row's first element plus the mean distance from it. A plain sum would leave a rounding error in a
// constant row, and normalising would scale that error up to the size of real data.
#include "gradients.h"
#include "rows.h"

namespace tegula::ops {
namespace {

/// Scales and shifts the part of a normalised row that starts at `origin`.
Tile affine(Tile part, const MaybeTensor& weight, const MaybeTensor& bias, const Tile& origin) {
  if (weight) part *= load(weight->window({part.size(-1)}, {origin}));
  if (bias) part += load(bias->window({part.size(-1)}, {origin}));
  return part;
}

void require_fit(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias) {
  if (weight) require(weight->size(0) == x.size(-1));
  if (bias) require(bias->size(0) == x.size(-1));
}

void norm_kernel(Tensor x, Tensor out, const MaybeTensor& weight, const MaybeTensor& bias, Tile eps, bool centres,
                 const RowTiling& tiling) {
  require_fit(x, weight, bias);
  auto [from, to, first, origin] = tile_of_rows(x, out, tiling);
  Tile row = load(from).to(working_type(x.dtype()));
  if (centres) {
    Tile pivot = load(first).to(row.dtype()).fill(0);
    row -= stop_gradient(pivot + sum(row - pivot, -1) / x.size(-1));
  }
  Tile unit = row * rsqrt(sum(row * row, -1) / x.size(-1) + eps);
  // Centring the result has the same derivative as centring the row, but the gradient then centres the cotangent before
  // it scales it. Dividing in f64 makes a constant cotangent exactly 0.
  if (centres) unit = with_gradient_of(unit, unit - (sum(unit, -1).to(f64) / x.size(-1)).to(unit.dtype()));
  store(to, affine(unit, weight, bias, origin));
}

/// The first pass merges each chunk's mean and squared deviations into the row's. Unlike a plain sum of squares, that
/// does not lose precision to cancellation.
void streaming_norm_kernel(Tensor x, Tensor out, const MaybeTensor& weight, const MaybeTensor& bias, Tile eps,
                           bool centres, int64_t chunk) {
  require_fit(x, weight, bias);
  auto [from, to] = one_row(x, out);
  auto X = from.tiles({chunk}), Out = to.tiles({chunk});
  DType type = working_type(x.dtype());
  Tile pivot = centres ? load(from.at(0)).to(type).fill(0) : zeros({}, type);
  Tile mean = zeros({}, type), squares = mean;
  for (Tile k : range(X.count(0))) {
    Tile part = load(X(k)).to(type);
    if (centres) {
      part -= pivot;
      Tile seen = (k * chunk).to(type), count = minimum(x.size(-1) - k * chunk, chunk).to(type);
      Tile part_mean = sum(part) / count, gap = part_mean - mean, share = count / (seen + count);
      squares += gap * gap * seen * share;
      mean += gap * share;
      part -= part_mean;
    }
    squares += sum(part * part);
  }
  mean += pivot;
  Tile scale = rsqrt(squares / x.size(-1) + eps.to(type));
  for (Tile k : range(X.count(0))) store(Out(k), affine((load(X(k)).to(type) - mean) * scale, weight, bias, k * chunk));
}

void normalise(const char* operation, bool centres, const Array& x, const Array& out, const NormOptions& options,
               const Stream& stream) {
  static const Kernel in_one_tile(norm_kernel, "norm"), streaming(streaming_norm_kernel, "streaming_norm");
  check_float(operation, "x", x);
  Rows rows(operation, x, out, true);
  for (auto [name, array] : {std::pair{"weight", &options.weight}, {"bias", &options.bias}}) {
    if (!*array) continue;
    check_float(operation, name, **array);
    if ((*array)->rank() == 1 && (*array)->size(0) == x.size(-1)) continue;
    refuse(operation,
           name + (" must have shape " + to_string(Shape{x.size(-1)})) + " to match x, but is " + to_string(**array));
  }
  if (rows.streams())
    return streaming.on(stream)(rows.x(), rows.out(), options.weight, options.bias, options.eps, centres, rows.chunk);
  in_one_tile.on(stream)(rows.x(), rows.out(), options.weight, options.bias, options.eps, centres, rows.tiling);
}

}  // namespace

void rms_norm(const Array& x, const NormOptions& options, const Array& out, const Stream& stream) {
  normalise("rms_norm", false, x, out, options, stream);
}

void layer_norm(const Array& x, const NormOptions& options, const Array& out, const Stream& stream) {
  normalise("layer_norm", true, x, out, options, stream);
}

Array rms_norm(const Array& x, const NormOptions& options, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  rms_norm(x, options, out, stream);
  return out;
}

Array layer_norm(const Array& x, const NormOptions& options, const Stream& stream) {
  Array out = Array::empty(x.shape(), x.dtype(), x.device());
  layer_norm(x, options, out, stream);
  return out;
}

void derived_norm_backward(const Array& x, const Array& g, const NormOptions& options, bool centres, const Shape& tile,
                           const Array& dx, const Array& dweight, const MaybeArray& dbias, const Stream& stream) {
  static const Backward backward(Kernel(norm_kernel, "norm"));
  auto run = [&](const auto& bias) {
    backward.on(stream)(WithGradient{x, dx}, seeded(g, dx), WithGradient{*options.weight, dweight}, bias, options.eps,
                        centres, RowTiling{tile});
  };
  if (options.bias && dbias) return run(WithGradient{*options.bias, *dbias});
  run(std::nullopt);
}

}  // namespace tegula::ops
