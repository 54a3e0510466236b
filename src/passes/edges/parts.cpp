#include "passes/edges/parts.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/linear.h"
#include "ir/ranges.h"
#include "support/union_find.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Every pair of a memory's accesses is compared, so a memory with more than this many is left as one part.
constexpr size_t most_compared = 128;

/// The elements that an access may touch: a box in its tensor's own axes.
struct Box {
  struct Side {
    /// Empty where the coordinate is a tile.
    std::optional<Linear> start;
    int64_t extent = 1;
  };
  const Op* op;
  /// The loops around it, from the outermost in.
  std::vector<const Op*> loops;
  std::vector<Side> sides = {};
};

class PartFinder {
 public:
  explicit PartFinder(const Function& function) : function_(function) { collect(function.body, {}); }

  std::map<const Op*, Part> run() {
    for (const auto& [memory, boxes] : boxes_) {
      bool is_written = std::ranges::any_of(boxes, [](const Box& box) { return box.op->code == Code::store_view; });
      bool can_conflict = boxes.size() > 1 || !boxes[0].loops.empty();
      if (is_written && can_conflict && boxes.size() <= most_compared) divide(boxes);
    }
    return std::move(parts_);
  }

 private:
  /// The accesses inside `threads` are left out, since each thread has coordinates of its own.
  void collect(const Region& region, const std::vector<const Op*>& loops) {
    for (const Op* op : region.ops) {
      std::vector<const Op*> inner_loops = loops;
      if (op->code == Code::loop) inner_loops.push_back(op);
      if (op->code == Code::threads) continue;
      for (const Region& inner : op->regions) collect(inner, inner_loops);
      if (op->code == Code::load_view || op->code == Code::store_view) add_box({op, loops});
    }
  }

  void add_box(Box box) {
    const Op& definition = *function_[accessed_memory(*box.op)].definition;
    if (definition.code == Code::pointers || definition.as<View>().offset) return;
    auto view = definition.as<View>();
    for (Value coordinate : view.coordinates) {
      Box::Side& side = box.sides.emplace_back();
      if (function_.shape(coordinate).empty()) side.start = linear_coordinate(function_, coordinate);
    }
    for (size_t i = 0; definition.code == Code::window && i < view.axes.size(); ++i)
      box.sides[view.axes[i]].extent = function_.shape(definition.result())[i];
    // The axes that `unsqueeze` has added come last. They have a stride of 0, and tell no elements apart.
    while (!box.sides.empty() && function_.constant(view.strides[box.sides.size() - 1]) == Number{})
      box.sides.pop_back();
    boxes_[view.memory].push_back(std::move(box));
  }

  bool varies(Value value, const Box& box, size_t depth) {
    if (depth >= box.loops.size()) return false;
    auto [entry, is_new] = variants_.try_emplace(box.loops[depth]);
    if (is_new) entry->second = variants_of(*box.loops[depth]);
    return entry->second.contains(value);
  }

  /// A box's side, while the first `depth` loops stay in one iteration. Its start has the terms that stay fixed then,
  /// and `index`. Any other term widens it by that term's range.
  Box::Side swept(const Box& box, size_t axis, size_t depth, Value index) {
    Box::Side side = box.sides[axis];
    if (!side.start) return side;
    for (auto [value, factor] : box.sides[axis].start->terms) {
      if (value == index || !varies(value, box, depth)) continue;
      const KnownRange& range = function_.range(value);
      if (range.min < -narrow_limit / 64 || range.max > narrow_limit / 64) return {};
      side.start->terms.erase(value);
      side.start->constant += std::min(factor * range.min, factor * range.max);
      side.extent += std::abs(factor) * (range.max - range.min);
    }
    return side;
  }

  /// Whether they can overlap while the first `depth` loops stay in one iteration. With `across`, they are in different
  /// iterations of the next loop.
  bool may_overlap(const Box& a, const Box& b, size_t depth, bool across) {
    Value index = across ? index_of(*a.loops[depth]) : Value{};
    for (size_t axis = 0; axis < std::min(a.sides.size(), b.sides.size()); ++axis) {
      Box::Side first = swept(a, axis, depth, index), second = swept(b, axis, depth, index);
      if (!first.start || !second.start || first.start->terms != second.start->terms) continue;
      // The first box lies this far after the second, and further by a multiple of `jump` that is not 0.
      int64_t gap = first.start->constant - second.start->constant;
      int64_t jump = across ? std::abs(first.start->terms[index]) * a.loops[depth]->as<Loop>().step : 0;
      bool is_after = gap + jump >= second.extent, is_before = gap - jump + first.extent <= 0;
      if (jump > 0 ? is_after && is_before : is_after || is_before) return false;
    }
    return true;
  }

  Overlap overlap_of(const Box& a, const Box& b) {
    size_t common = std::ranges::mismatch(a.loops, b.loops).in1 - a.loops.begin();
    for (size_t depth = 0; depth < common; ++depth) {
      if (may_overlap(a, b, depth, true)) return Overlap::unknown;
    }
    if (a.op == b.op || !may_overlap(a, b, common, false)) return Overlap::never;
    return a.loops == b.loops ? Overlap::in_one_iteration : Overlap::unknown;
  }

  void divide(const std::vector<Box>& boxes) {
    auto count = static_cast<int>(boxes.size());
    UnionFind parts(count);
    std::vector<Overlap> overlaps(count, Overlap::never);
    for (int i = 0; i < count; ++i) {
      for (int j = i; j < count; ++j) {
        if (boxes[i].op->code == Code::load_view && boxes[j].op->code == Code::load_view) continue;
        Overlap overlap = overlap_of(boxes[i], boxes[j]);
        if (overlap != Overlap::never) parts.unite(i, j);
        overlaps[i] = std::min(overlaps[i], overlap);
      }
    }
    for (int i = 0; i < count; ++i) overlaps[parts.find(i)] = std::min(overlaps[parts.find(i)], overlaps[i]);
    for (int i = 0; i < count; ++i) parts_[boxes[i].op] = {parts.find(i) + 1, overlaps[parts.find(i)]};
  }

  const Function& function_;
  std::map<Value, std::vector<Box>> boxes_;
  std::map<const Op*, std::set<Value>> variants_;
  std::map<const Op*, Part> parts_;
};

}  // namespace

std::map<const Op*, Part> find_parts(const Function& traced) { return PartFinder(traced).run(); }

}  // namespace tegula::passes
