// The backward passes of softmax and the norms. A row that outgrows a tile is read again for each pass over it.
//
// The kernels are written by hand for where the derived ones are slower. Their own gradients are derived.
#include <algorithm>
#include <map>

#include "gradients.h"

namespace tegula::ops {
namespace {

struct RowChunks {
  int64_t rows, cols;
  bool is_whole;
  bool operator==(const RowChunks&) const = default;

  static RowChunks of(const Array& x) {
    int64_t length = x.size(1), cols = length > 8192   ? 4096
                                       : length > 1024 ? ceil_div(length, 1024) * 1024
                                                       : covering(length, 1024);
    return {covering(x.size(0), 2048 / cols), cols, length <= cols};
  }
};

/// In a kernel: this block's rows of tensors like `model`.
class RowPasses {
 public:
  using Chunk = std::function<Tile(const Tensor&)>;

  RowPasses(const Tensor& model, RowChunks chunks)
      : model_(model), chunks_(chunks), type_(working_type(model.dtype())) {
    if (chunks.is_whole) require(model.size(1) <= chunks.cols);
    index_ = grid({ceil_div(model.size(0), chunks.rows)})[0];
  }

  const Tile& index() const { return index_; }

  /// The sums along the rows of what `term` makes of each chunk.
  Tile total(const std::function<Tile(const Chunk&)>& term) {
    Tile sums = zeros({chunks_.rows, 1}, type_);
    each_chunk([&](const Tile& k) { sums += sum(term([&](const Tensor& x) { return read(x, k); }), 1).fill(0); });
    return sums;
  }

  void write(const Tensor& out, const std::function<Tile(const Chunk&)>& value) {
    each_chunk([&](const Tile& k) {
      store(out.tile({chunks_.rows, chunks_.cols}, {index_, k}), value([&](const Tensor& x) { return read(x, k); }));
    });
  }

 private:
  void each_chunk(const std::function<void(const Tile&)>& body) const {
    along_chunks(ceil_div(model_.size(1), chunks_.cols), chunks_.is_whole, body);
  }

  /// `x` is a matrix, or one row for all. Whole rows are loaded only once.
  Tile read(const Tensor& x, const Tile& k) {
    if (auto kept = kept_.find(&x); kept != kept_.end()) return kept->second;
    Tile chunk =
        load(x.rank() == 1 ? x.tile({chunks_.cols}, {k}) : x.tile({chunks_.rows, chunks_.cols}, {index_, k})).to(type_);
    if (chunks_.is_whole) kept_.emplace(&x, chunk);
    return chunk;
  }

  Tensor model_;
  RowChunks chunks_;
  DType type_;
  Tile index_;
  std::map<const Tensor*, Tile> kept_;
};

void softmax_backward_kernel(Tensor y, Tensor g, Tensor dx, RowChunks chunks) {
  for (const Tensor& other : {g, dx}) require_same_shape(y, other);
  RowPasses rows(y, chunks);
  Tile mean = rows.total([&](auto& chunk) { return chunk(y) * chunk(g); });
  rows.write(dx, [&](auto& chunk) { return chunk(y) * (chunk(g) - mean); });
}

/// `moments` gets each row's scale, and then its mean if it `centres`, for the weight's gradient.
void norm_backward_kernel(Tensor x, Tensor g, const MaybeTensor& weight, Tile eps, bool centres, Tensor dx,
                          const MaybeTensor& moments, RowChunks chunks) {
  for (const Tensor& other : {g, dx}) require_same_shape(x, other);
  if (weight) require(weight->size(0) == x.size(1));
  RowPasses rows(x, chunks);
  auto mean_of = [&](auto term) { return rows.total(term) / x.size(1); };
  auto weighted = [&](auto& chunk) { return weight ? chunk(g) * chunk(*weight) : chunk(g); };
  Tile none = zeros({chunks.rows, 1}, working_type(x.dtype()));
  Tile mean = none, shift = none;
  if (centres) {
    // As in the forward pass, so that a constant row has exactly its own value as its mean.
    Tile pivot = stop_gradient(load(x.tile({chunks.rows, 1}, {rows.index(), 0})).to(none.dtype()).fill(0));
    mean = pivot + mean_of([&](auto& chunk) { return chunk(x) - pivot; });
    shift = mean_of(weighted);
  }
  auto centred = [&](auto& chunk) { return centres ? chunk(x) - mean : chunk(x); };
  Tile scale = rsqrt(mean_of([&](auto& chunk) { return centred(chunk) * centred(chunk); }) + eps);
  Tile slope = mean_of([&](auto& chunk) { return weighted(chunk) * centred(chunk); }) * scale * scale;
  rows.write(dx, [&](auto& chunk) { return (weighted(chunk) - shift - centred(chunk) * slope) * scale; });
  if (moments)
    store(moments->tile({chunks.rows, centres ? 2 : 1}, {rows.index(), 0}), centres ? join({scale, mean}, 1) : scale);
}

/// `dweight` and `dbias` have a row for each share of the rows.
void norm_parameters_kernel(Tensor x, Tensor g, Tensor moments, bool centres, const MaybeTensor& dweight,
                            const MaybeTensor& dbias, int64_t rows, int64_t cols) {
  require_same_shape(x, g);
  require(moments.size(0) == x.size(0) && moments.size(1) == (centres ? 2 : 1));
  const Tensor& model = dweight ? *dweight : *dbias;
  auto [part, j] = grid(model.tiles({1, cols}), {.blocks = 1});
  auto X = x.tiles({rows, cols}), G = g.tiles({rows, cols}), Moments = moments.tiles({rows, 1});
  Tile weight_sums = zeros({1, cols}, moments.dtype()), bias_sums = weight_sums;
  for (Tile k : range(X.count(0) * part / model.size(0), X.count(0) * (part + 1) / model.size(0))) {
    Tile above = load(G(k, j)), centred = centres ? load(X(k, j)) - load(Moments(k, 1)) : load(X(k, j));
    weight_sums += sum(centred * load(Moments(k, 0)) * above, 0);
    bias_sums += sum(above, 0);
  }
  if (dweight) store(dweight->tile({1, cols}, {part, j}), weight_sums);
  if (dbias) store(dbias->tile({1, cols}, {part, j}), bias_sums);
}

/// The derived gradient sums the parameters' gradients as it goes, where the kernels here read `x` and `g` again. That
/// pays once those have outgrown L2, if the sums fit in registers. It is slow for long rows that no vector divides.
bool is_faster_derived(const Array& x, RowChunks chunks) {
  int64_t row_bytes = x.size(1) * size_of(x.dtype());
  return x.size(0) * row_bytes >= 32 << 20 && chunks.is_whole && row_bytes <= 32 << 10 &&
         (row_bytes % 16 == 0 || chunks.cols <= 1024);
}

}  // namespace

void softmax_backward(const Array& y, const Array& g, const Array& dx, const Stream& stream) {
  static const Kernel kernel(softmax_backward_kernel, "softmax_backward");
  kernel.on(stream)(y, g, dx, RowChunks::of(y));
}

void softmax_second(const Array& y, const Array& g, const Array& of_dx, bool repeatable, const Array& dy,
                    const Array& dg, const Stream& stream) {
  static const Derived backward(Kernel(softmax_backward_kernel, "softmax_backward"));
  backward.on(stream, repeatable)(WithGradient{y, dy}, WithGradient{g, dg}, seeded(of_dx, dy), RowChunks::of(y));
}

void norm_backward(const Array& x, const Array& g, const NormOptions& options, bool centres, const Array& dx,
                   const MaybeArray& dweight, const MaybeArray& dbias, const Stream& stream) {
  static const Kernel kernel(norm_backward_kernel, "norm_backward"),
      for_parameters(norm_parameters_kernel, "norm_parameters");
  RowChunks chunks = RowChunks::of(x);
  if (dweight && is_faster_derived(x, chunks))
    return derived_norm_backward(x, g, options, centres, {chunks.rows, chunks.cols}, dx, *dweight, dbias, stream);
  DType type = working_type(x.dtype());
  MaybeArray moments =
      dweight || dbias ? std::optional(scratch({x.size(0), centres ? 2 : 1}, type, x.device(), stream)) : std::nullopt;
  kernel.on(stream)(x, g, options.weight, options.eps, centres, dx, moments, chunks);
  if (!moments) return;
  // Where the columns alone can fill the card, no partial sums are needed.
  int64_t length = x.size(1), cols = covering(length, 32),
          rows = covering(x.size(0), 32768 / size_of(x.dtype()) / cols);
  int64_t parts = std::max<int64_t>(
      std::min(x.size(0) / (4 * rows), x.device().multiprocessors() * cols / std::max<int64_t>(length, 1)), 1);
  auto sums_for = [&](const MaybeArray& result) -> MaybeArray {
    if (!result) return std::nullopt;
    return parts == 1 ? result->broadcast_to({1, length}) : scratch({parts, length}, type, x.device(), stream);
  };
  MaybeArray weight_sums = sums_for(dweight), bias_sums = sums_for(dbias);
  for_parameters.on(stream)(x, g, *moments, centres, weight_sums, bias_sums, rows, cols);
  if (parts > 1 && dweight)
    sum_middle(weight_sums->broadcast_to({1, parts, length}), dweight->broadcast_to({1, length}), stream);
  if (parts > 1 && dbias)
    sum_middle(bias_sums->broadcast_to({1, parts, length}), dbias->broadcast_to({1, length}), stream);
}

void norm_second(const Array& x, const Array& g, const Array& of_dx, double eps, bool centres, bool repeatable,
                 const Array& dx, const Array& dg, const Stream& stream) {
  static const Derived backward(Kernel(norm_backward_kernel, "norm_backward"));
  backward.on(stream, repeatable)(WithGradient{x, dx}, WithGradient{g, dg}, std::nullopt, eps, centres,
                                  seeded(of_dx, dx), std::nullopt, RowChunks::of(x));
}

}  // namespace tegula::ops
