// What the operations' host functions share: checking arguments, and choosing tiles.
#pragma once

#include <string>
#include <vector>

#include "tegula/tegula.h"

namespace tegula::ops {

using MaybeTensor = std::optional<Tensor>;

/// Throws "operation: problem".
[[noreturn]] void refuse(const char* operation, const std::string& problem);
void check_float(const char* operation, const char* name, const Array& array);
void check_output(const char* operation, const Array& out, DType dtype, const Shape& shape);

struct NamedInput {
  const char* name;
  const Array& array;
};
/// For an operation whose blocks read what other blocks write if it works in place.
void check_apart(const char* operation, const Array& out, std::initializer_list<NamedInput> inputs);

/// The type in which to compute with elements of this one.
inline DType working_type(DType dtype) { return dtype == f64 ? f64 : f32; }

/// The elements in a thread's widest access.
inline int64_t vector_elements(DType dtype) { return 16 / size_of(dtype); }

/// Whether a kernel is worth compiling for just one of this array's sizes. Small calls often come in many sizes.
inline bool is_worth_own_kernel(const Array& x) { return x.element_count() >= 1 << 18; }

/// Views of `arrays` for a kernel that may visit elements in any order: broadcast to the last array's shape, with the
/// axes in its memory order, and as few of them as the strides allow, but at least one. The last `kept` axes stay.
std::vector<Array> with_fewest_axes(std::initializer_list<const Array*> arrays, int kept = 0);

/// The power of two that covers `size`, but at most `limit`.
int64_t covering(int64_t size, int64_t limit);

/// In a kernel.
void require_same_shape(const Tensor& a, const Tensor& b);

/// In a kernel: calls `body` for each index below `count`, with no loop if the host knows that there is only one.
void along_chunks(const Tile& count, bool is_one, const std::function<void(const Tile&)>& body);

/// Widens `tile` towards `shape`, last axis first, until it has `elements`.
Shape grown(Shape tile, const Shape& shape, int64_t elements);

}  // namespace tegula::ops
