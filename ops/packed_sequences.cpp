#include "packed_sequences.h"

namespace tegula::ops {
namespace {

enum SlotColumn : uint8_t { tile_at, first_query_at, query_count_at, first_key_at, key_count_at, slot_columns };

/// Where each of these parts starts. Part 0 is the rows before the first sequence, and the last part is those after the
/// last sequence.
Tile start_of_part(const Tensor& starts, const Tile& rows, const Tile& part) {
  return where(part > starts.size(0), rows, load(starts.at(part - 1)).fill(0).to(i64));
}

/// Part p has the slots from start(p) / tile_rows + p on. That leaves each part enough of them, and needs no prefix
/// sum.
void slots_kernel(Tensor query_starts, Tensor key_starts, Tile query_rows, Tile key_rows, Tile tile_rows,
                  bool owns_keys, Tensor slots) {
  constexpr int64_t width = 128;
  require(key_starts.size(0) == query_starts.size(0));
  auto [block] = grid({ceil_div(slots.size(0), width)});
  Tile slot = block * width + arange(width), last_part = query_starts.size(0);
  auto query_start = [&](const Tile& part) { return start_of_part(query_starts, query_rows, part); };
  auto key_start = [&](const Tile& part) { return start_of_part(key_starts, key_rows, part); };
  auto first_slot = [&](const Tile& part) {
    return (owns_keys ? key_start(part) : query_start(part)) / tile_rows + part;
  };
  // There are more slots than parts, so this checks every part.
  assert_that(query_start(slot) <= query_start(slot + 1) && key_start(slot) <= key_start(slot + 1),
              "attention: the starts of packed sequences must not fall, and must lie from 0 to the number of rows");

  // A binary search for the last part that starts at or before the slot.
  Tile part = zeros({width}, i64), span = last_part + 1;
  loop_while([&] { return span > 1; },
             [&] {
               Tile middle = part + span / 2;
               part = where(first_slot(middle) <= slot, middle, part);
               span = span - span / 2;
             });

  Tile tile = slot - first_slot(part);
  Tile queries = query_start(part + 1) - query_start(part), keys = key_start(part + 1) - key_start(part);
  Tile is_used = tile * tile_rows < (owns_keys ? keys : queries);
  Tile has_other_side = is_used && part > 0 && part < last_part;
  auto write = [&](SlotColumn column, const Tile& value) {
    store(slots.at(slot, static_cast<int>(column)), value.to(slots.dtype()));
  };
  write(tile_at, tile);
  write(first_query_at, query_start(part));
  write(query_count_at, where(owns_keys ? has_other_side : is_used, queries, 0));
  write(first_key_at, key_start(part));
  write(key_count_at, where(owns_keys ? is_used : has_other_side, keys, 0));
}

}  // namespace

Array find_slots(const PackedRows& queries, const PackedRows& keys, bool owns_keys, int64_t tile_rows,
                 const Stream& stream) {
  static const Kernel kernel(slots_kernel, "find_slots");
  int64_t parts = queries.starts.size(0) + 1, count = (owns_keys ? keys.rows : queries.rows) / tile_rows + parts;
  DType index_type = std::max(queries.rows, keys.rows) <= INT32_MAX ? i32 : i64;
  Array slots = scratch({count, slot_columns}, index_type, queries.starts.device(), stream);
  kernel.on(stream)(queries.starts, keys.starts, queries.rows, keys.rows, tile_rows, owns_keys, slots);
  return slots;
}

Sequence::Sequence(const Tensor& q, const Tensor& k, const MaybeTensor& slots, const Tile& slot)
    : is_packed(slots.has_value()),
      tile(slot),
      first_query(zeros({}, i64)),
      query_count(q.size(2)),
      first_key(zeros({}, i64)),
      key_count(k.size(2)) {
  if (!slots) return;
  // No entry is negative, but the compiler must be told so to drop the masks of the lower edges.
  auto read = [&](SlotColumn column) { return maximum((*slots)(slot, static_cast<int>(column)), 0).to(i64); };
  tile = read(tile_at);
  first_query = read(first_query_at);
  query_count = read(query_count_at);
  first_key = read(first_key_at);
  key_count = read(key_count_at);
}

}  // namespace tegula::ops
