#include "ir/views.h"

#include <algorithm>

#include "ir/access.h"

namespace tegula::ir {

Shape dropped_axes(const View& view) {
  Shape dropped;
  for (int64_t place = 0; place < std::ssize(view.coordinates); ++place) {
    if (std::count(view.axes.begin(), view.axes.end(), place) == 0) dropped.push_back(place);
  }
  return dropped;
}

Value memory_of_view(const Function& function, Value view) {
  std::optional<Pointers> pointers = function.match<Pointers>(view);
  return pointers ? pointers->memory : function.definition<View>(view).memory;
}

Value memory_of_access(const Function& function, const Op& access) {
  return memory_of_view(function, accessed_memory(access));
}

std::set<Value> written_memories(const Function& function) {
  std::set<Value> written;
  walk(function.body, [&](const Op& op) {
    if (effect_of(op.code) == Effect::writes) written.insert(memory_of_access(function, op));
  });
  return written;
}

std::optional<int> only_long_axis(const Shape& shape) {
  auto is_long = [](int64_t extent) { return extent > 1; };
  if (std::count_if(shape.begin(), shape.end(), is_long) != 1) return std::nullopt;
  return static_cast<int>(std::find_if(shape.begin(), shape.end(), is_long) - shape.begin());
}

}  // namespace tegula::ir
