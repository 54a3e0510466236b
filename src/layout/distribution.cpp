#include "layout/distribution.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace tegula {
namespace {

/// Appends a digit that steps through a group's elements, cut where it passes from one of the new axes to the next.
bool append_cut(int64_t extent, int64_t step, const std::vector<int>& axes, const Shape& shape,
                std::vector<Digit>& digits) {
  for (size_t i = axes.size(); i-- > 1;) {
    int64_t length = shape[axes[i]];
    if (step % length == 0) {
      step /= length;
      continue;
    }
    if (length % (step * extent) == 0) {
      digits.push_back({extent, axes[i], step});
      return true;
    }
    if (length % step != 0 || extent % (length / step) != 0) return false;
    digits.push_back({length / step, axes[i], step});
    extent /= length / step;
    step = 1;
  }
  digits.push_back({extent, axes[0], step});
  return true;
}

}  // namespace

std::vector<Digit> merged(const std::vector<Digit>& digits) {
  std::vector<Digit> result;
  for (const Digit& digit : digits) {
    if (digit.extent == 1) continue;
    if (!result.empty() && result.back().axis == digit.axis &&
        result.back().extent * result.back().stride == digit.stride) {
      result.back().extent *= digit.extent;
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

Distribution::Distribution(Shape shape, const Digits& digits) : shape_(std::move(shape)) {
  for (Level level : all_levels) digits_[level] = merged(digits[level]);
  check();
}

void Distribution::check() const {
  ensure(count(Level::lanes) == warp_size, "a distribution has 32 lanes");
  for (const Digit& digit : digits_[Level::registers]) ensure(!digit.copies(), "registers hold no copies");
  std::vector<Digit> all;
  for (Level level : all_levels) all.insert(all.end(), digits_[level].begin(), digits_[level].end());
  std::sort(all.begin(), all.end(), [](const Digit& a, const Digit& b) { return a.stride < b.stride; });
  Shape covered(shape_.size(), 1);
  for (const Digit& digit : all) {
    if (digit.copies()) continue;
    ensure(digit.stride == covered.at(digit.axis), "an axis's digits form a mixed-radix number");
    covered[digit.axis] *= digit.extent;
  }
  for (size_t axis = 0; axis < shape_.size(); ++axis) ensure(covered[axis] >= shape_[axis], "digits cover the tile");
}

Distribution Distribution::everywhere(const Shape& shape, int warps, int blocks) {
  Digits digits;
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;)
    digits[Level::registers].push_back({shape[axis], axis, 1});
  digits[Level::lanes] = {{warp_size}};
  digits[Level::warps] = {{warps}};
  digits[Level::blocks] = {{blocks}};
  return {shape, digits};
}

int64_t Distribution::count(Level level) const {
  int64_t total = 1;
  for (const Digit& digit : digits_[level]) total *= digit.extent;
  return total;
}

int64_t Distribution::parts(Level level, int axis) const {
  int64_t total = 1;
  for (const Digit& digit : digits_[level]) total *= digit.axis == axis ? digit.extent : 1;
  return total;
}

int64_t Distribution::padded_extent(int axis) const {
  int64_t total = 1;
  for (Level level : all_levels) total *= parts(level, axis);
  return total;
}

int64_t Distribution::thread_span(int axis) const {
  int64_t span = 1;
  for (Level level : thread_levels) {
    for (const Digit& digit : digits_[level]) {
      if (digit.axis == axis) span = std::max(span, digit.extent * digit.stride);
    }
  }
  return span;
}

bool Distribution::has_copies() const { return padded_extent(Digit::no_axis) > 1; }

Shape Distribution::coordinates(const Holder& holder) const {
  Shape result(shape_.size());
  for (Level level : all_levels) {
    int64_t index = holder[level];
    for (const Digit& digit : digits_[level]) {
      if (!digit.copies()) result[digit.axis] += index % digit.extent * digit.stride;
      index /= digit.extent;
    }
  }
  return result;
}

Holder Distribution::holder(const Shape& coordinates, const Holder& near) const {
  Holder result;
  for (Level level : all_levels) {
    int64_t weight = 1;
    for (const Digit& digit : digits_[level]) {
      int64_t steps = digit.copies() ? near[level] / weight : coordinates[digit.axis] / digit.stride;
      result[level] += steps % digit.extent * weight;
      weight *= digit.extent;
    }
  }
  return result;
}

bool Distribution::contains(const Shape& coordinates) const {
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (coordinates[axis] < 0 || coordinates[axis] >= shape_[axis]) return false;
  }
  return true;
}

Distribution Distribution::permuted(const Shape& order) const {
  Shape new_axis = inverse_permutation(order);
  Digits digits = digits_;
  for (std::vector<Digit>& level : digits.values) {
    for (Digit& digit : level) digit.axis = digit.copies() ? digit.axis : static_cast<int>(new_axis[digit.axis]);
  }
  return {tegula::permuted(shape_, order), digits};
}

Distribution Distribution::collapsed(int axis) const {
  Digits digits = digits_;
  for (Level level : all_levels) {
    for (Digit& digit : digits[level]) {
      if (digit.axis == axis) digit = {level == Level::registers ? 1 : digit.extent};
    }
  }
  Shape shape = shape_;
  shape[axis] = 1;
  return {shape, digits};
}

Distribution Distribution::reduced_below(Level level, int axis) const {
  Digits digits = collapsed(axis).digits_;
  Shape shape = shape_;
  shape[axis] = 1;
  for (Level each : all_levels) {
    if (each < level) continue;
    for (Digit& digit : digits[each] = digits_[each]) {
      if (digit.axis != axis) continue;
      digit.stride = shape[axis];
      shape[axis] *= digit.extent;
    }
  }
  return {shape, digits};
}

std::optional<Distribution> Distribution::resized(int axis, int64_t extent) const {
  int64_t span = thread_span(axis);
  if (span > extent) return std::nullopt;
  Digits digits = digits_;
  std::vector<Digit>& registers = digits[Level::registers];
  auto above_threads = [&](const Digit& digit) { return digit.axis == axis && digit.stride >= span; };
  auto position = std::find_if(registers.begin(), registers.end(), above_threads) - registers.begin();
  std::erase_if(registers, above_threads);
  registers.insert(registers.begin() + position, {ceil_div(extent, span), axis, span});
  Shape shape = shape_;
  shape[axis] = extent;
  return Distribution(shape, digits);
}

std::optional<Distribution> Distribution::reshaped(const Shape& shape) const {
  std::vector<AxisGroup> groups = reshape_groups(shape_, shape);
  std::vector<const AxisGroup*> group_of(shape_.size());
  Shape steps(shape_.size());
  for (const AxisGroup& group : groups) {
    int64_t step = 1;
    for (size_t i = group.from.size(); i-- > 0;) {
      int axis = group.from[i];
      if (i > 0 && padded_extent(axis) != shape_[axis]) return std::nullopt;
      group_of[axis] = &group;
      steps[axis] = step;
      step *= shape_[axis];
    }
  }
  Digits digits;
  for (Level level : all_levels) {
    for (const Digit& digit : digits_[level]) {
      if (digit.copies()) {
        digits[level].push_back(digit);
      } else if (group_of[digit.axis] == nullptr || !append_cut(digit.extent, digit.stride * steps[digit.axis],
                                                                group_of[digit.axis]->to, shape, digits[level])) {
        return std::nullopt;
      }
    }
  }
  return Distribution(shape, digits);
}

std::string to_string(const Digits& digits) {
  static constexpr PerLevel<const char*> names{{"registers", "lanes", "warps", "blocks"}};
  std::vector<std::string> levels;
  for (Level level : all_levels) {
    std::vector<std::string> extents, strides;
    for (const Digit& digit : digits[level]) {
      extents.push_back(cat(digit.extent));
      strides.push_back(digit.copies() ? "0" : cat(digit.stride, '@', digit.axis));
    }
    if (extents.size() == 1) levels.push_back(cat(names[level], ' ', extents[0], ':', strides[0]));
    if (extents.size() > 1) {
      levels.push_back(cat(names[level], " (", joined(extents, ","), "):(", joined(strides, ","), ')'));
    }
  }
  return joined(levels, " ");
}

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int i = 0, j = 0;
  int64_t from_count = 1, to_count = 1;
  while (true) {
    while (i < std::ssize(from) && from[i] == 1) ++i;
    while (j < std::ssize(to) && to[j] == 1) ++j;
    if (i == std::ssize(from) && j == std::ssize(to)) return groups;
    if (from_count == to_count) groups.emplace_back();
    if (from_count <= to_count) {
      groups.back().from.push_back(i);
      from_count *= from[i++];
    } else {
      groups.back().to.push_back(j);
      to_count *= to[j++];
    }
  }
}

}  // namespace tegula
