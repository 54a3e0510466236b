#include "runtime/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <map>

namespace tegula::runtime {
namespace {

using ir::ArgumentValue;

/// Looks for counts, each from 0 to its term's most, whose sum of count times stride is a given number.
class SumSearch {
 public:
  void add_term(int64_t stride, int64_t most) {
    if (stride != 0 && most > 0) terms_[std::abs(stride)] += most;
  }

  void add_view(const ArgumentValue& view) {
    add_term(1, view.element_bytes - 1);
    for (int axis = 0; axis < view.rank; ++axis)
      add_term(view.strides[axis] * view.element_bytes, view.sizes[axis] - 1);
  }

  bool reaches(int64_t sum) { return reaches(sum, terms_.begin()); }

 private:
  using Terms = std::map<int64_t, int64_t, std::greater<>>;

  bool reaches(int64_t sum, Terms::const_iterator term) {
    if (term == terms_.end()) return sum == 0;
    auto [stride, most] = *term++;
    int64_t rest = 0;
    for (auto smaller = term; smaller != terms_.end(); ++smaller) rest += smaller->first * smaller->second;
    for (int64_t count = std::max<int64_t>(ceil_div(sum - rest, stride), 0); count <= std::min(most, sum / stride);
         ++count) {
      if (--steps_left_ < 0 || reaches(sum - count * stride, term)) return true;
    }
    return false;
  }

  Terms terms_;
  int steps_left_ = 100'000;
};

int64_t address_of(const ArgumentValue& view, int64_t offset) {
  return reinterpret_cast<int64_t>(view.data) + offset * view.element_bytes;
}

}  // namespace

bool overlap(const ArgumentValue& a, const ArgumentValue& b) {
  if (a.begin == a.end || b.begin == b.end) return false;
  int64_t distance = address_of(b, b.end) - 1 - address_of(a, a.begin);
  if (distance < 0 || address_of(a, a.end) <= address_of(b, b.begin)) return false;
  // They meet if steps up from a's lowest byte and steps down from b's highest cover the distance.
  SumSearch search;
  search.add_view(a);
  search.add_view(b);
  return search.reaches(distance);
}

bool overlaps_itself(const ArgumentValue& view) {
  if (view.begin == view.end) return false;
  // Each axis must step past everything that the axes of smaller stride span.
  for (int axis = 0; axis < view.rank; ++axis) {
    int64_t stride = std::abs(view.strides[axis]), span = 0;
    for (int other = 0; other < view.rank; ++other) {
      int64_t other_stride = std::abs(view.strides[other]);
      if (other != axis && other_stride <= stride) span += other_stride * (view.sizes[other] - 1);
    }
    if (view.sizes[axis] > 1 && stride <= span) return true;
  }
  return false;
}

}  // namespace tegula::runtime
