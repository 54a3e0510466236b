#include "cpu/view_data.h"

#include "ir/views.h"

namespace tegula::cpu {
namespace {

using namespace ir;

/// A coordinate far outside may overflow. Its element is absent then, so the sum may wrap.
int64_t stepped(int64_t offset, int64_t coordinate, int64_t stride) {
  return static_cast<int64_t>(static_cast<uint64_t>(offset) + static_cast<uint64_t>(coordinate) * stride);
}

class ViewReader {
 public:
  ViewReader(const Op& op, const Shape& shape, const std::vector<TileData>& values)
      : view_(op.as<View>()), values_(values), result_(shape) {
    for (Number& element : result_.elements) element.bits = view_.offset ? integer(view_.offset) : 0;
    for (Value operand : op.operands) {
      if (values[operand.id].shape.empty()) result_.intersect(values[operand.id]);
    }
  }

  TileData window() {
    for (int64_t place : dropped_axes(view_)) add_axis(place, coordinate(place), Flag::past_edge);
    for (size_t axis = 0; axis < view_.axes.size(); ++axis) add_window_axis(axis);
    return std::move(result_);
  }

  /// `outside` is the flag of an element that lies outside the bounds.
  TileData gather(Flag outside) {
    for (int64_t place = 0; place < std::ssize(view_.coordinates); ++place) add_axis(place, coordinate(place), outside);
    return std::move(result_);
  }

 private:
  int64_t integer(Value scalar) const { return values_[scalar.id].elements[0].bits; }
  const TileData& coordinate(int64_t place) const { return values_[view_.coordinates[place].id]; }

  /// Moves each element by its coordinate along one of the argument's axes. `coordinates` broadcast.
  void add_axis(int64_t place, TileData coordinates, Flag outside) {
    int64_t low = integer(view_.lows[place]), high = integer(view_.highs[place]);
    TileData inside(coordinates.shape);
    for (size_t i = 0; i < inside.elements.size(); ++i)
      inside.elements[i].bits = coordinates.elements[i].bits >= low && coordinates.elements[i].bits < high ? 1 : 0;
    coordinates = restricted(std::move(coordinates), inside, outside);
    bool is_scalar = coordinates.shape.empty();
    if (!is_scalar) coordinates = moved(coordinates, Broadcast{}, result_.shape);
    result_.intersect(coordinates);
    for (size_t i = 0; i < result_.elements.size(); ++i) {
      int64_t& offset = result_.elements[i].bits;
      offset = stepped(offset, coordinates.elements[is_scalar ? 0 : i].bits, integer(view_.strides[place]));
    }
  }

  void add_window_axis(size_t axis) {
    int64_t place = view_.axes[axis], origin = integer(view_.coordinates[place]);
    Shape along(result_.shape.size());
    along[axis] = 1;
    std::vector<int64_t> steps = offsets_of(result_.shape, along);
    int64_t stride = integer(view_.strides[place]);
    for (size_t i = 0; i < steps.size(); ++i)
      result_.elements[i].bits = stepped(stepped(result_.elements[i].bits, origin, stride), steps[i], stride);
    for (int64_t step = 0; step < result_.shape[axis]; ++step) {
      // Subtract the step from the bounds: adding it to the origin could overflow.
      bool is_inside = origin >= integer(view_.lows[place]) - step && origin < integer(view_.highs[place]) - step;
      result_.present_along[axis].push_back(is_inside ? Flag::present : Flag::past_edge);
    }
  }

  View view_;
  const std::vector<TileData>& values_;
  TileData result_;
};

}  // namespace

TileData view_data(const Op& op, const Shape& shape, const std::vector<TileData>& values) {
  if (op.code == Code::pointers) {
    auto pointers = op.as<Pointers>();
    return restricted(values[pointers.offsets.id], values[pointers.mask.id], Flag::past_edge);
  }
  ViewReader reader(op, shape, values);
  if (op.code == Code::window) return reader.window();
  return reader.gather(op.code == Code::element ? Flag::present : Flag::not_gathered);
}

}  // namespace tegula::cpu
