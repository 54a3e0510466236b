#include "ir/shared_format.h"

#include "support/numbers.h"

namespace tegula::ir {

SharedFormat SharedFormat::of(const Function& function, Value tile) {
  auto from = [&](const auto& form) {
    return SharedFormat{function.dtype(tile), function.shape(tile), form.inner, form.row_bytes};
  };
  if (auto view = function.match<TransposedTile>(tile)) return of(function, view->tile).transposed();
  if (auto load = function.match<AsyncLoad>(tile)) return from(*load);
  if (auto copy = function.match<ToShared>(tile)) return from(*copy);
  return from(function.definition<SharedTile>(tile));
}

SharedFormat SharedFormat::fitted(DType dtype, const Shape& shape, int inner) {
  int64_t row_bytes = power_of_two_in(shape[inner] * size_of(dtype), most_row_bytes);
  bool swizzles = row_bytes >= least_row_bytes && shape[1 - inner] % swizzle_rows == 0;
  return {dtype, shape, inner, swizzles ? row_bytes : 0};
}

int64_t SharedFormat::elements() const { return round_up(product(shape), alignment() / size_of(dtype)); }

Value SharedFormat::row_start(Builder& builder, const Values& at) const {
  if (row_bytes == 0) return builder.apply(Code::multiply, at[1 - inner], shape[inner]);
  Value panel = builder.apply(Code::divide, at[inner], panel_width());
  Value row = builder.add(builder.apply(Code::multiply, panel, rows()), at[1 - inner]);
  return builder.apply(Code::multiply, row, panel_width());
}

Value SharedFormat::unswizzled_offset(Builder& builder, const Values& at) const {
  Value start = row_start(builder, at);
  return builder.add(start, row_bytes == 0 ? at[inner] : builder.apply(Code::remainder, at[inner], panel_width()));
}

// The XOR is applied to the column alone. A swizzle of the whole offset would hide its constant parts, which lowering
// needs in order to find vectors and displacements.
Value SharedFormat::offset(Builder& builder, const Values& at) const {
  if (row_bytes == 0) return unswizzled_offset(builder, at);
  Value turn = builder.apply(Code::remainder, builder.apply(Code::divide, at[1 - inner], most_row_bytes / row_bytes),
                             row_bytes / vector_bytes);
  Value column = builder.apply(Code::remainder, at[inner], panel_width());
  Value flips = builder.apply(Code::multiply, turn, vector_bytes / size_of(dtype));
  Value swizzled = builder.apply(Code::bit_xor, {column, flips});
  return builder.add(row_start(builder, at), swizzled);
}

Value SharedFormat::offsets(Builder& builder, const Shape& part) const {
  Values at{builder.along(builder.iota(part[0]), 0, part), builder.along(builder.iota(part[1]), 1, part)};
  return builder.broadcast(offset(builder, at), part);
}

Value add_tile_buffer(Builder& builder, const SharedFormat& format, Sharing sharing, int64_t count) {
  Type type{format.dtype, {count * format.elements()}, Space::shared};
  return builder.define(SharedBuffer{.sharing = sharing, .alignment = format.alignment()}, type);
}

}  // namespace tegula::ir
