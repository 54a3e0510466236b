// The forms of the operations on tiles, and of control. See forms.h.
#pragma once

#include "ir/fields.h"

namespace tegula::ir {

/// The default of an attribute that has no sensible one, and so must be set.
inline constexpr int unset = -1;

// Constants and parameters.

struct Constant {
  /// The bits of a `Number`.
  int64_t bits = 0;
  TEGULA_FIELDS(bits)
};

/// 0, 1, 2, ... along one axis.
struct Iota {
  TEGULA_NO_FIELDS
};

/// A scalar argument, or the first element of a tensor argument.
struct Argument {
  int argument = unset;
  TEGULA_FIELDS(argument)
};

struct ArgumentAxis {
  int argument = unset, axis = unset;
  TEGULA_FIELDS(argument, axis)
};

/// The offset of a tensor's lowest element, or of one past its highest.
struct Extent {
  int argument = unset;
  bool is_end = false;
  TEGULA_FIELDS(argument, is_end)
};

/// For n < 2^31, n divided by the grid's extent along `axis` is (n * multiplier) >> shift. This gives the multiplier or
/// the shift.
struct GridReciprocal {
  int axis = unset;
  bool is_shift = false;
  TEGULA_FIELDS(axis, is_shift)
};

// Elementwise operations. Each operand has the result's shape, or is a scalar.

struct Unary {
  Value x;
  TEGULA_FIELDS(x)
};

/// To the result's element type.
struct Cast {
  Value x;
  TEGULA_FIELDS(x)
};

struct Binary {
  Value a, b;
  TEGULA_FIELDS(a, b)
};

/// a * b + c, rounded once.
struct Fma {
  Value a, b, c;
  TEGULA_FIELDS(a, b, c)
};

struct Select {
  Value condition, then, otherwise;
  TEGULA_FIELDS(condition, then, otherwise)
};

// Movements. The result's type gives the new shape. A `purpose` tells the report why the compiler added one.

/// From a scalar, or along the axes of extent 1.
struct Broadcast {
  Value source;
  TEGULA_FIELDS(source)
};

struct Reshape {
  Value source;
  std::string purpose = {};
  TEGULA_FIELDS(source, purpose)
};

struct Permute {
  Value source;
  /// The source's axis for each of the result's.
  Shape axes = {};
  TEGULA_FIELDS(source, axes)
};

/// Elements that lie outside the source are undefined.
struct Slice {
  Value source;
  int axis = unset;
  int64_t start = 0;
  TEGULA_FIELDS(source, axis, start)
};

/// Overlapping patches. An axis with a step above 0 becomes two: element (i, j) is the source's i * step + j.
struct Unfold {
  Value source;
  /// For each of the source's axes.
  Shape steps = {};
  TEGULA_FIELDS(source, steps)
};

/// The same tile in another layout.
struct Convert {
  Value source;
  /// The layout, if the author or a dot has fixed it. Otherwise it is empty, and `infer_layouts` chooses.
  Digits pinned = {};
  std::string purpose = {};
  TEGULA_FIELDS(source, pinned, purpose)
};

// Views, which only traces have.

/// Elements of a tensor, by their coordinates. The four lists have an entry for each axis of the argument, even one
/// that `x[i]` has dropped, and then for each axis that `unsqueeze` has added. An element lies at the sum of coordinate
/// * stride, and is absent unless low <= coordinate < high on every axis.
///
/// - In a `window`, the coordinates are those of the first element, and the tile's axis i steps along `axes[i]`.
/// - In a `gather`, the coordinates named in `axes` may be tiles, of the result's rank, which broadcast.
/// - An `element` is one element, which an `expect` has said to be inside, so its bounds are not looked at.
struct View {
  Value memory;
  /// Only a view that was made from a pointer, or reshaped, has an offset. Its axes are then its own, not the
  /// argument's.
  OptionalValue offset;
  Values coordinates, lows, highs, strides;
  /// The axes that the author sees, in the author's order.
  Shape axes = {};
  TEGULA_FIELDS(memory, offset, coordinates, lows, highs, strides, axes)
};

/// Elements at the author's own offsets. They are absent where `mask` is false.
struct Pointers {
  Value memory, offsets, mask;
  TEGULA_FIELDS(memory, offsets, mask)
};

struct LoadView {
  Value view;
  TEGULA_FIELDS(view)
};

struct StoreView {
  Value view, data;
  TEGULA_FIELDS(view, data)
};

/// A `load` ignores its data.
TEGULA_NAMED_ENUM(Atomic, add, min, max, exchange, compare_exchange, load, store, bit_and, bit_or, bit_xor)

/// Gives the old elements.
struct AtomicView {
  Value view, data;
  /// For a `compare_exchange`.
  OptionalValue expected;
  Atomic kind = Atomic::add;
  TEGULA_FIELDS(view, data, expected, kind)
};

struct Fill {
  Value tile, filler;
  TEGULA_FIELDS(tile, filler)
};

/// Makes elements absent where the mask is false.
struct Keep {
  Value tile, mask;
  TEGULA_FIELDS(tile, mask)
};

struct Join {
  Value first, second;
  int axis = unset;
  TEGULA_FIELDS(first, second, axis)
};

// The next three are for cotangents, in which an absent element means zero.

/// Makes elements absent where those of `model` are. It does not use the model's values.
struct WithEdges {
  Value tile, model;
  TEGULA_FIELDS(tile, model)
};

/// Adds the elements that are present. A sum may be absent only where both terms are, and is otherwise 0 there.
struct AddPresent {
  Value a, b;
  TEGULA_FIELDS(a, b)
};

/// Puts zeros for the absent elements that are not whole rows or columns, so that a dot can take the tile.
struct FillScattered {
  Value tile;
  TEGULA_FIELDS(tile)
};

/// Gives `tile`. Its gradient goes to `stand_in`, or nowhere.
struct StandIn {
  Value tile;
  OptionalValue stand_in = {};
  TEGULA_FIELDS(tile, stand_in)
};

/// Gives `tile`, which is `sum` * exp((`from` - `to`) * `scale`): one of an online softmax's sums, moved to a new
/// shift. The other operands serve only the gradient.
struct Rescale {
  Value tile, sum, from, to, scale;
  /// Whether it is the sum of the weights.
  bool is_total = false;
  TEGULA_FIELDS(tile, sum, from, to, scale, is_total)
};

/// The host checks it before each launch.
struct Require {
  Value condition;
  std::string message = {};
  TEGULA_FIELDS(condition, message)
};

// Whole tiles. Offsets count elements. The memory may also be a tile in shared memory. A `tma` operand is a
// `tma_window` of the same elements.

/// When two accesses to one `part` of a memory can touch the same element. Accesses to different parts never do. Part 0
/// stands for the whole memory.
TEGULA_NAMED_ENUM(Overlap, unknown, in_one_iteration, never)

/// Gives zero where the mask is false.
struct Load {
  Value memory, offsets, mask;
  OptionalValue tma = {};
  int part = 0;
  Overlap overlap = Overlap::unknown;
  TEGULA_FIELDS(memory, offsets, mask, tma, part, overlap)
};

/// A load from an input that is recomputable: each user reads just the elements that it needs, in its own layout. The
/// offsets of a gather can then be worked out ahead of time, and by other warps.
struct Lookup {
  Value memory, offsets, mask;
  TEGULA_FIELDS(memory, offsets, mask)
};

/// One channel of a texture. The coordinates are f32 tiles of the result's shape, for its axes from slowest to fastest.
/// In a thread's program they are scalars, and it gives a pack of four channels.
struct Sample {
  Value memory;
  Values coordinates;
  int channel = 0;
  TEGULA_FIELDS(memory, coordinates, channel)
};

struct Store {
  Value memory, offsets, mask, data;
  OptionalValue tma = {};
  int part = 0;
  Overlap overlap = Overlap::unknown;
  TEGULA_FIELDS(memory, offsets, mask, data, tma, part, overlap)
};

/// Gives the old elements, if they are used.
struct AtomicUpdate {
  Value memory, offsets, mask, data;
  OptionalValue expected;
  Atomic kind = Atomic::add;
  OptionalValue tma = {};
  TEGULA_FIELDS(memory, offsets, mask, data, expected, kind, tma)
};

/// Skips the elements whose mask is false. The axis stays: at extent 1 after a `reduce`, and with one partial result
/// for each warp along it after a `reduce_in_warp`, or for each thread after a `reduce_in_thread`. A
/// `reduce_in_warp` is a reduce-scatter if lanes that lie along `axis` in its operand lie along another in its result.
struct Reduce {
  Value tile, mask;
  int axis = unset;
  Code combiner = Code::add;
  /// The rest is for the author's own function, which reduces `tiles` together and gives one of them. `tile` then only
  /// stands for their shape and layout.
  static constexpr Code own_function = Code::reduce;
  Values tiles = {}, captured = {};
  /// The text of a `Formula`, whose inputs are two elements of each tile, and the scalars in `captured`.
  std::string formula = {};
  int gives = 0;
  /// The same result, from a tree of halves. The CPU, the reference and gradients use it, and `drop_trees` removes it.
  OptionalValue tree = {};
  TEGULA_FIELDS(tile, mask, axis, combiner, tiles, captured, formula, gives, tree)

  bool is_own() const { return combiner == own_function; }
};

/// What each element of a scan's result combines: its own element and those before it, only those before it, or the
/// whole axis. That axis then has extent 1.
TEGULA_NAMED_ENUM(Prefix, inclusive, exclusive, total)

/// Scans several tiles together, and gives one of them. The axis of a `scan_in_warp` lies within one warp.
struct Scan {
  /// The identities are scalars, one for each tile. So are the other values that the combiner uses.
  Values tiles, identities, captured = {};
  int axis = unset;
  /// The text of a `Formula`, whose inputs are the earlier elements, the later ones, and `captured`.
  std::string combiner = "add";
  int gives = 0;
  bool is_reverse = false;
  Prefix prefix = Prefix::inclusive;
  TEGULA_FIELDS(tiles, identities, captured, axis, combiner, gives, is_reverse, prefix)
};

/// Each element is the tile's at another position along the axis: at its own index, which must be inside, or else at
/// its own position XOR `flips`. Along the other axes, the tile has the result's extents, or 1.
struct Pick {
  Value tile;
  OptionalValue indices;
  int axis = unset;
  int64_t flips = 0;
  TEGULA_FIELDS(tile, indices, axis, flips)
};

TEGULA_NAMED_ENUM(DotUnit, unplanned, fma, mma, wgmma)

/// a @ b + accumulator.
struct Dot {
  Value a, b, accumulator;
  bool tf32 = false;
  /// Set by `resolve_edges`: whether a's absent rows, or b's absent columns, are absent in the result too. Their values
  /// then do not matter.
  bool a_keeps_edges = false, b_keeps_edges = false;
  /// The rest is set by `plan_dots`.
  DotUnit unit = DotUnit::unplanned;
  int64_t warps_down = 0, warps_across = 0;
  /// The extent along K. An operand in shared memory may be padded past it.
  int64_t depth = 0;
  /// Whether the result is the transpose of a @ b. `plan_dots` has then swapped and transposed the author's operands.
  bool transposes_result = false;
  /// For FMA: whether the lanes take turns along the rows and the columns. See `Fragments`.
  bool alternates_lanes = false;
  std::string why_not_wgmma = {};
  /// Set by `cut_dots`: the dot gives only as many of the product's columns as its result has, from this one on.
  int64_t first_column = 0;
  /// Also set by `cut_dots`: the sum starts at zero, and `accumulator` only lends it its registers.
  bool overwrites = false;
  TEGULA_FIELDS(a, b, accumulator, tf32, a_keeps_edges, b_keeps_edges, unit, warps_down, warps_across, depth,
                transposes_result, alternates_lanes, why_not_wgmma, first_column, overwrites)

  /// Side 0 is `a`, and side 1 is `b`. A side is also that operand's axis that is not summed over.
  Value& operand(int side) { return side == 0 ? a : b; }
  bool& keeps_edges(int side) { return side == 0 ? a_keeps_edges : b_keeps_edges; }
};

// Control.

TEGULA_NAMED_ENUM(PingPong, automatic, off, on)

/// Runs its region once for each index below `extents`, in any order. The region's arguments are the index.
struct Grid {
  Values extents;
  /// In a persistent kernel, the grid is inside a loop, and each iteration runs only the index with this block number.
  OptionalValue number;
  /// The axes from fastest to slowest, as blocks are numbered.
  Shape order = {};
  /// How many indices along the second fastest axis are visited together, which keeps their tiles in L2.
  int64_t group = 1;
  /// The author's `GridOptions`.
  int threads = 0, blocks = 0, stages = 0;
  bool paired = false, generic_dots = false, wgmma = true;
  PingPong ping_pong = PingPong::automatic;
  bool fast_math = false;
  TEGULA_FIELDS(extents, number, order, group, threads, blocks, stages, paired, generic_dots, wgmma, ping_pong,
                fast_math)
};

/// The end of a while loop, which only its `last_iteration` stops.
inline constexpr int64_t endless = INT64_MAX - 1;

/// Its region takes the index and the carried values, and yields their next values. The results are their last ones.
struct Loop {
  Value begin, end;
  Values initial = {};
  int64_t step = 1;
  TEGULA_FIELDS(begin, end, initial, step)
};

/// Its two regions each yield the results.
struct Branch {
  Value condition;
  TEGULA_FIELDS(condition)
};

/// Each thread runs the region for itself, and the tiles in there are that thread's own.
struct PerThread {
  TEGULA_NO_FIELDS
};

/// Stands directly in a loop's body. If the condition holds, the loop ends after this iteration.
struct LastIteration {
  Value condition;
  TEGULA_FIELDS(condition)
};

// Checks and output.

/// The devices that run on the host raise an error if the condition is false. A GPU tests it only if
/// `is_checked_on_gpu`.
struct Expect {
  Value condition;
  bool is_checked_on_gpu = false;
  std::string message = {};
  TEGULA_FIELDS(condition, is_checked_on_gpu, message)
};

/// The simulator gives a warning if any element is true.
struct WarnIf {
  Value condition;
  std::string message = {};
  TEGULA_FIELDS(condition, message)
};

/// A line for each element whose mask is true. The last of the numbers has the tile's shape.
struct Print {
  Value mask;
  Values numbers;
  std::string format = {};
  TEGULA_FIELDS(mask, numbers, format)
};

/// The author's PTX, for each element.
struct Assembly {
  Values inputs;
  std::string ptx = {};
  TEGULA_FIELDS(inputs, ptx)
};

// Memories that a kernel declares.

TEGULA_NAMED_ENUM(Sharing,
                  /// It holds a tile on its way between threads, and its memory is reused afterwards.
                  scratch,
                  /// Scratch, with the whole tile in each block of the cluster.
                  replicated,
                  /// Replicated, and written once by `st.async`, which counts its bytes on an mbarrier. It is live
                  /// throughout.
                  st_async,
                  /// The stages of a ring that mbarriers guard. It needs no barriers, and lives throughout.
                  ring,
                  /// The stages of a ring that a loop prefetches into. Its memory is reused after the loop.
                  prefetch,
                  /// Each warp's panels on their way out. All such buffers are the same memory, which lives throughout.
                  staging,
                  /// The author's buffer, or mbarriers. It lives throughout.
                  declared)

struct SharedBuffer {
  Sharing sharing = Sharing::declared;
  /// For `Sharing::st_async`.
  OptionalValue mbarrier = {};
  /// In bytes. `place_shared` sets the offset.
  int64_t alignment = 16, offset = 0;
  TEGULA_FIELDS(sharing, mbarrier, alignment, offset)
};

/// An array for each thread.
struct LocalBuffer {
  TEGULA_NO_FIELDS
};

struct ConstantBuffer {
  /// The bits of each element's `Number`.
  Shape bits = {};
  TEGULA_FIELDS(bits)
};

}  // namespace tegula::ir
