// The shipped operations. Each comes in two forms: one returns a new row-major array, and one writes into `out`,
// which may have any strides. `out` must not overlap an input, except where that is stated. Beyond a little `scratch`,
// that form allocates nothing.
#pragma once

#include <optional>

#include "tegula/array.h"
#include "tegula/stream.h"

namespace tegula::ops {

/// a + b, of one element type, broadcast as in NumPy. `out` may be `a` or `b`.
Array add(const Array& a, const Array& b, const Stream& stream = {});
void add(const Array& a, const Array& b, const Array& out, const Stream& stream = {});

/// Swaps the last two axes.
Array transpose(const Array& x, const Stream& stream = {});
void transpose(const Array& x, const Array& out, const Stream& stream = {});

/// Interpolates between the corners of a cube: `feats` (N,8,F) and `points` (N,3) give (N,F). With (u,v,w) =
/// (point + 1) / 2, corner 4i + 2j + k has the weight (i ? u : 1-u)(j ? v : 1-v)(k ? w : 1-w). Points outside [-1,1]
/// extrapolate. `points` has the type of `feats`, or is f32 when that is a 16-bit float. `out` may be `points`.
Array trilinear(const Array& feats, const Array& points, const Stream& stream = {});
void trilinear(const Array& feats, const Array& points, const Array& out, const Stream& stream = {});

/// Over the last axis. `out` may be `x`.
Array softmax(const Array& x, const Stream& stream = {});
void softmax(const Array& x, const Array& out, const Stream& stream = {});

/// Over the last axis, in x's type: floats accumulate in at least f32, and integers wrap. `out` may be `x`.
Array cumsum(const Array& x, const Stream& stream = {});
void cumsum(const Array& x, const Array& out, const Stream& stream = {});

/// What lies outside a sampled volume.
enum class Padding : uint8_t { zeros, border, reflection };

/// `cubic` is for images only, and is Keys's cubic convolution with a = -0.75. `nearest` rounds ties to even.
enum class Interpolation : uint8_t { linear, nearest, cubic };

struct SampleOptions {
  Padding padding = Padding::zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, and not their outer edges.
  bool align_corners = false;
  Interpolation interpolation = Interpolation::linear;
  bool operator==(const SampleOptions&) const = default;
};

/// Interpolation, as PyTorch's function of this name: `x` (N,C,H,W) at `points` (N,P,2), or `x` (N,C,D,H,W) at
/// `points` (N,P,3), gives (N,C,P). A point's first coordinate is along W. Coordinates are worked out in at least f32.
Array grid_sample(const Array& x, const Array& points, SampleOptions options = {}, const Stream& stream = {});
void grid_sample(const Array& x, const Array& points, SampleOptions options, const Array& out,
                 const Stream& stream = {});

struct MatmulOptions {
  /// One element for each column of the result.
  std::optional<Array> bias = {};
  /// See `DotOptions`.
  bool tf32 = false;
};

/// a @ b + bias, for `a` (...,M,K) and `b` (...,K,N) whose batches broadcast. They have one type, or are both 8-bit
/// floats. The result has that type too, but is bf16 for 8-bit floats and i32 for i8; for floats, `out` may be any
/// float type. A small result with a long K takes a few megabytes of `scratch`.
Array matmul(const Array& a, const Array& b, const MatmulOptions& options = {}, const Stream& stream = {});
void matmul(const Array& a, const Array& b, const MatmulOptions& options, const Array& out, const Stream& stream = {});

struct AttentionOptions {
  /// Whether query i sees only the keys up to i.
  bool causal = false;
  /// By default, 1 / sqrt(D).
  std::optional<double> scale = {};
  /// Moves the `causal` diagonal so that the last query sees the last key, as when the earlier keys come from a cache.
  bool from_bottom_right = false;
  /// Broadcasts to (B,H,L,S). Bools say which keys a query sees. Floats are added to the scaled scores.
  std::optional<Array> mask = {};
  /// The chance that a weight is dropped. It needs `seeds`, (B,H) of i64: a head's seed alone decides which ones are.
  double dropout = 0;
  std::optional<Array> seeds = {};
  /// For sequences that are packed end to end along L and S: sequence n is the rows from starts[n] up to starts[n + 1],
  /// and its queries see only its own keys. They are i32 or i64, and `key_starts` is `query_starts` by default.
  std::optional<Array> query_starts = {}, key_starts = {};
  /// A second result, (B,H,L) in f32, or in f64 for f64: the logarithm of each softmax's divisor.
  std::optional<Array> log_sum_exp = {};
};

/// softmax(q @ k^T * scale) @ v, for `q` (B,H,L,D), `k` (B,G,S,D) and `v` (B,G,S,E) of one float type, with D and E up
/// to 256. Each H / G neighbouring heads of `q` share one of `k` and `v`. A query that sees no key gives 0. Few
/// queries against many keys take a few megabytes of `scratch`.
Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options = {},
                const Stream& stream = {});
void attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options, const Array& out,
               const Stream& stream = {});

struct CrossEntropyOptions {
  /// A row with this target has a loss of 0.
  int64_t ignore_index = -100;
  /// The share of each target that is spread evenly over all the classes.
  double label_smoothing = 0;
};

/// The loss of each row of `logits` (N,C), for the classes `targets` (N). The result is (N) in f32, or in f64 for f64.
/// A target that is neither a class nor ignored stops the kernel, as `assert_that` does.
Array cross_entropy(const Array& logits, const Array& targets, CrossEntropyOptions options = {},
                    const Stream& stream = {});
void cross_entropy(const Array& logits, const Array& targets, CrossEntropyOptions options, const Array& out,
                   const Stream& stream = {});

struct NormOptions {
  /// One float for each element of a row.
  std::optional<Array> weight = {}, bias = {};
  double eps = 1e-5;
};

/// x / sqrt(mean(x^2) + eps) * weight + bias, over the last axis. `out` may be `x`.
Array rms_norm(const Array& x, const NormOptions& options = {}, const Stream& stream = {});
void rms_norm(const Array& x, const NormOptions& options, const Array& out, const Stream& stream = {});

/// The same, of x - mean(x).
Array layer_norm(const Array& x, const NormOptions& options = {}, const Stream& stream = {});
void layer_norm(const Array& x, const NormOptions& options, const Array& out, const Stream& stream = {});

}  // namespace tegula::ops
