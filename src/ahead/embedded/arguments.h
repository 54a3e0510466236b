// Part of every ahead-of-time library: reads a call's tensors, and matches them with what a program assumes.

using namespace tegula;

static __thread const char* last_error = "";

static int fail(int code, const char* reason) {
  last_error = reason;
  return code;
}

constexpr int64_t most_elements = ir::wide_limit / 16;

/// A tensor, or a scalar's bits.
struct Argument {
  int64_t number;
  char* data;
  int rank, element_bytes;
  int64_t sizes[ir::max_rank], strides[ir::max_rank];
  /// The offsets of the lowest element and of one past the highest.
  int64_t begin, end;
};

static bool read_tensor(Argument& to, const tegula_tensor* from, int dtype, int rank, int element_bytes) {
  if (from == nullptr || from->dtype != dtype || from->rank != rank) return false;
  to = {0, static_cast<char*>(from->data), rank, element_bytes, {}, {}, 0, 1};
  bool is_empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t size = to.sizes[axis] = from->sizes[axis], reach = 0;
    if (size < 0 || size > most_elements) return false;
    is_empty = is_empty || size == 0;
    to.strides[axis] = size > 1 ? from->strides[axis] : 0;
    if (__builtin_mul_overflow(to.strides[axis], size - 1, &reach) || reach < -most_elements || reach > most_elements)
      return false;
    (reach < 0 ? to.begin : to.end) += reach;
  }
  if (is_empty) to.begin = to.end = 0;
  return is_empty || (to.data != nullptr && reinterpret_cast<uintptr_t>(to.data) % element_bytes == 0);
}

/// What one program assumes of a tensor: ir::ArgumentTraits.
struct Assumed {
  enum Kind { any, zero, unit, packed };
  int alignment;
  runtime::Demands allowed;
  struct {
    int kind, stride_divisor, size_divisor;
  } axes[ir::max_rank];
};

/// Whether `x` meets the program's assumptions. A stride that is never used is first set to what the program expects.
[[maybe_unused]] static bool conform(Argument& x, const Assumed& assumed) {
  bool holds = reinterpret_cast<uintptr_t>(x.data) % assumed.alignment == 0 || x.begin == x.end;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    auto [kind, stride_divisor, size_divisor] = assumed.axes[axis];
    int64_t size = x.sizes[axis], &stride = x.strides[axis], expected = kind == Assumed::unit ? 1 : 0;
    if (kind == Assumed::packed && __builtin_mul_overflow(x.sizes[axis + 1], x.strides[axis + 1], &expected))
      return false;
    if (size == 1 || x.begin == x.end) stride = expected;
    holds = holds && (kind == Assumed::any || stride == expected) && stride % stride_divisor == 0 &&
            size % size_divisor == 0;
  }
  auto [descends, is_huge, is_wide] = runtime::demands_of(x);
  return holds && (!descends || assumed.allowed.descends) && (!is_huge || assumed.allowed.is_huge) &&
         (!is_wide || assumed.allowed.is_wide);
}
