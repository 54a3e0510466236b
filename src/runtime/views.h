// Questions about the views that a kernel is called with. A `View` has the fields of an `ir::ArgumentValue`.
// Ahead-of-time libraries hold a copy of this file, so it keeps to C++17 and uses nothing of the standard library.
#pragma once

#include "ir/signature.h"

namespace tegula::runtime {

inline int64_t magnitude(int64_t number) { return number < 0 ? -number : number; }

template <class View>
bool is_same_view(const View& a, const View& b) {
  if (a.data != b.data || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.sizes[axis] != b.sizes[axis] || a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

/// What a program must allow for, to be given a certain view.
struct Demands {
  /// As in `ir::ArgumentTraits` and `ir::Signature`.
  bool descends = false, is_huge = false, is_wide = false;
};

template <class View>
Demands demands_of(const View& view) {
  Demands demands;
  int64_t largest = view.end - view.begin;
  for (int axis = 0; axis < view.rank; ++axis) {
    int64_t size = view.sizes[axis], stride = view.strides[axis];
    if (size > largest) largest = size;
    if (magnitude(stride) > largest) largest = magnitude(stride);
    if (stride < 0) demands.descends = true;
    if (size >= ir::narrow_limit) demands.is_huge = true;
  }
  if (largest >= ir::narrow_limit * ir::vector_bytes / view.element_bytes) demands.is_huge = true;
  demands.is_wide = largest >= ir::narrow_limit;
  return demands;
}

}  // namespace tegula::runtime
