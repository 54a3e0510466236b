// TMA stores and `cp.async` loads: copies between global and shared memory that bypass registers, where alignment
// allows.
#include "ir/parameters.h"
#include "ir/ranges.h"
#include "ir/tma.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"
#include "passes/analysis/access_pattern.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The TMA epilogue. Each warp writes its 16 rows one panel at a time, alternating between two buffers so that it can
/// fill one while TMA reads the other. One lane issues each TMA store.
void store_by_panels(Lowering& lowering, const Op& op, const TmaWindow& window) {
  auto store = op.as<Store>();
  Builder& builder = lowering.builder;
  Distribution held = lowering.source.distribution(store.data);
  Values elements = lowering.elements(store.data, held);
  TileInShared staging(lowering, store.buffers);
  const SharedFormat& format = staging.format;
  int64_t warps_down = held.parts(Level::warps, 0), width = held.shape()[1] / held.parts(Level::warps, 1);
  int64_t per_panel = format.panel_width() / 2, panels = held.registers() / per_panel;
  Value map = add_tensor_map(builder, window, format.row_bytes, slab_rows), warp = lowering.warp(),
        lane = lowering.lane();
  TmaWindow own = window;
  own.origins[0] =
      builder.add(window.origins[0], builder.apply(Code::multiply, lowering.digit_of(warp, 1, warps_down), slab_rows));
  own.origins[1] = builder.add(window.origins[1],
                               builder.apply(Code::multiply, builder.apply(Code::divide, warp, warps_down), width));
  for (int64_t panel = 0; panel < panels; ++panel) {
    staging.start = builder.apply(
        Code::multiply, builder.apply(Code::add, builder.apply(Code::multiply, warp, 2), panel % 2), format.elements());
    // Wait until TMA has read this buffer. With an odd number of panels, the previous tile's last store used the same
    // buffer as this tile's first, so then no store may be pending.
    builder.append(Wait{Queue::tma_stores, panel == 0 && panels % 2 != 0 ? 0 : 1});
    builder.fence(Code::warp_barrier);
    for (int64_t column = 0; column < format.panel_width(); column += 16) {
      Value across =
          builder.apply(Code::add, builder.apply(Code::multiply, builder.apply(Code::divide, lane, 16), 8), column);
      Sum place = staging.place(builder, {builder.apply(Code::remainder, lane, 16), across});
      auto first = elements.begin() + panel * per_panel + column / 2;
      Write write{staging.buffer,      place.base,
                  builder.truth(true), builder.pack({first, first + 8}),
                  place.offset,        lowering.access_numbers.at(&op)};
      builder.append({Code::stmatrix, write});
    }
    // Make every lane's writes visible to TMA, which reads through the async proxy.
    builder.fence(Code::proxy_fence);
    builder.fence(Code::warp_barrier);
    Shape corner = held.coordinates({{panel * per_panel}});
    Value leads = builder.define(Elect{}, {boolean});
    Values at = tma_coordinates(builder, own, corner[1], builder.integer(corner[0]));
    builder.append(TmaStore{window.memory, staging.buffer, staging.start, leads, map, at});
    builder.append(Commit{Queue::tma_stores});
  }
}

}  // namespace

void lower_tma_store(Lowering& lowering, const Op& op) {
  auto window = lowering.output.definition<TmaWindow>(lowering.scalar(op.as<Store>().tma));
  lowering.builder.branch(window.usable, [&](bool is_usable) {
    if (is_usable) {
      store_by_panels(lowering, op, window);
    } else {
      lower_access(lowering, op);
    }
    return Values{};
  });
}

void lower_copy_in(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  const Function& output = lowering.output;
  auto copy = op.as<CopyIn>();
  TileInShared tile(lowering, copy.tile);
  Distribution shares(tile.format.shape, copy.layout);
  Value memory = lowering.scalar(copy.memory), owns = lowering.owns(shares);
  Values offsets = lowering.elements(copy.offsets, shares), masks = lowering.elements(copy.mask, shares);
  int element_bytes = size_of(tile.format.dtype);
  auto place = [&](int index) { return tile.place(builder, lowering.coordinates(shares, index)); };
  auto is_vector = [&](int first, int width) {
    bool holds = first + width <= shares.registers() && divisor(output.range(offsets[first])) >= width &&
                 place(first).offset % width == 0 && divisor(output.range(place(first).base)) >= width;
    for (int i = 1; holds && i < width; ++i) {
      holds = offsets[first + i] == builder.apply(Code::add, offsets[first], i) && masks[first + i] == masks[first] &&
              place(first + i).base == place(first).base && place(first + i).offset == place(first).offset + i;
    }
    return holds;
  };
  // `cp.async` moves at least 4 bytes. Narrower accesses go through registers, with the writes deferred so that all the
  // reads are in flight together.
  std::vector<Write> writes;
  int widest = 0;
  for (int index = 0, width = 0; index < shares.registers(); index += width) {
    for (width = max_vector_width(output, memory); width > 1 && !is_vector(index, width);) width /= 2;
    widest = std::max(widest, width * element_bytes);
    Sum to = place(index);
    Value takes_part = lowering.without_padding(owns, shares, index);
    if (width * element_bytes >= 4) {
      builder.append(CpAsync{tile.buffer, builder.apply(Code::add, to.base, to.offset), takes_part, memory,
                             offsets[index], masks[index], width * element_bytes});
      continue;
    }
    Type type{tile.format.dtype, width == 1 ? Shape{} : Shape{width}};
    Value read =
        builder.define({Code::read, Read{memory, offsets[index], builder.both(takes_part, masks[index])}}, type);
    writes.push_back({tile.buffer, to.base, takes_part, read, to.offset});
  }
  for (const Write& write : writes) builder.append({Code::write, write});
  if (widest == vector_bytes || shares.registers() * element_bytes < vector_bytes) return;
  AccessPattern pattern{tile.format.shape, lowering.contiguity[copy.offsets.id], element_bytes, max_vector_width(output, memory)};
  lowering.output.remark(op.where, "this load ", pattern.why_narrow(widest),
                         widest < 4 ? ". That is too narrow for cp.async, so it passes through registers" : "");
}

}  // namespace tegula::passes
