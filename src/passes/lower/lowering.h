// The state that the parts of lowering share: for each tile, the scalars that one thread holds of it.
#pragma once

#include <map>

#include "ir/builder.h"
#include "ir/fragments.h"
#include "ir/target.h"
#include "passes/analysis/contiguity.h"

namespace tegula::passes {

class Lowering {
 public:
  Lowering(const ir::Function& source, const ir::Target& target);

  /// One scalar for each register of `distribution`. A recomputable tile is computed here, for just those elements.
  ir::Values elements(ir::Value tile, const Distribution& distribution);
  /// The elements of a recomputable tile at any coordinates.
  ir::Values elements_at(ir::Value tile, const std::vector<ir::Values>& coordinates);
  ir::Value scalar(ir::Value value) { return registers_[value.id][0]; }
  void set(ir::Value tile, ir::Values registers) { registers_[tile.id] = std::move(registers); }

  /// This thread's index among the warps of the region.
  ir::Value thread_index();
  ir::Value lane() { return builder.apply(ir::Code::remainder, builder.index(ir::Code::thread_index), warp_size); }
  /// This warp's index among the warps that hold tiles.
  ir::Value warp() {
    return builder.apply(ir::Code::remainder, builder.index(ir::Code::warp_index), source.body.warps);
  }
  /// The coordinates of the element in this thread's register `index`.
  ir::Values coordinates(const Distribution& distribution, int index);
  /// Whether this thread owns the elements that it holds.
  ir::Value owns(const Distribution& distribution);
  /// `mask`, or false if this register holds padding.
  ir::Value without_padding(ir::Value mask, const Distribution& distribution, int index);
  /// (`number` / `weight`) % `extent`.
  ir::Value digit_of(ir::Value number, int64_t weight, int64_t extent);
  /// `ir::source_coordinates`, at run time.
  ir::Values source_coordinates(const ir::Op& movement, const ir::Values& coordinates);

  const ir::Function& source;
  const ir::Target& target;
  const std::set<ir::Value> inputs;
  const std::vector<Contiguity> contiguity;
  ir::Function output;
  ir::Builder builder;
  /// How many warps run the region that is being lowered, and whether they are producers.
  int warps;
  bool is_producer = false;
  /// Inside `threads`, where a thread owns all that it holds.
  bool per_thread = false;
  /// The source's loads and stores, numbered in the order of `ir::walk`.
  std::map<const ir::Op*, int> access_numbers;
  /// The depth at which each `lookup` stands. Its reads are hoisted no further, since a branch may guard them.
  std::map<ir::Value, int> lookup_depths;
  /// The recomputable tiles that need a `lookup`.
  std::set<ir::Value> looked_up;
  /// For each wgmma and side in shared memory: its `first_descriptor`.
  std::map<std::pair<const ir::Op*, int>, ir::Value> descriptors;

 private:
  /// Each digit of the lanes, warps and blocks, with its value in this thread.
  std::vector<std::pair<Digit, ir::Value>> own_digits(const Distribution& distribution);
  using Computed = std::map<std::pair<ir::Value, ir::Values>, ir::Value>;
  ir::Value compute(ir::Value tile, const ir::Values& coordinates, Computed& computed);
  ir::Value look_up(const ir::Op& op, const ir::Values& coordinates, Computed& computed);

  std::vector<ir::Values> registers_;
  /// What has been read, by the lookup, the offset and the mask.
  std::map<std::tuple<ir::Value, ir::Value, ir::Value>, ir::Value> lookups_;
};

/// A `shared_tile`, or its transpose, in the thread IR.
struct TileInShared {
  TileInShared(Lowering& lowering, ir::Value tile);
  /// The offset of an element in the buffer, as a base and a constant.
  ir::Sum place(ir::Builder& builder, const ir::Values& at) const;

  ir::SharedFormat format;
  ir::Value buffer, start;
};

void lower_access(Lowering& lowering, const ir::Op& op);
void lower_movement(Lowering& lowering, const ir::Op& op);
void lower_pick(Lowering& lowering, const ir::Op& op);
void lower_reduction(Lowering& lowering, const ir::Op& op);
void lower_own_reduction(Lowering& lowering, const ir::Op& op);
void lower_scan(Lowering& lowering, const ir::Op& op);
void lower_dot(Lowering& lowering, const ir::Op& op);
/// The wgmma descriptor of this warpgroup's share of an operand in shared memory. It is built at the `shared_tile`,
/// ahead of the wait for the tile's data, so that its arithmetic does not delay the wgmma.
ir::Value first_descriptor(Lowering& lowering, const ir::Op& dot, int side, bool is_long_lived);
void lower_copy_in(Lowering& lowering, const ir::Op& op);
void load_by_tma(Lowering& lowering, const ir::CopyIn& copy, const ir::TmaWindow& window);
void lower_copy_out(Lowering& lowering, const ir::Op& op);
void lower_send(Lowering& lowering, const ir::Op& op);
void lower_convert_in_warp(Lowering& lowering, const ir::Op& op);
/// Calls `by_tma` where a `tma_window` is usable, and `by_threads` elsewhere.
void with_tma_if_usable(Lowering& lowering, ir::Value tma, const std::function<void(const ir::TmaWindow&)>& by_tma,
                        const std::function<void()>& by_threads);
/// Stores a tile that is in a dot's layout into a `shared_tile`, with no bank conflicts. Returns false for any other
/// store.
bool lower_matrix_store(Lowering& lowering, const ir::Op& op);
/// Works out the indices, which are the arguments of the grid's region, and calls `lower_body`.
void lower_grid(Lowering& lowering, const ir::Op& op, const std::function<void()>& lower_body);
/// `expect`, `warn_if`, `print` and `assembly`: one operation for each register, never merged with another.
void lower_effect(Lowering& lowering, const ir::Op& op);

/// Multiplies two lists of f32 scalars, under a branch that skips the work if one list is all ones, as the factors that
/// rescale an accumulator mostly are. Returns an empty list unless one side has few enough distinct values to test.
ir::Values scaled_unless_by_one(ir::Builder& builder, const std::vector<ir::Values>& operands);

/// The conjunction of `masks`. Of several bounds on one index, only the tightest is tested.
ir::Value all_true(ir::Builder& builder, const ir::Values& masks);

/// Widens 8-bit floats to f32, two at a time.
ir::Values widen_in_pairs(ir::Builder& builder, const ir::Values& values);

/// Selects among 16-bit floats: two at a time, where they lie in one register and share their condition.
ir::Values select_in_pairs(ir::Builder& builder, const ir::Values& conditions, const ir::Values& then,
                           const ir::Values& otherwise);

/// Rounds f32 scalars to a 16-bit float, two at a time. Where a pair comes from arithmetic on 16-bit floats and the
/// chip has the packed instruction, that instruction is used instead.
ir::Values round_in_pairs(Lowering& lowering, const ir::Values& values, DType dtype);

}  // namespace tegula::passes
