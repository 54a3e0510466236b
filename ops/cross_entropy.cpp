// Cross entropy reads its logits once, for their log-sum-exp. Its backward pass is then elementwise.
#include <cfloat>
#include <cmath>

#include "gradients.h"
#include "rows.h"

namespace tegula::ops {
namespace {

/// Into how many parts a long row may be cut, each for a block of its own.
constexpr int64_t most_parts = 32;

struct LogitTiling {
  int64_t rows, columns;
  /// Whether a tile holds whole rows.
  bool is_whole;
  /// Whether a tile is part of one row, whose tiles start at the 16-byte boundary before it, and so move in vectors.
  bool realigns;
  /// As in `RowTiling`.
  int64_t least_length = 0;
  int threads = 0;
  bool operator==(const LogitTiling&) const = default;

  /// In a kernel: tells the compiler what the tiling was chosen for.
  void require_fit(const Tensor& logits) const {
    if (is_whole) require(logits.size(1) <= columns);
    if (least_length > 0) require(logits.size(1) >= least_length);
    if (least_length == columns) require(logits.size(1) == columns);
  }

  static LogitTiling of(const Array& logits) {
    constexpr int64_t granule = 1024;
    int64_t classes = logits.size(1), vector = vector_elements(logits.dtype()), elements = 512 * vector;
    bool is_odd = logits.strides()[1] == 1 && logits.strides()[0] % vector != 0;
    if (classes <= 8192 && is_worth_own_kernel(logits)) {
      RowTiling snug = is_odd ? for_odd_rows(logits) : for_aligned_rows(logits);
      return {snug.tile[0], snug.tile[1], true, false, snug.least_length, snug.threads};
    }
    bool realigns = is_odd && classes > granule;
    int64_t reach = realigns ? classes + vector - 1 : classes, columns = covering(reach, elements);
    return {realigns ? 1 : std::max<int64_t>(elements / 2 / columns, 1), columns, !realigns && classes <= columns,
            realigns};
  }
};

/// In a kernel: the i-th rows of a matrix, in tiles along the classes.
class LogitTiles {
 public:
  LogitTiles(const Tensor& logits, const Tile& i, LogitTiling tiling)
      : i_(i), tiling_(tiling), origin_(tiling.realigns ? -logits[i].misalignment() : zeros({}, i64)) {}

  Tile count(const Tensor& x) const { return ceil_div(x.size(1) - origin_, tiling_.columns); }
  /// With `j` in 32 bits, the compiler knows that this cannot overflow, and so that it keeps its alignment.
  Tile first_class(const Tile& j) const { return origin_ + j.to(i32).to(i64) * tiling_.columns; }
  Window tile(const Tensor& x, const Tile& j) const {
    if (tiling_.realigns) return x[i_].unsqueeze(0).window({1, tiling_.columns}, {0, first_class(j)});
    return x.tile({tiling_.rows, tiling_.columns}, {i_, j});
  }
  /// The rows' elements of a vector, as a column.
  Window column(const Tensor& x) const { return x.unsqueeze(1).tile({tiling_.rows, 1}, {i_, 0}); }

 private:
  Tile i_;
  LogitTiling tiling_;
  Tile origin_;
};

/// The fast form's error is far below what rounding to 16 bits has already done to such logits.
Tile exp_for(const Tensor& logits, const Tile& x) { return size_of(logits.dtype()) <= 2 ? fast::exp(x) : exp(x); }

/// In a kernel: what the losses need to know of some of their rows' logits, as columns.
struct LogitSums {
  /// The largest, the sum of the weights relative to that, and for label smoothing the plain sum.
  Tile top, total, all;

  static LogitSums of(const Tensor& logits, const LogitTiles& tiles, const LogitTiling& t, const Tile& part,
                      const Tile& parts, bool smooths) {
    DType working = working_type(logits.dtype());
    // `top` starts finite, since the difference of two infinities is NaN.
    Tile top = full({t.rows, 1}, working == f64 ? -DBL_MAX : -FLT_MAX, working);
    Tile total = zeros({t.rows, 1}, working), all = zeros({t.rows, 1}, working);
    Tile first = tiles.count(logits) * part / parts, end = tiles.count(logits) * (part + 1) / parts;
    along_chunks(end - first, t.is_whole, [&](const Tile& j) {
      Tile x = load(tiles.tile(logits, first + j)).to(working), next = maximum(top, amax(x, 1));
      total = total * exp_for(logits, top - next) + sum(exp_for(logits, x - next), 1);
      if (smooths) all += sum(x, 1);
      top = next;
    });
    return {top, total, all};
  }

  /// From what `logit_sums_kernel` has stored.
  static LogitSums merged(const Tensor& logits, const Tensor& sums, const Tile& i, int64_t rows) {
    auto field = [&](int64_t number) { return load(sums[number].tile({rows, most_parts}, {i, 0})); };
    Tile top = amax(field(0), 1);
    return {top, sum(field(1) * exp_for(logits, field(0) - top), 1), sum(field(2), 1)};
  }
};

/// For rows that are too few to fill the card. `sums` is (3, rows, parts).
void logit_sums_kernel(Tensor logits, bool smooths, Tensor sums, LogitTiling t) {
  auto [i, part] = grid({ceil_div(logits.size(0), t.rows), sums.size(2)}, {.threads = t.threads});
  auto [top, total, all] = LogitSums::of(logits, LogitTiles(logits, i, t), t, part, sums.size(2), smooths);
  store(sums[0].tile({t.rows, 1}, {i, part}), top);
  store(sums[1].tile({t.rows, 1}, {i, part}), total);
  store(sums[2].tile({t.rows, 1}, {i, part}), all);
}

void cross_entropy_kernel(Tensor logits, Tensor targets, Tile ignore_index, Tile smoothing, bool smooths,
                          const MaybeTensor& sums, Tensor out, const MaybeTensor& log_sum_exp, LogitTiling t) {
  require(targets.size(0) == logits.size(0) && out.size(0) == logits.size(0));
  t.require_fit(logits);
  DType working = working_type(logits.dtype());
  auto [i] = grid({ceil_div(logits.size(0), t.rows)}, {.threads = t.threads});
  LogitTiles tiles(logits, i, t);
  Tile target = load(tiles.column(targets)).to(i64), is_ignored = target == ignore_index;
  auto [top, total, all] = sums ? LogitSums::merged(logits, *sums, i, t.rows)
                                : LogitSums::of(logits, tiles, t, zeros({}, i64), full({}, 1, i64), smooths);
  // The gather and the assertion wait for the targets to arrive. Any earlier, they would hold up the loads of the rows.
  Tile picked = load(logits.at(i * t.rows + arange(t.rows).unsqueeze(1), target)).fill(0).to(working);
  assert_that(is_ignored || (target >= 0 && target < logits.size(1)),
              "cross_entropy: a target is neither one of the classes nor ignore_index");
  Tile below_top = top - picked;
  if (smooths) below_top = lerp(below_top, top - all / logits.size(1).to(working), smoothing.to(working));
  store(tiles.column(out), where(is_ignored, 0, below_top + log(total)));
  if (log_sum_exp) store(tiles.column(*log_sum_exp), top + log(total));
}

void cross_entropy_backward_kernel(Tensor logits, Tensor targets, Tile ignore_index, Tile smoothing, Tensor log_sum_exp,
                                   Tensor g, Tensor dlogits, LogitTiling t) {
  require_same_shape(logits, dlogits);
  t.require_fit(logits);
  for (const Tensor& each : {targets, log_sum_exp, g}) require(each.size(0) == logits.size(0));
  DType working = working_type(logits.dtype());
  Tile reach = logits.size(1) + (t.realigns ? vector_elements(logits.dtype()) - 1 : 0);
  auto [i, j] = grid({ceil_div(logits.size(0), t.rows), ceil_div(reach, t.columns)}, {.threads = t.threads});
  // A load can be shifted into place, but a store cannot, so it is the gradient's rows that are realigned.
  LogitTiles tiles(dlogits, i, t);
  Tile x = load(tiles.tile(logits, j)).to(working), target = load(tiles.column(targets)).to(i64);
  Tile spread = smoothing.to(working) / logits.size(1).to(working);
  // In 32 bits, since this comparison is made for every element.
  Tile place = clamp(target - tiles.first_class(j), -1, t.columns).to(i32);
  Tile wanted = where(arange(t.columns).to(i32) == place, 1 - smoothing.to(working) + spread, spread);
  Tile slope = (exp_for(logits, x - load(tiles.column(log_sum_exp))) - wanted) * load(tiles.column(g));
  store(tiles.tile(dlogits, j), where(target == ignore_index, 0, slope));
}

void mean_kernel(Tensor losses, Tensor targets, Tile ignore_index, Tensor out) {
  require(targets.size(0) == losses.size(0));
  auto Losses = losses.tiles({2048}), Targets = targets.tiles({2048});
  Tile total = zeros({}, losses.dtype()), count = zeros({}, losses.dtype());
  for (Tile i : range(Losses.count(0))) {
    total += sum(load(Losses(i)));
    count += sum((load(Targets(i)) != ignore_index).to(losses.dtype()));
  }
  store(whole(out), total / count);
}

void check_classes(const Array& logits, const Array& targets, const CrossEntropyOptions& options) {
  check_float("cross_entropy", "logits", logits);
  if (logits.rank() != 2 || targets.shape() != Shape{logits.size(0)}) {
    refuse("cross_entropy", "the shapes must be (N,C) and (N), but logits is " + to_string(logits) +
                                " and targets is " + to_string(targets));
  }
  if (is_float(targets.dtype()) || targets.dtype() == boolean)
    refuse("cross_entropy", "targets must hold the classes' numbers, but is " + to_string(targets));
  bool is_a_share = options.label_smoothing >= 0 && options.label_smoothing <= 1;
  if (!is_a_share)
    refuse("cross_entropy", "label_smoothing must be from 0 to 1, but is " + std::to_string(options.label_smoothing));
}

}  // namespace

void cross_entropy_forward(const Array& logits, const Array& targets, CrossEntropyOptions options, const Array& out,
                           const MaybeArray& log_sum_exp, const Stream& stream) {
  static const Kernel kernel(cross_entropy_kernel, "cross_entropy"), of_parts(logit_sums_kernel, "logit_sums");
  check_classes(logits, targets, options);
  check_output("cross_entropy", out, working_type(logits.dtype()), targets.shape());
  check_apart("cross_entropy", out, {{"logits", logits}, {"targets", targets}});
  LogitTiling tiling = LogitTiling::of(logits);
  bool smooths = options.label_smoothing > 0;
  int64_t enough = logits.device().compiles_for_cpu() ? 16 : 32 * logits.device().multiprocessors();
  int64_t parts =
      std::min({enough / std::max<int64_t>(logits.size(0), 1), logits.size(1) / tiling.columns / 2, most_parts});
  MaybeArray sums;
  if (parts > 1) {
    sums = scratch({3, logits.size(0), parts}, out.dtype(), out.device(), stream);
    of_parts.on(stream)(logits, smooths, *sums, tiling);
  }
  kernel.on(stream)(logits, targets, options.ignore_index, options.label_smoothing, smooths, sums, out, log_sum_exp,
                    tiling);
}

void mean_of_losses(const Array& losses, const Array& targets, int64_t ignore_index, const Array& out,
                    const Stream& stream) {
  static const Kernel kernel(mean_kernel, "mean_of_losses");
  kernel.on(stream)(losses, targets, ignore_index, out);
}

void cross_entropy_backward(const Array& logits, const Array& targets, CrossEntropyOptions options,
                            const Array& log_sum_exp, const Array& g, const Array& dlogits, const Stream& stream) {
  static const Kernel kernel(cross_entropy_backward_kernel, "cross_entropy_backward");
  check_classes(logits, targets, options);
  kernel.on(stream)(logits, targets, options.ignore_index, options.label_smoothing, log_sum_exp, g, dlogits,
                    LogitTiling::of(dlogits));
}

void cross_entropy(const Array& logits, const Array& targets, CrossEntropyOptions options, const Array& out,
                   const Stream& stream) {
  cross_entropy_forward(logits, targets, options, out, std::nullopt, stream);
}

Array cross_entropy(const Array& logits, const Array& targets, CrossEntropyOptions options, const Stream& stream) {
  Array out = Array::empty(targets.shape(), working_type(logits.dtype()), logits.device());
  cross_entropy(logits, targets, options, out, stream);
  return out;
}

}  // namespace tegula::ops
