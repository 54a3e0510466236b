#include "passes/schedule/plan_dots.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/dead_code.h"
#include "ir/fragments.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "passes/analysis/backward_slice.h"
#include "passes/schedule/loaded.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t warpgroup_rows = 64, max_warpgroups = 4, max_instruction_width = 256;

void fuse_accumulators(Function& function, Region& region, const std::vector<int>& uses) {
  for (Op* op : region.ops) {
    for (Region& inner : op->regions) fuse_accumulators(function, inner, uses);
    for (int side = 0; side < 2 && op->code == Code::add; ++side) {
      auto [a, b] = op->as<Binary>();
      const Op* defining = function.defined_by(side == 0 ? a : b, Code::dot);
      if (defining == nullptr || uses[defining->result().id] > 1) continue;
      auto dot = defining->as<Dot>();
      // Tensor cores add 8-bit floats with few bits, so each product's sum joins the total outside them.
      if (function.constant(dot.accumulator) != Number{} || is_fp8(function.dtype(dot.a))) continue;
      if (std::count(region.ops.begin(), region.ops.end(), defining) == 0) continue;
      dot.accumulator = side == 0 ? b : a;
      op->become(dot);
      op->where = defining->where;
    }
  }
}

void drop_tma_window(Op& access) {
  if (access.code == Code::load) access.edit<Load>([](Load& load) { load.tma = {}; });
  if (access.code == Code::store) access.edit<Store>([](Store& store) { store.tma = {}; });
}

class Planner {
 public:
  Planner(Function& function, const Target& target)
      : function_(function),
        target_(target),
        options_(grid_options(function)),
        dots_(find_all(function.body, Code::dot)) {
    std::vector<Contiguity> contiguity = analyse_contiguity(function);
    std::set<Value> inputs = find_inputs(function);
    for (const Op* dot : dots_) {
      for (int side = 0; side < 2; ++side)
        sources_[{dot, side}] = trace_to_load(function, dot->as<Dot>().operand(side), contiguity, inputs);
    }
  }

  void run() {
    if (options_.blocks > 1) fail_at(dots_[0]->where, "dot works within one block, and this kernel runs in clusters");
    bool has_warpgroups = target_.tma && target_.wgmma;
    std::string reason;
    if (has_warpgroups) reason = options_.generic_dots ? "the grid asks for generic_dots" : try_warpgroups();
    bool uses_warpgroups = has_warpgroups && reason.empty();
    for (Op* dot : dots_) {
      dot->edit<Dot>([&](Dot& form) { form.why_not_wgmma = reason; });
      if (!reason.empty()) function_.remark(dot->where, "this dot does not use wgmma and TMA, because ", reason);
    }
    if (!uses_warpgroups) share_among_warps();

    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::load || !uses_warpgroups) drop_tma_window(op);
      if (op.code == Code::load) add_async_loads(builder, op);
      if (op.code == Code::dot) place_operands(builder, op);
      builder.keep(op);
    });
    remove_dead_code(function_);
  }

 private:
  const Shape& shape(const Op* dot) const { return function_.shape(dot->result()); }

  bool uses_tensor_cores(const Op& dot) const {
    DType dtype = function_.dtype(dot.as<Dot>().a);
    return size_of(dtype) <= 2 || (dtype == f32 && dot.as<Dot>().tf32);
  }

  const Shape& largest() const {
    return shape(*std::max_element(dots_.begin(), dots_.end(),
                                   [&](Op* a, Op* b) { return product(shape(a)) < product(shape(b)); }));
  }

  void assign(Op& dot, DotUnit unit, int64_t warps_down) const {
    dot.edit<Dot>([&](Dot& form) {
      form.unit = unit;
      form.warps_down = warps_down;
      form.warps_across = function_.body.warps / warps_down;
    });
  }

  static int64_t largest_factor(int64_t number, int64_t limit) {
    while (number % limit != 0) --limit;
    return limit;
  }

  /// Whether a producer warp can repeat the loops and branches around `load`.
  bool can_rebuild_control(const BackwardSlice& slice, const Op& load) const {
    bool can = true;
    walk(function_.body, [&](const Op& op) {
      if (!can || op.regions.empty() || !encloses(op, load)) return;
      if (op.code == Code::branch) can = slice.can_rebuild(op.as<Branch>().condition);
      if (op.code == Code::loop)
        can = !stop_condition(op) && slice.can_rebuild(op.as<Loop>().begin) && slice.can_rebuild(op.as<Loop>().end);
    });
    return can;
  }

  /// What keeps an operand from TMA, if anything does.
  const char* why_not_tma(const BackwardSlice& slice, const Op& dot, int side) const {
    const auto& [load, movements, window, inner] = sources_.at({&dot, side});
    if (load == nullptr) return nullptr;
    if (!window)
      return "is not a window of a matrix with one stride of 1, whose start and other stride are multiples of 16 bytes";
    if (!slice.can_rebuild(load->as<Load>().tma) || !can_rebuild_control(slice, *load))
      return "is found, or skipped, by a value that the kernel computes";
    const Type& type = function_.type(dot.as<Dot>().operand(side));
    SharedFormat format = Fragments(function_, dot).format(side, type.dtype, window->inner);
    int depth = 1 - side;
    if (format.inner != window->inner) return "has elements of 8 or 32 bits, and no stride of 1 along K";
    if (format.shape[depth] != type.shape[depth]) return "has a tile whose depth is not a multiple of 32 bytes";
    bool has_own_edges =
        window->is_exact[depth] != 0 && (window->is_exact[side] != 0 || dot.as<Dot>().keeps_edges(side));
    return has_own_edges ? nullptr : "is narrowed along K, or filled past a narrowed edge";
  }

  /// Returns what stands in the way, if anything does.
  std::string try_warpgroups() {
    int64_t slabs = ceil_div(largest()[0], warpgroup_rows);
    int64_t groups = slabs <= 3 ? slabs * ceil_div(largest()[1], max_instruction_width) : 2;
    int64_t warps = options_.threads > 0 ? options_.threads / warp_size : groups * warpgroup_warps;
    if (warps % warpgroup_warps != 0 || warps > max_warpgroups * warpgroup_warps)
      return "the block is not 128, 256, 384 or 512 threads";
    function_.body.warps = static_cast<int>(warps);
    // ptxas wants room for one instruction even in the registers that a thread starts with, before the producer hands
    // any over.
    int64_t widest = std::min(max_instruction_width, 2 * (registers_at_entry(target_, warps) - 32));
    BackwardSlice slice(function_, function_.body);
    for (Op* dot : dots_) {
      assign(*dot, DotUnit::wgmma,
             warpgroup_warps * largest_factor(warps / warpgroup_warps, ceil_div(shape(dot)[0], warpgroup_rows)));
      if (!uses_tensor_cores(*dot)) return "a product's type does not suit the tensor cores";
      if (2 * shape(dot)[0] <= warpgroup_rows) return "a product has 32 rows or fewer";
      if (Fragments(function_, *dot).width > widest) return "a product has too many columns for a thread's registers";
      for (int side = 0; side < 2; ++side) {
        if (const char* reason = why_not_tma(slice, *dot, side))
          return cat("the ", side == 0 ? "first" : "second", " operand at ", dot->where, ' ', reason);
      }
    }
    return "";
  }

  /// Square shares read least from shared memory. A first operand in registers is best not repeated.
  void share_among_warps() {
    int64_t pieces = ceil_div(largest()[0], slab_rows) * ceil_div(largest()[1], slab_rows);
    int64_t warps = options_.threads > 0 ? options_.threads / warp_size : pieces >= 64 ? 8 : pieces >= 4 ? 4 : 1;
    function_.body.warps = static_cast<int>(warps);
    bool has_register_operand = std::any_of(dots_.begin(), dots_.end(), [&](Op* dot) {
      return sources_.at({dot, 0}).load == nullptr;
    });
    for (Op* dot : dots_) {
      auto cost = [&](int64_t down) {
        return ceil_div(shape(dot)[0], slab_rows * down) + ceil_div(shape(dot)[1], slab_rows * warps / down);
      };
      int64_t best = largest_factor(warps, ceil_div(shape(dot)[0], slab_rows));
      for (int64_t down = best; down > 0 && !has_register_operand; --down) {
        if (warps % down == 0 && cost(down) < cost(best)) best = down;
      }
      assign(*dot, uses_tensor_cores(*dot) ? DotUnit::mma : DotUnit::fma, best);
    }
  }

  /// One for each operand that `load` gives, in that operand's shape with its padding.
  void add_async_loads(Builder& builder, const Op& load) {
    for (const Op* dot : dots_) {
      for (int side = 0; side < 2; ++side) {
        const Loaded& loaded = sources_.at({dot, side});
        if (loaded.load != &load) continue;
        Access access(load);
        Value offsets = access.offsets, mask = builder.broadcast(access.mask, function_.shape(offsets));
        for (const Op* movement : loaded.movements) {
          const Shape& to = function_.shape(movement->result());
          offsets = builder.move(movement->with({offsets}), to);
          mask = builder.move(movement->with({mask}), to);
        }
        Fragments fragments(function_, *dot);
        bool uses_tma = fragments.unit == DotUnit::wgmma;
        int inner = uses_tma ? loaded.window->inner : loaded.inner;
        SharedFormat format = fragments.format(side, function_.dtype(load.result()), inner);
        for (int axis = 0; axis < 2; ++axis) {
          Value is_real = builder.apply(Code::less, builder.iota(format.shape[axis]), function_.shape(offsets)[axis]);
          offsets = builder.slice(offsets, axis, 0, format.shape[axis]);
          mask = builder.both(builder.slice(mask, axis, 0, format.shape[axis]),
                              builder.along(is_real, axis, function_.shape(offsets)));
        }
        Value tma = uses_tma ? builder.intern(*loaded.window, descriptor_type) : Value{};
        async_loads_[{dot, side}] =
            builder.define(AsyncLoad{access.memory, offsets, mask, tma, format.inner, format.row_bytes}, format.type());
      }
    }
  }

  void place_operands(Builder& builder, Op& op) {
    Fragments fragments(function_, op);
    auto dot = op.as<Dot>();
    for (int side = 0; side < 2; ++side) {
      Value& operand = dot.operand(side);
      if (async_loads_.contains({&op, side})) {
        operand = async_loads_.at({&op, side});
      } else if (side == 0 && fragments.unit != DotUnit::fma) {
        Digits layout = fragments.left_operand(function_.shape(operand)[1]).digits();
        operand = builder.define(Convert{operand, layout, "for the tensor cores"}, function_.type(operand));
      }
    }
    op.become(dot);
  }

  Function& function_;
  const Target& target_;
  Grid options_;
  std::vector<Op*> dots_;
  std::map<std::pair<const Op*, int>, Loaded> sources_;
  std::map<std::pair<const Op*, int>, Value> async_loads_;
};

}  // namespace

void plan_dots(Function& function, const Target& target) {
  fuse_accumulators(function, function.body, count_uses(function));
  remove_dead_code(function);
  if (!find_all(function.body, Code::dot).empty()) return Planner(function, target).run();
  // Every dot may have turned out to be unused since the TMA windows were added.
  walk(function.body, drop_tma_window);
  remove_dead_code(function);
}

}  // namespace tegula::passes
