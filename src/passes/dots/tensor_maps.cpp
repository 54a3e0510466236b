// A matrix at an offset that varies, such as one of a batch, gets a third axis whose steps are 16 bytes.
#include "passes/dots/rings.h"

namespace tegula::passes {

using namespace ir;

namespace {

bool has_offset(const Builder& builder, const Box& box) { return builder.function.constant(box.offset) != Number{}; }
int64_t vector_elements(const Builder& builder, const Box& box) {
  return vector_bytes / size_of(builder.function.dtype(box.memory));
}

}  // namespace

Value add_tensor_map(Builder& builder, const Box& box, int64_t row_bytes, int64_t rows) {
  const Box::Axis& outer = box.axes[1 - box.inner];
  Values operands{box.memory, box.axes[box.inner].size, outer.size, outer.stride};
  Shape attributes{row_bytes, row_bytes / size_of(builder.function.dtype(box.memory)), rows};
  if (has_offset(builder, box)) {
    operands.insert(operands.end() - 1, builder.integer(narrow_limit));
    operands.push_back(builder.integer(vector_elements(builder, box)));
    attributes.push_back(1);
  }
  return builder.append(Code::tensor_map, operands, attributes, {{boolean}}).result();
}

Values box_coordinates(Builder& builder, const Box& box, int64_t along_row, Value rows_down) {
  auto clamped = [&](Value value) {
    return builder.apply(Code::max, builder.apply(Code::min, value, narrow_limit), -narrow_limit);
  };
  // A tensor map cannot be empty, so then too the box is put far outside.
  Value exists = box.valid;
  for (const Box::Axis& axis : box.axes)
    exists = builder.both(exists, builder.apply(Code::less, {builder.integer(0), axis.size}));
  Value row = builder.select(exists, clamped(box.axes[1 - box.inner].origin), builder.integer(narrow_limit));
  Values at{builder.apply(Code::add, clamped(box.axes[box.inner].origin), along_row), builder.add(row, rows_down)};
  if (has_offset(builder, box))
    at.push_back(clamped(
        builder.apply(Code::shift_right, box.offset, std::countr_zero<uint64_t>(vector_elements(builder, box)))));
  for (Value& coordinate : at) coordinate = builder.cast(coordinate, i32);
  return at;
}

}  // namespace tegula::passes
