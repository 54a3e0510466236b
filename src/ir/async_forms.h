// The forms of the asynchronous level, which lies between tiles and mbarriers. See forms.h.
//
// A load that is to run ahead first becomes an `async_load`. `build_rings` then gives it a ring, and writes down an
// order that would be right if one set of warps ran it as it stands:
//
//   produce %ring (%stage) { copy_in ... }     waits for an empty stage, and fills it
//   %stage = take %ring                        waits for the oldest full stage
//   ...                                        uses its tiles
//   release %ring                              empties the oldest stage that was taken
//
// Later passes move each `produce` into other warps or into an earlier iteration.
#pragma once

#include "ir/tile_forms.h"

namespace tegula::ir {

/// A window, described for TMA, which clips each axis to [0, size). The lists have an entry for each axis.
struct TmaWindow {
  /// `offset` is a multiple of 16 bytes. The whole window is absent unless `valid`.
  Value memory, offset, valid;
  /// The host knows the sizes and the strides.
  Values origins, sizes, strides;
  /// Whether TMA's clipping gives what the access's mask does. Where one is false, threads do the copy instead.
  Values usable;
  Shape extents = {};
  /// The axes from fastest to slowest, as they lie in shared memory. The first has a stride of 1 in global memory.
  Shape order = {};
  TEGULA_FIELDS(memory, offset, valid, origins, sizes, strides, usable, extents, order)
};

// Matrices in shared memory. `inner` and `row_bytes` are a `SharedFormat`'s.

/// A load into shared memory that has no buffer yet.
struct AsyncLoad {
  Value memory, offsets, mask;
  OptionalValue tma;
  int inner = unset;
  int64_t row_bytes = 0;
  TEGULA_FIELDS(memory, offsets, mask, tma, inner, row_bytes)
};

/// A copy of a tile from registers, padded with zeros, that has no buffer yet.
struct ToShared {
  Value source;
  int inner = unset;
  int64_t row_bytes = 0;
  TEGULA_FIELDS(source, inner, row_bytes)
};

/// One of the equal tiles that a buffer holds.
struct SharedTile {
  Value buffer, stage;
  int inner = unset;
  int64_t row_bytes = 0;
  TEGULA_FIELDS(buffer, stage, inner, row_bytes)
};

/// The same memory with its axes swapped.
struct TransposedTile {
  Value tile;
  TEGULA_FIELDS(tile)
};

// Copies.

/// The warps of its region start to fill a `shared_tile`: by TMA if it has a window, and otherwise by cp.async.
struct CopyIn {
  Value memory, offsets, mask, tile;
  OptionalValue tma = {};
  /// True if the stage was last filled from a window with the same place along `fixed_axis`. The part that lies past
  /// the tensor's end along that axis then holds zeros already.
  OptionalValue is_refill = {};
  int fixed_axis = 0;
  /// Whether each block of a pair copies half, into both blocks.
  bool multicasts = false;
  /// Set by `lower_rings`: the copy reports to element `index` of `mbarriers`. With none, it joins the next `commit`.
  OptionalValue mbarriers = {}, index = {};
  /// Also set by `lower_rings`, unless a single thread runs the copy: true in the thread that is to start TMA.
  OptionalValue leads = {};
  TEGULA_FIELDS(memory, offsets, mask, tile, tma, is_refill, fixed_axis, multicasts, mbarriers, index, leads)
};

/// A store by TMA, or an atomic add by TMA's bulk reduce. `data` is in a dot's layout, and each warp passes its share
/// through `staging`, a `shared_tile` of one panel.
struct CopyOut {
  Value memory, offsets, mask, data, tma, staging;
  bool adds = false;
  TEGULA_FIELDS(memory, offsets, mask, data, tma, staging, adds)
};

/// One thread adds a whole `shared_tile` to global memory, by TMA's bulk reduce. Its window is always usable.
struct Send {
  Value memory, tile, tma;
  /// The ring that holds the tile. `lower_rings` drops this, and puts the waits and the arrival around the send.
  OptionalValue ring = {};
  TEGULA_FIELDS(memory, tile, tma, ring)
};

/// Takes a tile from a dot's layout to one in which each thread holds whole vectors. No element leaves its warp, so it
/// passes through `staging` as in a `copy_out`, with no barrier.
struct ConvertInWarp {
  Value source, staging;
  TEGULA_FIELDS(source, staging)
};

// Rings.

TEGULA_NAMED_ENUM(Filler,
                  /// Producer warps copy into it, as far ahead as its stages allow.
                  producers,
                  /// The warps that use it copy into it, some iterations of their loop ahead.
                  prefetch,
                  /// The warps that use it store a tile that they have computed.
                  consumers)

/// A queue of stages. Each stage has a tile in each of the ring's buffers.
struct RingOfStages {
  /// For each stage one that says that it is full, and then for each one that says that it is empty. A ring that is
  /// prefetched has none.
  OptionalValue mbarriers;
  int64_t stages = 0;
  Filler filler = Filler::producers;
  /// Whether anything but wgmma reads its tiles.
  bool has_thread_readers = false;
  /// How many threads fill it. For producers, `specialise_warps` decides that.
  int threads = 0;
  /// Whether a `send` in a producer warp empties it. The consumers empty all other rings.
  bool is_sent = false;
  TEGULA_FIELDS(mbarriers, stages, filler, has_thread_readers, threads, is_sent)
};

/// Its region takes the number of the stage to fill.
struct Produce {
  Value ring;
  TEGULA_FIELDS(ring)
};

/// Gives the stage's number.
struct Take {
  Value ring;
  TEGULA_FIELDS(ring)
};

/// Does nothing unless `condition` holds.
struct Release {
  Value ring, condition;
  TEGULA_FIELDS(ring, condition)
};

// An author's rings.

struct DeclareRing {
  int64_t stages = 0;
  TEGULA_FIELDS(stages)
};

/// Fills a stage. Each tile is a load, with zeros for its absent elements.
struct Put {
  Value ring;
  Values tiles;
  TEGULA_FIELDS(ring, tiles)
};

/// One tile of the stage that a `take` gave.
struct Slot {
  Value stage;
  int index = 0;
  TEGULA_FIELDS(stage, index)
};

}  // namespace tegula::ir
