#include "autodiff/boxes.h"

#include <algorithm>

#include "ir/movement.h"
#include "support/numbers.h"

namespace tegula::autodiff {
namespace {

using namespace ir;

/// Adds up the terms of one index.
class IndexReader {
 public:
  explicit IndexReader(const Function& function) : function_(function) {}

  /// `axes` has the view's axis for each of the value's. Returns whether it is a sum of scalars and `arange`s.
  bool add(Value value, const Shape& axes) {
    constexpr int most_steps = 64;
    const Shape& shape = function_.shape(value);
    if (shape.empty()) return add_scalar(value);
    const Op* op = function_[value].definition;
    if (op == nullptr || function_.dtype(value) != i64 || ++steps_ > most_steps) return false;
    if (op->code == Code::iota && shape[0] > 1) steps_along.push_back(axes[0]);
    if (op->code == Code::iota) return true;
    if (op->code == Code::add) return add(op->operands[0], axes) && add(op->operands[1], axes);
    if (op->code == Code::broadcast) return add(source_of(*op), axes);
    if (op->code != Code::reshape) return false;
    Value source = source_of(*op);
    Shape own(function_.shape(source).size());
    for (const AxisGroup& group : reshape_groups(function_.shape(source), shape)) {
      if (!group.intact()) return false;
      own[group.from[0]] = axes[group.to[0]];
    }
    return add(source, own);
  }

  Linear scalars;
  /// The tile's axes along which it goes up by 1.
  Shape steps_along;

 private:
  bool add_scalar(Value value) {
    Linear term = linear_coordinate(function_, value);
    scalars.constant += term.constant;
    for (auto [part, factor] : term.terms) scalars.terms[part] += factor;
    std::erase_if(scalars.terms, [](const auto& each) { return each.second == 0; });
    return true;
  }

  const Function& function_;
  int steps_ = 0;
};

}  // namespace

std::optional<std::vector<Side>> box_of(const Function& function, const Op& view) {
  const Shape& shape = function.shape(view.result());
  Shape axes(shape.size()), uses(shape.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis) axes[axis] = axis;
  std::vector<Side> sides;
  for (Value index : view.code == Code::pointers ? Values{view.as<Pointers>().offsets} : view.as<View>().coordinates) {
    IndexReader reader(function);
    if (!reader.add(index, axes) || reader.steps_along.size() > 1) return std::nullopt;
    sides.push_back({reader.scalars, reader.steps_along.empty() ? 1 : shape[reader.steps_along[0]]});
    for (int64_t axis : reader.steps_along) ++uses[axis];
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.code == Code::window) sides[view.as<View>().axes[axis]].extent = shape[axis];
    if (view.code != Code::window && shape[axis] > 1 && uses[axis] != 1) return std::nullopt;
  }
  return sides;
}

}  // namespace tegula::autodiff
