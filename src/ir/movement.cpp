#include "ir/movement.h"

#include "support/numbers.h"

namespace tegula::ir {

Value source_of(const OpData& movement) {
  ensure(is_movement(movement.code), "this operation is no movement");
  return movement.operands.front();
}

int source_axis(const OpData& movement, int axis) {
  return movement.code == Code::permute ? static_cast<int>(movement.as<Permute>().axes[axis]) : axis;
}

int64_t start_along(const OpData& movement, int axis) {
  if (movement.code != Code::slice) return 0;
  auto slice = movement.as<Slice>();
  return slice.axis == axis ? slice.start : 0;
}

std::vector<std::pair<int, int64_t>> unfolded_axes(const Unfold& unfold) {
  std::vector<std::pair<int, int64_t>> axes;
  for (int axis = 0; axis < std::ssize(unfold.steps); ++axis) {
    if (unfold.steps[axis] > 0) axes.emplace_back(axis, unfold.steps[axis]);
    axes.emplace_back(axis, 1);
  }
  return axes;
}

Shape source_coordinates(const Function& function, const Op& movement, const Shape& coordinates) {
  const Shape& from = function.shape(source_of(movement));
  if (movement.code == Code::reshape)
    return coordinates_of(dot_product(coordinates, dense_strides(function.shape(movement.result()))), from);
  if (movement.code == Code::permute) return permuted(coordinates, inverse_permutation(movement.as<Permute>().axes));
  Shape source(from.size());
  if (movement.code == Code::unfold) {
    const int64_t* next = coordinates.data();
    for (auto [axis, step] : unfolded_axes(movement.as<Unfold>())) source[axis] += step * *next++;
    return source;
  }
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    bool repeats = movement.code == Code::broadcast && from[axis] == 1;
    source[axis] = repeats ? 0 : coordinates[axis] + start_along(movement, axis);
  }
  return source;
}

bool is_pin(const OpData& op) { return op.code == Code::convert && op.as<Convert>().pinned != Digits{}; }

}  // namespace tegula::ir
