// Whether views share memory. Both tests are conservative: they may wrongly say yes, but only for unusual strides.
// Ahead-of-time libraries hold a copy of this file: see views.h.
#pragma once

#include "runtime/views.h"

namespace tegula::runtime {

/// Searches for a count for each term, from 0 to its `most`, such that the sum of count times stride is a given number.
class SumSearch {
 public:
  template <class View>
  void add_view(const View& view) {
    add_term(1, view.element_bytes - 1);
    for (int axis = 0; axis < view.rank; ++axis)
      add_term(magnitude(view.strides[axis]) * view.element_bytes, view.sizes[axis] - 1);
  }

  /// With the terms from `first` on.
  bool reaches(int64_t sum, int first = 0) {
    if (first == count_) return sum == 0;
    auto [stride, most] = terms_[first];
    int64_t rest = 0;
    for (int smaller = first + 1; smaller < count_; ++smaller) rest += terms_[smaller].stride * terms_[smaller].most;
    int64_t least = sum > rest ? (sum - rest + stride - 1) / stride : 0;
    for (int64_t count = least; count <= most && count <= sum / stride; ++count) {
      if (--steps_left_ < 0 || reaches(sum - count * stride, first + 1)) return true;
    }
    return false;
  }

 private:
  void add_term(int64_t stride, int64_t most) {
    if (stride == 0 || most <= 0) return;
    int place = 0;
    while (place < count_ && terms_[place].stride > stride) ++place;
    if (place == count_ || terms_[place].stride != stride) {
      for (int moved = count_++; moved > place; --moved) terms_[moved] = terms_[moved - 1];
      terms_[place] = {stride, 0};
    }
    terms_[place].most += most;
  }

  struct Term {
    int64_t stride, most;
  };
  /// By falling stride. There is room for each axis of two views, and one more term for the bytes within an element.
  Term terms_[2 * ir::max_rank + 1] = {};
  int count_ = 0, steps_left_ = 100'000;
};

/// Views that interleave without touching, such as two halves of each row, do not overlap.
template <class View>
bool overlap(const View& a, const View& b) {
  if (a.begin == a.end || b.begin == b.end) return false;
  auto address_of = [](const View& view, int64_t offset) {
    return reinterpret_cast<int64_t>(view.data) + offset * view.element_bytes;
  };
  int64_t distance = address_of(b, b.end) - 1 - address_of(a, a.begin);
  if (distance < 0 || address_of(a, a.end) <= address_of(b, b.begin)) return false;
  // They meet if steps up from a's lowest byte and steps down from b's highest cover the distance.
  SumSearch search;
  search.add_view(a);
  search.add_view(b);
  return search.reaches(distance);
}

/// Whether two elements of one view are the same memory.
template <class View>
bool overlaps_itself(const View& view) {
  if (view.begin == view.end) return false;
  // Each axis must step past everything that the axes of smaller stride span.
  for (int axis = 0; axis < view.rank; ++axis) {
    int64_t stride = magnitude(view.strides[axis]), span = 0;
    for (int other = 0; other < view.rank; ++other) {
      int64_t other_stride = magnitude(view.strides[other]);
      if (other != axis && other_stride <= stride) span += other_stride * (view.sizes[other] - 1);
    }
    if (view.sizes[axis] > 1 && stride <= span) return true;
  }
  return false;
}

}  // namespace tegula::runtime
