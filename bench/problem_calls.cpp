#include "problem_calls.h"

#include <algorithm>
#include <cctype>
#include <random>

#include "measure.h"
#include "reference.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

ops::NormOptions norm_options(const Arrays& x) { return {x[1], x.size() > 3 ? std::optional(x[2]) : std::nullopt}; }

std::vector<double> expected_of(const Problem& problem, const Arrays& x) {
  const std::string& name = problem.operation;
  if (name == "add") return reference::add(x[0], x[1]);
  if (name == "transpose") return reference::transpose(x[0]);
  if (name == "trilinear") return reference::trilinear(x[0], x[1]);
  if (name == "softmax") return reference::softmax(x[0]);
  if (name == "cumsum") return reference::cumsum(x[0]);
  if (name == "cross_entropy") return reference::cross_entropy(x[0], x[1]);
  if (name == "grid_sample") return reference::grid_sample(x[0], x[1]);
  if (name == "matmul") return reference::matmul(x[0], x[1]);
  if (name == "attention") return reference::attention(x[0], x[1], x[2], {.causal = problem.option == "causal"});
  return reference::norm(x[0], norm_options(x), name == "layer_norm");
}

Array random_classes(int64_t count, int64_t classes) {
  std::mt19937 engine(1);
  std::vector<int64_t> targets(count);
  for (int64_t& target : targets) target = static_cast<int64_t>(engine()) % classes;
  return Array::from(targets, {count}, i64, Device::cuda());
}

/// A small corner of the arrays that is a whole problem: the first, or the last.
Arrays corner_of(const Problem& problem, Arrays arrays, bool is_last) {
  int64_t side = arrays.back().size(-1) > 65536 && std::isupper(problem.views.back().axes.back()) != 0 ? 1 : 12;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string& letters = problem.views[i].axes;
    for (int axis = 0; axis < std::ssize(letters); ++axis) {
      char letter = letters[axis];
      if (std::islower(letter) == 0) continue;
      int64_t size = arrays[i].size(axis), length = std::min(letter == 'b' || letter == 'h' ? 1 : side, size);
      // What a causal query sees depends on its place.
      bool stays_first = letter == 'l' && problem.option == "causal";
      arrays[i] = arrays[i].narrow(axis, is_last && !stays_first ? size - length : 0, length);
    }
    if (arrays[i].strides() != dense_strides(arrays[i].shape())) arrays[i] = packed_copy(arrays[i]);
  }
  return arrays;
}

}  // namespace

void run_problem(const Problem& problem, const Arrays& x, const Stream& stream) {
  const std::string& name = problem.operation;
  if (name == "add") ops::add(x[0], x[1], x[2], stream);
  if (name == "transpose") ops::transpose(x[0], x[1], stream);
  if (name == "trilinear") ops::trilinear(x[0], x[1], x[2], stream);
  if (name == "softmax") ops::softmax(x[0], x[1], stream);
  if (name == "cumsum") ops::cumsum(x[0], x[1], stream);
  if (name == "rms_norm") ops::rms_norm(x[0], norm_options(x), x.back(), stream);
  if (name == "layer_norm") ops::layer_norm(x[0], norm_options(x), x.back(), stream);
  if (name == "cross_entropy") ops::cross_entropy(x[0], x[1], {}, x[2], stream);
  if (name == "grid_sample") ops::grid_sample(x[0], x[1], {}, x[2], stream);
  if (name == "matmul") ops::matmul(x[0], x[1], {.tf32 = problem.option == "tf32"}, x[2], stream);
  if (name == "attention") ops::attention(x[0], x[1], x[2], {.causal = problem.option == "causal"}, x[3], stream);
}

void check_corners(const Problem& problem, const Arrays& arrays, const char* who) {
  for (bool is_last : {false, true}) {
    Arrays corner = corner_of(problem, arrays, is_last);
    double error = reference::error_of(corner.back(), expected_of(problem, corner));
    // The sums have thousands of terms, or millions.
    DType dtype = corner.back().dtype();
    double allowed = 16 * reference::tolerance(problem.option == "tf32" ? f16 : dtype);
    // A long softmax is subnormal in f16.
    if (problem.operation == "softmax" && dtype == f16)
      allowed += 0x1p-25 * static_cast<double>(corner.back().size(-1));
    // Coordinates are worked out in f32.
    if (problem.operation == "grid_sample") allowed += 1e-3;
    // Such a loss is in f32, but its exponentials are only as precise as 16-bit logits need.
    if (problem.operation == "cross_entropy") allowed += 1e-5;
    if (!(error <= allowed)) fail(who, " is wrong for ", problem.name(), ": its error is ", fixed(error, 6));
  }
}

Arrays arrays_for(const Problem& problem, uint32_t seed) {
  Arrays arrays;
  for (const View& view : problem.views) {
    if (!is_float(view.dtype)) {
      arrays.push_back(random_classes(view.shape[0], problem.views[0].shape[1]));
      continue;
    }
    int64_t span = 1;
    for (size_t axis = 0; axis < view.shape.size(); ++axis) span += (view.shape[axis] - 1) * view.strides[axis];
    arrays.push_back(random_array({span}, view.dtype, 8 * seed + arrays.size()).as_strided(view.shape, view.strides));
  }
  return arrays;
}

}  // namespace tegula::bench
