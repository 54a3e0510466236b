#include "passes/dots/plan_dots.h"

#include <algorithm>

#include "ir/box.h"
#include "ir/dead_code.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "passes/dots/foresight.h"
#include "passes/dots/fragments.h"
#include "passes/dots/loaded.h"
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
      const Op* dot = function.defined_by(op->operands[side], Code::dot);
      if (dot == nullptr || uses[dot->result().id] > 1 || function.constant(dot->operands[2]) != Number{}) continue;
      // Tensor cores add 8-bit floats with few bits, so each product's sum joins the total outside them.
      if (is_fp8(function.dtype(dot->operands[0])) || std::count(region.ops.begin(), region.ops.end(), dot) == 0)
        continue;
      *op = {Code::dot,
             {dot->operands[0], dot->operands[1], op->operands[1 - side]},
             dot->attributes,
             dot->where,
             op->results};
    }
  }
}

class Planner {
 public:
  Planner(Function& function, const Target& target)
      : function_(function), target_(target), grid_(find_grid(function)), dots_(find_all(function.body, Code::dot)) {
    std::vector<Contiguity> contiguity = analyse_contiguity(function);
    std::set<Value> inputs = find_inputs(function);
    for (const Op* dot : dots_) {
      for (int side = 0; side < 2; ++side)
        sources_[{dot, side}] = trace_to_load(function, dot->operands[side], contiguity, inputs);
    }
  }

  void run() {
    if (option(grid_blocks) > 1)
      fail_at(dots_[0]->where, "dot works within one block, and this kernel runs in clusters");
    std::string reason = !target_.warpgroups         ? ""
                         : option(grid_generic) != 0 ? "the grid asks for generic_dots"
                                                     : try_warpgroups();
    bool uses_warpgroups = target_.warpgroups && reason.empty();
    for (Op* dot : dots_) dot->text = reason;
    if (!uses_warpgroups) share_among_warps();

    edit_in_place(function_, [&](Builder& builder, Op& op) {
      if (op.code == Code::load || (op.code == Code::store && !uses_warpgroups)) drop_box(op);
      if (op.code == Code::load) add_fetches(builder, op);
      if (op.code == Code::dot) place_operands(builder, op);
      builder.keep(op);
    });
    remove_dead_code(function_);
  }

 private:
  int64_t option(int index) const { return grid_ != nullptr ? grid_->attributes[index] : 0; }
  const Shape& shape(const Op* dot) const { return function_.shape(dot->result()); }

  bool uses_tensor_cores(const Op& dot) const {
    DType dtype = function_.dtype(dot.operands[0]);
    return size_of(dtype) <= 2 || (dtype == f32 && dot.attributes[dot_tf32] != 0);
  }

  const Shape& largest() const {
    return shape(*std::max_element(dots_.begin(), dots_.end(),
                                   [&](Op* a, Op* b) { return product(shape(a)) < product(shape(b)); }));
  }

  void assign(Op& dot, DotUnit unit, int64_t warps_down) const {
    dot.attributes.resize(dot_unit);
    dot.attributes.insert(dot.attributes.end(),
                          {static_cast<int>(unit), warps_down, function_.body.warps / warps_down});
  }

  static int64_t largest_factor(int64_t number, int64_t limit) {
    while (number % limit != 0) --limit;
    return limit;
  }

  /// Whether another warp can tell when `load` runs.
  static bool can_foresee_control(const Foresight& foresight, const Region& region, const Op& load) {
    const Op& op =
        **std::find_if(region.ops.begin(), region.ops.end(), [&](const Op* each) { return holds(*each, load); });
    if (&op == &load) return true;
    if (op.code == Code::loop && (stop_condition(op) || !foresight.can_foresee(op.operands[1]))) return false;
    return foresight.can_foresee(op.operands[0]) &&
           std::any_of(op.regions.begin(), op.regions.end(), [&](const Region& inner) {
             return std::any_of(inner.ops.begin(), inner.ops.end(),
                                [&](const Op* each) { return holds(*each, load); }) &&
                    can_foresee_control(foresight, inner, load);
           });
  }

  /// What keeps an operand from the copy engine, if anything does.
  const char* hindrance(const Foresight& foresight, const Op& dot, int side) const {
    const auto& [load, movements, box, inner] = sources_.at({&dot, side});
    if (load == nullptr) return nullptr;
    if (!box)
      return "is not a window of a matrix with one stride of 1, whose start and other stride are multiples of 16 bytes";
    if (!foresight.can_foresee(box_of(*load)) || !can_foresee_control(foresight, function_.body, *load))
      return "is found, or skipped, by a value that the kernel computes";
    const Type& type = function_.type(dot.operands[side]);
    SharedFormat format = Fragments(function_, dot).format(side, type.dtype, box->inner);
    int depth = 1 - side;
    if (format.inner != box->inner) return "has elements of 8 or 32 bits, and no stride of 1 along K";
    if (format.shape[depth] != type.shape[depth]) return "has a tile whose depth is not a multiple of 32 bytes";
    bool has_own_edges =
        box->axes[depth].is_exact && (box->axes[side].is_exact || dot.attributes[dot_keeps_edges + side] != 0);
    return has_own_edges ? nullptr : "is narrowed along K, or filled past a narrowed edge";
  }

  /// Returns what stands in the way, if anything does.
  std::string try_warpgroups() {
    int64_t slabs = ceil_div(largest()[0], warpgroup_rows);
    int64_t groups = slabs <= 3 ? slabs * ceil_div(largest()[1], max_instruction_width) : 2;
    int64_t warps = option(grid_threads) > 0 ? option(grid_threads) / warp_size : groups * warpgroup_warps;
    if (warps % warpgroup_warps != 0 || warps > max_warpgroups * warpgroup_warps)
      return "the block is not 128, 256, 384 or 512 threads";
    function_.body.warps = static_cast<int>(warps);
    // ptxas wants room for one instruction even in the registers that a thread starts with, before the producer hands
    // any over.
    int64_t widest = std::min(max_instruction_width, 2 * (registers_at_entry(target_, warps) - 32));
    Foresight foresight(function_, function_.body);
    for (Op* dot : dots_) {
      assign(*dot, DotUnit::warpgroup,
             warpgroup_warps * largest_factor(warps / warpgroup_warps, ceil_div(shape(dot)[0], warpgroup_rows)));
      if (!uses_tensor_cores(*dot)) return "a product's type does not suit the tensor cores";
      if (2 * shape(dot)[0] <= warpgroup_rows) return "a product has 32 rows or fewer";
      if (Fragments(function_, *dot).width > widest) return "a product has too many columns for a thread's registers";
      for (int side = 0; side < 2; ++side) {
        if (const char* reason = hindrance(foresight, *dot, side))
          return cat("the ", side == 0 ? "first" : "second", " operand at ", dot->where, ' ', reason);
      }
    }
    return "";
  }

  /// Square shares read least from shared memory. A first operand in registers is best not repeated.
  void share_among_warps() {
    int64_t pieces = ceil_div(largest()[0], slab_rows) * ceil_div(largest()[1], slab_rows);
    int64_t warps = option(grid_threads) > 0 ? option(grid_threads) / warp_size
                    : pieces >= 64           ? 8
                    : pieces >= 4            ? 4
                                             : 1;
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
      assign(*dot, uses_tensor_cores(*dot) ? DotUnit::warp : DotUnit::scalar, best);
    }
  }

  /// One for each operand that `load` gives, in that operand's shape with its padding.
  void add_fetches(Builder& builder, const Op& load) {
    for (const Op* dot : dots_) {
      for (int side = 0; side < 2; ++side) {
        const Loaded& loaded = sources_.at({dot, side});
        if (loaded.load != &load) continue;
        Value offsets = load.operands[1], mask = builder.broadcast(load.operands[2], function_.shape(offsets));

        for (const Op* movement : loaded.movements) {
          const Shape& to = function_.shape(movement->result());
          offsets = builder.move(movement->code, offsets, to, movement->attributes);
          mask = builder.move(movement->code, mask, to, movement->attributes);
        }
        Fragments fragments(function_, *dot);
        bool uses_engine = fragments.unit == DotUnit::warpgroup;
        int inner = uses_engine ? loaded.box->inner : loaded.inner;
        SharedFormat format = fragments.format(side, function_.dtype(load.result()), inner);
        for (int axis = 0; axis < 2; ++axis) {
          Value is_real = builder.apply(Code::less, builder.iota(format.shape[axis]), function_.shape(offsets)[axis]);
          offsets = builder.slice(offsets, axis, 0, format.shape[axis]);
          mask = builder.both(builder.slice(mask, axis, 0, format.shape[axis]),
                              builder.along(is_real, axis, function_.shape(offsets)));
        }
        Values operands{load.operands[0], offsets, mask};
        if (uses_engine) operands.push_back(loaded.box->build(builder));
        fetched_[{dot, side}] = builder.append(Code::fetch, operands, format.attributes(), {format.type()}).result();
      }
    }
  }

  void place_operands(Builder& builder, Op& dot) {
    Fragments fragments(function_, dot);
    for (int side = 0; side < 2; ++side) {
      Value& operand = dot.operands[side];
      if (fetched_.contains({&dot, side})) {
        operand = fetched_.at({&dot, side});
      } else if (side == 0 && fragments.unit != DotUnit::scalar) {
        Shape digits = fragments.left_operand(function_.shape(operand)[1]).encoded();
        Op& pinned = builder.append(Code::convert, {operand}, digits, {function_.type(operand)});
        pinned.text = "for the tensor cores";
        operand = pinned.result();
      }
    }
  }

  Function& function_;
  const Target& target_;
  const Op* grid_;
  std::vector<Op*> dots_;
  std::map<std::pair<const Op*, int>, Loaded> sources_;
  std::map<std::pair<const Op*, int>, Value> fetched_;
};

}  // namespace

void plan_dots(Function& function, const Target& target) {
  fuse_accumulators(function, function.body, count_uses(function));
  remove_dead_code(function);
  if (!find_all(function.body, Code::dot).empty()) return Planner(function, target).run();
  // Every product may have turned out to be unused since the boxes were added.
  walk(function.body, [](Op& op) {
    if (op.code == Code::load || op.code == Code::store) drop_box(op);
  });
  remove_dead_code(function);
}

}  // namespace tegula::passes
