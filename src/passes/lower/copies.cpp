// Copies between global and shared memory that no register takes part in, where alignment allows.
#include "ir/facts.h"
#include "ir/parameters.h"
#include "passes/dots/rings.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Each warp writes 16 rows of one panel at a time to its two buffers in turn, and one lane hands them to the engine.
void store_by_panels(Lowering& lowering, const Op& op, const Box& box) {
  Builder& builder = lowering.builder;
  Distribution held = lowering.source.distribution(op.operands[3]);
  Values elements = lowering.elements(op.operands[3], held);
  SharedTile staging(lowering, op.operands[5]);
  const SharedFormat& format = staging.format;
  int64_t warps_down = held.parts(Level::warps, 0), width = held.shape()[1] / held.parts(Level::warps, 1);
  int64_t per_panel = format.panel_width() / 2, panels = held.registers() / per_panel,
          stores = static_cast<int>(Queue::box_stores);
  Value map = add_tensor_map(builder, box, format.row_bytes, slab_rows), warp = lowering.warp(), lane = lowering.lane();
  Box own = box;
  own.axes[0].origin =
      builder.add(box.axes[0].origin, builder.apply(Code::multiply, lowering.digit_of(warp, 1, warps_down), slab_rows));
  own.axes[1].origin = builder.add(box.axes[1].origin,
                                   builder.apply(Code::multiply, builder.apply(Code::divide, warp, warps_down), width));
  for (int64_t panel = 0; panel < panels; ++panel) {
    staging.start = builder.apply(
        Code::multiply, builder.apply(Code::add, builder.apply(Code::multiply, warp, 2), panel % 2), format.elements());
    builder.append(Code::wait, {}, {stores, panel == 0 && panels % 2 != 0 ? 0 : 1});
    builder.append(Code::warp_barrier, {});
    for (int64_t column = 0; column < format.panel_width(); column += 16) {
      Value across =
          builder.apply(Code::add, builder.apply(Code::multiply, builder.apply(Code::divide, lane, 16), 8), column);
      Sum place = staging.place(builder, {builder.apply(Code::remainder, lane, 16), across});
      auto first = elements.begin() + panel * per_panel + column / 2;
      builder.append(Code::write_matrices,
                     {staging.buffer, place.base, builder.truth(true), builder.pack({first, first + 8})},
                     {place.offset, lowering.access_numbers.at(&op)});
    }
    builder.append(Code::proxy_fence, {});
    builder.append(Code::warp_barrier, {});
    Shape corner = held.coordinates({{panel * per_panel}});
    Values operands{box.memory, staging.buffer, staging.start,
                    builder.append(Code::elect, {}, {}, {{boolean}}).result(), map};
    for (Value coordinate : box_coordinates(builder, own, corner[1], builder.integer(corner[0])))
      operands.push_back(coordinate);
    builder.append(Code::copy_box_out, operands);
    builder.append(Code::commit, {}, {stores});
  }
}

}  // namespace

void lower_box_store(Lowering& lowering, const Op& op) {
  Box box = Box::of(lowering.target, lowering.scalar(box_of(op)));
  lowering.builder.branch(box.usable, [&](bool is_usable) {
    is_usable ? store_by_panels(lowering, op, box) : lower_access(lowering, op);
    return Values{};
  });
}

void lower_copy_in(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  const Function& target = lowering.target;
  SharedTile tile(lowering, op.operands[3]);
  Distribution shares = Distribution::decoded(tile.format.shape, op.attributes);
  Value memory = lowering.scalar(op.operands[0]), owns = lowering.owns(shares);
  Values offsets = lowering.elements(op.operands[1], shares), masks = lowering.elements(op.operands[2], shares);
  int64_t element_bytes = size_of(tile.format.dtype);
  auto place = [&](int index) { return tile.place(builder, lowering.coordinates(shares, index)); };
  auto is_vector = [&](int first, int width) {
    bool holds = first + width <= shares.registers() && divisor(target.facts(offsets[first])) >= width &&
                 place(first).offset % width == 0 && divisor(target.facts(place(first).base)) >= width;
    for (int i = 1; holds && i < width; ++i) {
      holds = offsets[first + i] == builder.apply(Code::add, offsets[first], i) && masks[first + i] == masks[first] &&
              place(first + i).base == place(first).base && place(first + i).offset == place(first).offset + i;
    }
    return holds;
  };
  // What is too small for cp.async passes through registers, with all its reads in flight together.
  std::vector<std::pair<Values, int64_t>> writes;
  for (int index = 0, width = 0; index < shares.registers(); index += width) {
    for (width = max_vector_width(target, memory); width > 1 && !is_vector(index, width);) width /= 2;
    Sum to = place(index);
    Value takes_part = lowering.without_padding(owns, shares, index);
    if (width * element_bytes >= 4) {
      builder.append(
          Code::copy_async,
          {tile.buffer, builder.apply(Code::add, to.base, to.offset), takes_part, memory, offsets[index], masks[index]},
          {width * element_bytes});
      continue;
    }
    Type type{tile.format.dtype, width == 1 ? Shape{} : Shape{width}};
    Value read =
        builder.append(Code::read, {memory, offsets[index], builder.both(takes_part, masks[index])}, {0, -1}, {type})
            .result();
    writes.emplace_back(Values{tile.buffer, to.base, takes_part, read}, to.offset);
  }
  for (const auto& [operands, offset] : writes) builder.append(Code::write, operands, {offset, -1});
}

}  // namespace tegula::passes
