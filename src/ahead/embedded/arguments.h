// Part of every ahead-of-time library: checks a call's tensors, as runtime/call.cpp does. It needs no C++ runtime.

using namespace tegula;

static __thread const char* last_error = "";

static int fail(int code, const char* reason) {
  last_error = reason;
  return code;
}

constexpr int64_t narrow_limit = int64_t{1} << 30, most_elements = int64_t{1} << 52;

/// A tensor, or a scalar's bits.
struct Argument {
  int64_t number;
  char* data;
  int rank, element_bytes;
  int64_t sizes[8], strides[8];
  /// The offsets of the lowest element and of one past the highest.
  int64_t begin, end;
};

static int64_t magnitude(int64_t number) { return number < 0 ? -number : number; }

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

[[maybe_unused]] static bool is_same_view(const Argument& a, const Argument& b) {
  return a.data == b.data && memcmp(a.sizes, b.sizes, sizeof a.sizes) == 0 &&
         memcmp(a.strides, b.strides, sizeof a.strides) == 0;
}

/// By the ranges that they span, so views that interleave count too.
[[maybe_unused]] static bool overlap(const Argument& a, const Argument& b) {
  auto at = [](const Argument& x, int64_t offset) {
    return reinterpret_cast<intptr_t>(x.data) + offset * x.element_bytes;
  };
  return a.begin < a.end && b.begin < b.end && at(a, a.begin) < at(b, b.end) && at(b, b.begin) < at(a, a.end);
}

[[maybe_unused]] static bool overlaps_itself(const Argument& x) {
  for (int axis = 0; axis < x.rank && x.begin < x.end; ++axis) {
    int64_t stride = magnitude(x.strides[axis]), inside = 0;
    for (int other = 0; other < x.rank; ++other)
      inside += other != axis && magnitude(x.strides[other]) <= stride
                    ? magnitude(x.strides[other]) * (x.sizes[other] - 1)
                    : 0;
    if (x.sizes[axis] > 1 && stride <= inside) return true;
  }
  return false;
}

/// What one program assumes of a tensor: ir::ArgumentTraits.
struct Assumed {
  enum Kind { any, zero, unit, packed };
  int alignment;
  bool descends, is_huge, is_wide;
  struct {
    int kind, stride_divisor, size_divisor;
  } axes[8];
};

/// A stride along which no step is ever taken becomes what the program expects.
[[maybe_unused]] static bool conform(Argument& x, const Assumed& assumed) {
  int64_t largest = x.end - x.begin;
  bool holds = reinterpret_cast<uintptr_t>(x.data) % assumed.alignment == 0 || x.begin == x.end;
  for (int axis = x.rank - 1; axis >= 0; --axis) {
    auto [kind, stride_divisor, size_divisor] = assumed.axes[axis];
    int64_t size = x.sizes[axis], &stride = x.strides[axis], expected = kind == Assumed::unit ? 1 : 0;
    if (kind == Assumed::packed && __builtin_mul_overflow(x.sizes[axis + 1], x.strides[axis + 1], &expected))
      return false;
    if (size == 1 || x.begin == x.end) stride = expected;
    holds = holds && (kind == Assumed::any || stride == expected) && stride % stride_divisor == 0 &&
            size % size_divisor == 0 && (stride >= 0 || assumed.descends) && (size < narrow_limit || assumed.is_huge);
    largest = largest > magnitude(stride) ? largest : magnitude(stride);
  }
  return holds && (largest < narrow_limit || assumed.is_wide) &&
         (largest < narrow_limit * 16 / x.element_bytes || assumed.is_huge);
}
