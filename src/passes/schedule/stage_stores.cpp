#include "passes/schedule/stage_stores.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "passes/analysis/access_pattern.h"
#include "passes/analysis/lookahead.h"
#include "passes/analysis/shared_packing.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// The axis along which a thread holds pairs, in a dot's layout.
int axis_of_pairs(const Distribution& held) { return held.digits()[Level::registers][0].axis; }

/// One panel of a warp's slab, at most `width_bytes` across the slab, with its rows in memory along `inner`.
SharedFormat panel_format(const Distribution& held, DType dtype, int inner, int64_t width_bytes) {
  int across = axis_of_pairs(held);
  Shape shape(2, slab_rows);
  shape[across] =
      power_of_two_in(held.shape()[across] / held.parts(Level::warps, across), width_bytes / size_of(dtype));
  return SharedFormat::fitted(dtype, shape, inner);
}

/// The layout in which a warp reads its panels back: a vector in each lane, and the lanes along the panel's rows first.
Distribution in_vectors(const Distribution& held, const SharedFormat& panel) {
  int across = axis_of_pairs(held), down = 1 - across, outer = 1 - panel.inner;
  int64_t width = vector_bytes / size_of(panel.dtype), lanes_in_row = panel.shape[panel.inner] / width;
  int64_t rows_at_once = warp_size / lanes_in_row, rows_of_warps = slab_rows * held.parts(Level::warps, down);
  Digits digits = held.digits();
  digits[Level::registers] = {
      {width, panel.inner, 1},
      {panel.rows() / rows_at_once, outer, rows_at_once},
      {held.shape()[across] / held.parts(Level::warps, across) / panel.shape[across], across, panel.shape[across]},
      {held.shape()[down] / rows_of_warps, down, rows_of_warps}};
  digits[Level::lanes] = {{lanes_in_row, panel.inner, width}, {rows_at_once, outer, 1}};
  return {held.shape(), digits};
}

class Stager {
 public:
  Stager(Function& function, const Target& target)
      : function_(function), contiguity_(analyse_contiguity(function)), lookahead_(function) {
    for (const Op* dot : find_all(function.body, Code::dot)) {
      Distribution sums = function.distribution(dot->result());
      accumulators_.insert(accumulators_.end(), {sums, sums.permuted({1, 0})});
    }
    walk(function.body, [&](const Op& op) {
      if (is_access(op.code)) accesses_[accessed_memory(op)].push_back(&op);
    });
    width_bytes_ = choose_panel_width(target);
  }

  void run() {
    std::map<const Op*, bool> finishes_late;
    for (const auto& [memory, accesses] : accesses_) {
      for (const Op* op : accesses) finishes_late[op] = may_finish_late(*op);
    }
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::store || op.code == Code::atomic) {
        if (std::optional<Distribution> sums = accumulator_behind(op)) stage(builder, op, *sums, finishes_late.at(&op));
      }
      builder.keep(op);
    });
    // Shared memory must outlive the copies that read it.
    if (std::vector<Op*> copies = find_all(function_.body, Code::copy_out); !copies.empty())
      function_.body.ops.push_back(&function_.own({Wait{Queue::tma_stores, 0}, copies.back()->where}));
  }

 private:
  /// Each warp has room for two panels, whatever their format.
  int64_t staging_bytes(int64_t width_bytes) const { return 2 * slab_rows * width_bytes * function_.body.warps; }

  /// A second stage for the loads is worth more than staging, and a third is worth more than wide panels. Gives 0 for
  /// no staging.
  int64_t choose_panel_width(const Target& target) const {
    int64_t held = 0, streamed = 0;
    walk(function_.body, [&](const Op& op) {
      if (op.code == Code::shared_buffer) held += buffer_bytes(function_, op);
      if (op.code != Code::async_load && op.code != Code::to_shared) return;
      bool streams = op.code == Code::async_load && lookahead_.loop_around(op) != nullptr;
      (streams ? streamed : held) += SharedFormat::of(function_, op.result()).bytes();
    });
    auto fits = [&](int64_t stages, int64_t width_bytes) {
      return held + stages * streamed + staging_bytes(width_bytes) < target.shared_bytes;
    };
    int64_t asked = grid_options(function_).stages;
    for (int64_t stages : asked > 0 ? Shape{asked, 2, 1} : Shape{3, 2, 1}) {
      if (fits(stages, most_row_bytes)) return most_row_bytes;
      if (fits(stages, least_row_bytes)) return least_row_bytes;
      // Staging is given up for a second stage, or for those that the author asked for, but not for a third.
      if (fits(stages, 0) && (asked > 0 || stages <= 2)) return 0;
    }
    return most_row_bytes;
  }

  /// Nothing waits for a `copy_out` to be written, so nothing else in the kernel may care when that happens.
  bool may_finish_late(const Op& op) const {
    const std::vector<const Op*>& accesses = accesses_.at(accessed_memory(op));
    auto only_adds = [](const Op* each) { return Access(*each).atomic == Atomic::add && each->results.empty(); };
    return std::ranges::all_of(accesses, only_adds) || (accesses.size() == 1 && lookahead_.loop_around(op) == nullptr);
  }

  /// The layout of a dot's result, if a store to global memory has its data in that, under whatever shape.
  std::optional<Distribution> accumulator_behind(const Op& op) const {
    Access access(op);
    if (function_.type(access.memory).space != Space::global || !op.results.empty() ||
        access.atomic.value_or(Atomic::add) != Atomic::add)
      return std::nullopt;
    Distribution held = function_.distribution(access.data);
    for (const Distribution& sums : accumulators_) {
      if (product(sums.shape()) == product(held.shape()) && held.reshaped(sums.shape()) == sums) return sums;
    }
    return std::nullopt;
  }

  const char* why_not_staged(const Access& access, const Distribution& sums) const {
    DType dtype = function_.dtype(access.data);
    if (width_bytes_ == 0) return "the loads' stages need the room";
    if (dtype == boolean || size_of(dtype) > 4) return "its elements are bools, or have 64 bits";
    if (sums.padded_extent(0) != sums.shape()[0] || sums.padded_extent(1) != sums.shape()[1])
      return "its tile does not divide evenly among the warps";
    bool has_addresses = function_[access.offsets].recomputable && function_[access.mask].recomputable;
    return has_addresses ? nullptr : "its addresses come from a computed tile";
  }

  Value add_staging(Builder& builder, const SharedFormat& panel) const {
    Type type{panel.dtype, {staging_bytes(width_bytes_) / size_of(panel.dtype)}, Space::shared};
    Value buffer = builder.define(SharedBuffer{.sharing = Sharing::staging, .alignment = swizzle_period}, type);
    return builder.define(panel.tile_in(buffer, builder.integer(0)), panel.type());
  }

  void stage(Builder& builder, Op& op, const Distribution& sums, bool finishes_late) {
    Access access(op);
    if (const char* reason = why_not_staged(access, sums))
      return function_.remark(op.where, "this ", op.code, " goes straight from a dot's layout, because ", reason);
    if (width_bytes_ < most_row_bytes) {
      function_.remark(op.where, "this ", op.code, " leaves in panels of ", width_bytes_, " bytes, not ",
                       most_row_bytes, ", because the loads' stages need the room");
    }
    DType dtype = function_.dtype(access.data);
    const char* why_not_tma = "it is in a loop, or the kernel touches its tensor elsewhere too";
    if (!access.tma || function_.shape(access.data) != sums.shape()) {
      why_not_tma =
          "it is not a window of a matrix with one stride of 1, whose start and other stride are multiples of 16 bytes";
    } else if (finishes_late) {
      SharedFormat panel = panel_format(
          sums, dtype, static_cast<int>(function_.definition<TmaWindow>(access.tma).order[0]), width_bytes_);
      return op.become(CopyOut{access.memory, access.offsets, access.mask, access.data, access.tma,
                               add_staging(builder, panel), access.atomic.has_value()});
    }
    function_.remark(op.where, "this ", op.code, " does not use TMA, because ", why_not_tma);
    store_in_vectors(builder, op, sums);
  }

  void store_in_vectors(Builder& builder, Op& op, const Distribution& sums) {
    Access access(op);
    DType dtype = function_.dtype(access.data);
    AccessPattern pattern = AccessPattern::of(function_, op, contiguity_);
    pattern.offsets = reshaped(pattern.offsets, pattern.shape, sums.shape());
    pattern.shape = sums.shape();
    SharedFormat panel = panel_format(sums, dtype, pattern.axes_by_stride()[0], width_bytes_);
    bool fills_the_lanes = product(panel.shape) * size_of(dtype) >= int64_t{warp_size} * vector_bytes;
    if (pattern.vector_width() * pattern.element_bytes < vector_bytes || !fills_the_lanes) return;
    Value matrix = builder.define(Reshape{access.data}, dtype, sums);
    Value data = builder.define(ConvertInWarp{matrix, add_staging(builder, panel)}, dtype, in_vectors(sums, panel));
    Value offsets = builder.reshape(access.offsets, sums.shape()), mask = builder.reshape(access.mask, sums.shape());
    if (access.atomic) return op.become(AtomicUpdate{access.memory, offsets, mask, data, {}, Atomic::add});
    op.become(Store{access.memory, offsets, mask, data});
  }

  Function& function_;
  std::vector<Contiguity> contiguity_;
  Lookahead lookahead_;
  /// The layouts of the dots' results, and of their transposes.
  std::vector<Distribution> accumulators_;
  std::map<Value, std::vector<const Op*>> accesses_;
  /// Of a panel, across the slab.
  int64_t width_bytes_;
};

}  // namespace

void stage_stores(Function& function, const Target& target) {
  if (function.schedule.producer_warps > 0) Stager(function, target).run();
  walk(function.body, [](Op& op) {
    if (op.code == Code::store) op.edit<Store>([](Store& store) { store.tma = {}; });
    if (op.code == Code::atomic) op.edit<AtomicUpdate>([](AtomicUpdate& atomic) { atomic.tma = {}; });
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
