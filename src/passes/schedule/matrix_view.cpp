#include "passes/schedule/matrix_view.h"

#include <algorithm>
#include <numeric>

#include "ir/movement.h"
#include "support/numbers.h"

namespace tegula::passes {

using namespace ir;

void MatrixView::add(OpData movement, const Shape& to) {
  steps_.push_back({std::move(movement), shape_, to});
  shape_ = to;
}

MatrixView MatrixView::leading_to(const Function& function, Value matrix) {
  const Op& op = *function[matrix].definition;
  if (op.code == Code::load) return MatrixView(function.shape(matrix));
  MatrixView view = leading_to(function, source_of(op));
  view.add(op, function.shape(matrix));
  return view;
}

MatrixView MatrixView::of(const AccessPattern& pattern, const Contiguity& mask) {
  MatrixView view(pattern.shape);
  if (pattern.shape.empty()) {
    view.add(Broadcast{}, {1, 1});
    return view;
  }
  auto repeats = [](const Contiguity& tile, int axis) { return tile.axes[axis].stride == 0 ? tile.axes[axis].run : 1; };
  for (int axis = 0; axis < std::ssize(pattern.shape); ++axis) {
    int64_t run = mask.axes.empty() ? repeats(pattern.offsets, axis)
                                    : std::gcd(repeats(pattern.offsets, axis), repeats(mask, axis));
    if (run == 1) continue;
    Shape shorter = view.shape_;
    shorter[axis] /= run;
    Shape runs = shorter;
    runs.insert(runs.begin() + axis + 1, run);
    view.add(Reshape{}, runs);
    runs[axis + 1] = 1;
    view.add(Slice{{}, axis + 1}, runs);
    view.add(Reshape{}, shorter);
  }
  std::vector<int> by_stride = pattern.axes_by_stride();
  Shape order(by_stride.rbegin(), by_stride.rend());
  view.add(Permute{{}, order}, permuted(view.shape_, order));
  view.add(Reshape{}, {product(view.shape_) / view.shape_.back(), view.shape_.back()});
  return view;
}

Value MatrixView::to_matrix(Builder& builder, Value tile) const {
  tile = builder.broadcast(tile, loaded_);
  for (const Step& step : steps_) tile = builder.move(step.movement.with({tile}), step.to);
  return tile;
}

Value MatrixView::from_matrix(Builder& builder, Value matrix) const {
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (step->movement.code == Code::permute) {
      matrix = builder.move(Permute{matrix, inverse_permutation(step->movement.as<Permute>().axes)}, step->from);
    } else {
      matrix = step->movement.code == Code::slice ? builder.broadcast(matrix, step->from)
                                                  : builder.reshape(matrix, step->from);
    }
  }
  return matrix;
}

std::optional<std::array<Shape, 2>> MatrixView::merged_axes() const {
  std::vector<Shape> axes;
  for (int64_t axis = 0; axis < std::ssize(loaded_); ++axis) axes.push_back(loaded_[axis] > 1 ? Shape{axis} : Shape{});
  for (const auto& [movement, from, to] : steps_) {
    if (movement.code != Code::permute && movement.code != Code::reshape) return std::nullopt;
    std::vector<Shape> moved(to.size());
    for (int axis = 0; movement.code == Code::permute && axis < std::ssize(to); ++axis)
      moved[axis] = axes[source_axis(movement, axis)];
    for (const AxisGroup& group :
         movement.code == Code::reshape ? reshape_groups(from, to) : std::vector<AxisGroup>{}) {
      if (group.to.size() > 1) return std::nullopt;
      Shape& merged = moved[group.to[0]];
      for (int axis : group.from) merged.insert(merged.begin(), axes[axis].begin(), axes[axis].end());
    }
    axes = moved;
  }
  return std::array{axes[0], axes[1]};
}

}  // namespace tegula::passes
