// rms_norm and layer_norm. layer_norm is rms_norm of the row minus its mean.
//
// The mean is the row's first element plus the mean distance from it. A plain sum would leave a rounding error in a
// constant row, and normalising would scale that error up to the size of real data.
#include "chunks.h"
#include "gradients.h"

namespace tegula::ops {
namespace {

/// The elements of a weight or a bias from `origin` on. It may be a matrix of `shifted_copies`.
Tile part_of(const Tensor& parameter, int64_t length, const Tile& origin, DType rows) {
  if (parameter.rank() == 1) return load(parameter.window({length}, {origin}));
  int64_t vector = vector_elements(rows);
  Tile aligned = (origin + vector - 1) & -vector;
  return load(parameter[aligned - origin].window({length}, {aligned})).fill(0);
}

/// Scales and shifts the part of a normalised row that starts at `origin`.
Tile affine(Tile part, const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias, const Tile& origin) {
  if (weight) part *= part_of(*weight, part.size(-1), origin, x.dtype());
  if (bias) part += part_of(*bias, part.size(-1), origin, x.dtype());
  return part;
}

void require_fit(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias) {
  if (weight && weight->rank() == 1) require(weight->size(0) == x.size(-1));
  if (bias && bias->rank() == 1) require(bias->size(0) == x.size(-1));
}

void shifted_copies_kernel(Tensor parameter, Tensor copies) {
  constexpr int64_t width = 2048;
  auto [shift, j] = grid(copies.tiles({1, width}));
  store(copies[shift].tile({width}, {j}), load(parameter.window({width}, {j * width - shift})).fill(0));
}

/// In a realigned window, a parameter is misaligned, and each of its vectors takes two loads and a shift. So a call
/// with many rows first makes a copy for each misalignment: row m starts with m zeros. For rows that
/// outgrow a tile, so many copies would not stay in L2.
MaybeArray shifted_copies(const MaybeArray& parameter, const Rows& rows, const Stream& stream) {
  static const Kernel kernel(shifted_copies_kernel, "shifted_copies");
  const Array& x = rows.x();
  int64_t length = x.size(-1);
  if (!parameter || !rows.tiling.realigns || x.element_count() < std::max<int64_t>(1 << 22, 32 * length))
    return parameter;
  Array copies = scratch({vector_elements(x.dtype()), (length / 16 + 2) * 16}, parameter->dtype(), x.device(), stream);
  kernel.on(stream)(*parameter, copies);
  return copies;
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
  store(to, affine(unit, x, weight, bias, origin));
}

/// A summary is the sum of the squared deviations, and if it `centres`, their count and their mean. Unlike a plain sum
/// of squares, that does not lose precision to cancellation.
void streaming_norm_kernel(Tensor x, Tensor out, const MaybeTensor& weight, const MaybeTensor& bias, Tile eps,
                           bool centres, const RowTiling& tiling, Pass pass, Tensor summaries) {
  require_fit(x, weight, bias);
  DType type = working_type(x.dtype());
  auto summarise = [&](const Chunks& chunks, const Tile& k) {
    Tile part = load(chunks.from(k)).to(type);
    if (!centres) return Summary{sum(part * part, 1)};
    Tile pivot = load(chunks.first()).to(type).fill(0);
    Tile count = (minimum(chunks.origin(k + 1), x.size(-1)) - maximum(chunks.origin(k), 0)).to(type);
    Tile gap = sum(part - pivot, 1) / count, centred = part - pivot - gap;
    return Summary{sum(centred * centred, 1), count.broadcast_to(pivot.shape()), pivot + gap};
  };
  auto merge = [&](const Summary& a, const Summary& b) {
    if (!centres) return Summary{a[0] + b[0]};
    Tile count = a[1] + b[1], share = b[1] / maximum(count, 1), gap = b[2] - a[2];
    // The order of the product keeps an empty summary's share at 0, even if the gap's square would overflow.
    return Summary{a[0] + b[0] + a[1] * share * gap * gap, count, a[2] + gap * share};
  };
  auto write = [&](const Chunks& chunks, const Tile& k, const Summary& row) {
    Tile part = load(chunks.from(k)).to(type), scale = rsqrt(row[0] / x.size(-1) + eps.to(type));
    store(chunks.to(k), affine((centres ? part - row[2] : part) * scale, x, weight, bias, chunks.origin(k)));
  };
  run_passes(x, out, tiling, pass, summaries, {std::vector(centres ? 3 : 1, 0.0), summarise, merge, write});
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
  if (rows.are_whole) {
    MaybeArray weight = shifted_copies(options.weight, rows, stream), bias = shifted_copies(options.bias, rows, stream);
    return in_one_tile.on(stream)(rows.x(), rows.out(), weight, bias, options.eps, centres, rows.tiling);
  }
  launch_passes(rows, centres ? 3 : 1, stream, [&](Pass pass, const Array& summaries) {
    streaming.on(stream)(rows.x(), rows.out(), options.weight, options.bias, options.eps, centres, rows.tiling, pass,
                         summaries);
  });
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
                        centres, RowTiling{tile, false, tile.back() > 1024 ? tile.back() - 1023 : 0});
  };
  if (options.bias && dbias) return run(WithGradient{*options.bias, *dbias});
  run(std::nullopt);
}

}  // namespace tegula::ops
