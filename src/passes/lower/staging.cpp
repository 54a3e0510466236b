// A dot's result on its way to shared memory, and out of it.
//
// In a `copy_out`, each warp writes its own slabs to shared memory one panel at a time, so no warp waits
// for another. It has two panels' room, and fills one while the other is being read.
#include <algorithm>

#include "ir/access.h"
#include "ir/tma.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Writes a warp's slabs of a tile that is in a dot's layout. See fragments.h for the order of their registers.
class SlabWriter {
 public:
  SlabWriter(Lowering& lowering, Value data, Value shared_tile)
      : held(lowering.source.distribution(data)),
        tile(lowering, shared_tile),
        lowering_(lowering),
        builder_(lowering.builder),
        elements_(lowering.elements(data, held)),
        across_(held.digits()[Level::registers][0].axis) {}

  /// Writes `count` registers from `first` on, which are some of one slab's columns, to `corner` of the tile. `number`
  /// is for the report.
  void write(int64_t first, int64_t count, Values corner, int number) {
    corner_ = std::move(corner);
    number_ = number;
    Values elements(elements_.begin() + first, elements_.begin() + first + count);
    if (size_of(tile.format.dtype) == 2) return write_matrices(elements);
    write_pairs(elements);
  }

  const Distribution held;
  TileInShared tile;

 private:
  Value times(Value value, int64_t factor) { return builder_.apply(Code::multiply, value, factor); }
  Value lane_digit(int64_t weight, int64_t extent) { return lowering_.digit_of(lowering_.lane(), weight, extent); }
  /// Whether the slab's rows are contiguous in memory, and not its columns.
  bool runs_across() const { return tile.format.inner == across_; }

  Write at(Value row, Value column, Value data) {
    Values at = corner_;
    at[across_] = builder_.add(at[across_], column);
    at[1 - across_] = builder_.add(at[1 - across_], row);
    Sum place = tile.place(builder_, at);
    return {tile.buffer, place.base, builder_.truth(true), data, place.offset, number_};
  }

  /// Each `stmatrix` takes 16 columns of the slab.
  void write_matrices(const Values& elements) {
    Value row = times(lane_digit(8, 2), 8), column = times(lane_digit(16, 2), 8);
    if (runs_across()) {
      row = lane_digit(1, 16);
    } else {
      column = builder_.add(column, lane_digit(1, 8));
    }
    for (int64_t first = 0; first < std::ssize(elements); first += 8) {
      Value data = builder_.pack({elements.begin() + first, elements.begin() + first + 8});
      Write write = at(row, builder_.apply(Code::add, column, 2 * first), data);
      write.transposes = !runs_across();
      builder_.append({Code::stmatrix, write});
    }
  }

  void write_pairs(const Values& elements) {
    // In 128-byte rows of 32-bit elements, the swizzle puts neighbouring rows' pairs in the same banks. So while even
    // rows write one group of 8 columns, odd rows write the group two further on or back.
    bool staggers = runs_across() && tile.format.row_bytes == most_row_bytes && size_of(tile.format.dtype) == 4;
    Value parity = staggers ? lane_digit(4, 2) : builder_.integer(0),
          is_odd = builder_.apply(Code::less, {builder_.integer(0), parity});
    for (int64_t first = 0; first < std::ssize(elements); first += 2) {
      Value row = builder_.apply(Code::add, lane_digit(4, 8), first / 2 % 2 * 8);
      Value group = builder_.apply(Code::bit_xor, times(parity, 16), first / 4 * 8);
      Value column = builder_.add(times(lane_digit(1, 4), 2), group);
      Values pair;
      for (int64_t i : {first, first + 1})
        pair.push_back(builder_.select(is_odd, elements[staggers ? i ^ 8 : i], elements[i]));
      if (runs_across()) builder_.append({Code::write, at(row, column, builder_.pack(pair))});
      for (int i = 0; !runs_across() && i < 2; ++i)
        builder_.append({Code::write, at(row, builder_.apply(Code::add, column, i), pair[i])});
    }
  }

  Lowering& lowering_;
  Builder& builder_;
  Values elements_, corner_;
  /// The tile's axis that the slabs' columns lie along. It is 0 if the tile is the transpose of a product.
  int across_;
  int number_ = from_no_tile;
};

/// A warp's two places in a staging buffer, through which its slabs pass one panel at a time.
class Panels : public SlabWriter {
 public:
  Panels(Lowering& lowering, Value data, Value staging) : SlabWriter(lowering, data, staging) {
    const Function& source = lowering.source;
    int64_t room = product(source.shape(underlying_memory(source, staging))) / (int64_t{2} * source.body.warps);
    Builder& builder = lowering.builder;
    Value first = builder.apply(Code::multiply, lowering.warp(), 2 * room);
    places_ = {first, builder.apply(Code::add, first, room)};
    corner_of_panel_ = Values(2, builder.integer(0));
  }

  int64_t registers_in_each() const { return product(tile.format.shape) / warp_size; }
  int64_t count() const { return held.registers() / registers_in_each(); }
  Value place_of(int64_t panel) const { return places_[panel % 2]; }

  /// Leaves `tile` at this panel.
  void write_panel(int64_t panel, int number) {
    tile.start = place_of(panel);
    write(panel * registers_in_each(), registers_in_each(), corner_of_panel_, number);
  }

 private:
  Values places_, corner_of_panel_;
};

/// The coordinates of the first element that this warp holds.
Values corner_of_warp(Lowering& lowering, const Distribution& held) {
  Builder& builder = lowering.builder;
  Values corner(2, builder.integer(0));
  int64_t weight = 1;
  for (const Digit& digit : held.digits()[Level::warps]) {
    Value steps = lowering.digit_of(lowering.warp(), weight, digit.extent);
    corner[digit.axis] = builder.add(corner[digit.axis], builder.apply(Code::multiply, steps, digit.stride));
    weight *= digit.extent;
  }
  return corner;
}

void store_by_tma(Lowering& lowering, const Op& op, TmaWindow window) {
  Builder& builder = lowering.builder;
  auto copy = op.as<CopyOut>();
  Panels panels(lowering, copy.data, copy.staging);
  const SharedFormat& format = panels.tile.format;
  Value map = add_tensor_map(builder, window, format, format.rows());
  Values corner = corner_of_warp(lowering, panels.held);
  for (int axis = 0; axis < 2; ++axis) window.origins[axis] = builder.add(window.origins[axis], corner[axis]);
  // A fence costs about as much as writing a panel, so panels that all have room at once share one.
  int64_t together = panels.count() <= 2 ? panels.count() : 1;
  for (int64_t first = 0; first < panels.count(); first += together) {
    // Wait until TMA has read the panels whose places these take: the last tile's, or the one before the last.
    if (first != 1) builder.append(Wait{Queue::tma_stores, first == 0 ? 0 : 1});
    builder.fence(Code::warp_barrier);
    for (int64_t panel = first; panel < first + together; ++panel)
      panels.write_panel(panel, lowering.access_numbers.at(&op));
    // Make every lane's writes visible to TMA, which reads through the async proxy.
    builder.fence(Code::proxy_fence);
    builder.fence(Code::warp_barrier);
    Value leads = builder.define(Elect{}, {boolean});
    for (int64_t panel = first; panel < first + together; ++panel) {
      Shape start = panels.held.coordinates({{panel * panels.registers_in_each()}});
      Values at = tma_coordinates(builder, window, builder.integer(start[format.inner]),
                                  builder.integer(start[1 - format.inner]));
      builder.append(TmaStore{window.memory, panels.tile.buffer, panels.place_of(panel), leads, map, at, copy.adds});
    }
    builder.append(Commit{Queue::tma_stores});
  }
}

}  // namespace

bool lower_matrix_store(Lowering& lowering, const Op& op) {
  const Function& source = lowering.source;
  auto store = op.as<Store>();
  if (source.defined_by(store.memory, Code::shared_tile) == nullptr || !lowering.target.tma ||
      source.schedule.blocks > 1)
    return false;
  Builder& builder = lowering.builder;
  Distribution held = source.distribution(store.data);
  SharedFormat format = SharedFormat::of(source, store.memory);
  int across = format.inner, down = 1 - across, bytes = size_of(format.dtype);
  // The registers must run through slabs of 16 rows, in the order that fragments.h gives them. An `stmatrix` takes 16
  // columns, and 32-bit elements are staggered within 32.
  const std::vector<Digit>&registers = held.digits()[Level::registers], &lanes = held.digits()[Level::lanes];
  bool is_matrices = registers.size() >= 3 && registers[0] == Digit{2, across, 1} &&
                     registers[1] == Digit{2, down, 8} &&
                     registers[2] == Digit{round_up(registers[2].extent, bytes == 2 ? 2 : 4), across, 8} &&
                     lanes == std::vector<Digit>{{4, across, 2}, {8, down, 1}};
  bool is_whole = held.shape() == format.shape && held.padded_extent(0) == held.shape()[0] &&
                  held.padded_extent(1) == held.shape()[1];
  if (!is_matrices || !is_whole || held.has_copies() || (bytes != 2 && bytes != 4)) return false;

  SlabWriter writer(lowering, store.data, store.memory);
  Values corner = corner_of_warp(lowering, held);
  int64_t slab = 4 * registers[2].extent;
  for (int64_t first = 0; first < held.registers(); first += slab) {
    Shape step = held.coordinates({{first}});
    writer.write(first, slab,
                 {builder.apply(Code::add, corner[0], step[0]), builder.apply(Code::add, corner[1], step[1])},
                 lowering.access_numbers.at(&op));
  }
  return true;
}

void lower_copy_out(Lowering& lowering, const Op& op) {
  with_tma_if_usable(
      lowering, op.as<CopyOut>().tma, [&](const TmaWindow& window) { store_by_tma(lowering, op, window); },
      [&] { lower_access(lowering, op); });
}

void lower_send(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  auto send = op.as<Send>();
  auto window = lowering.output.definition<TmaWindow>(lowering.scalar(send.tma));
  TileInShared tile(lowering, send.tile);
  const SharedFormat& format = tile.format;
  Value map = add_tensor_map(builder, window, format, format.rows());
  for (int64_t column = 0; column < format.shape[format.inner]; column += format.panel_width()) {
    Value offset = builder.apply(Code::add, tile.start, column * format.rows());
    Values at = tma_coordinates(builder, window, builder.integer(column), builder.integer(0));
    builder.append(TmaStore{window.memory, tile.buffer, offset, builder.truth(true), map, at, /*adds=*/true});
  }
}

void lower_convert_in_warp(Lowering& lowering, const Op& op) {
  Builder& builder = lowering.builder;
  auto [source, staging] = op.as<ConvertInWarp>();
  Panels panels(lowering, source, staging);
  const SharedFormat& format = panels.tile.format;
  int64_t width = vector_bytes / size_of(format.dtype), lanes_in_row = format.shape[format.inner] / width;
  if (!find_all(lowering.source.body, Code::copy_out).empty()) builder.append(Wait{Queue::tma_stores, 0});
  builder.fence(Code::warp_barrier);
  Values registers;
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    panels.write_panel(panel, from_no_tile);
    builder.fence(Code::warp_barrier);
    for (int64_t row = 0; row < format.rows(); row += warp_size / lanes_in_row) {
      Values at(2);
      at[format.inner] = builder.apply(Code::multiply, lowering.digit_of(lowering.lane(), 1, lanes_in_row), width);
      at[1 - format.inner] = builder.apply(Code::add, builder.apply(Code::divide, lowering.lane(), lanes_in_row), row);
      Sum place = panels.tile.place(builder, at);
      Read read{panels.tile.buffer, place.base, builder.truth(true), place.offset};
      Value vector = builder.define({Code::read, read}, {format.dtype, {width}});
      for (int64_t i = 0; i < width; ++i) registers.push_back(builder.extract(vector, i));
    }
  }
  lowering.set(op.result(), registers);
}

}  // namespace tegula::passes
