#include "autodiff/sweep.h"

#include <algorithm>

#include "tegula/threads.h"

namespace tegula::autodiff {

using namespace ir;

void remark(SourceLine where, const std::string& text) {
  std::vector<Remark>& remarks = detail::Trace::current()->function.remarks;
  auto is_same = [&](const Remark& other) { return other.where.line == where.line && other.text == text; };
  if (std::ranges::none_of(remarks, is_same)) remarks.push_back({where, text, "differentiate"});
}

Sweep::Sweep(const Saveable& kernel, Replay& replay, const Activity& activity, Adjoints& adjoints)
    : kernel_(kernel),
      replay_(replay),
      trace_(replay.trace),
      forward_(replay.forward),
      activity_(activity),
      adjoints_(adjoints) {
  for (const Op* op : find_all(forward_.body, Code::reduce)) {
    if (op->as<Reduce>().combiner == Code::add) summed_.insert(op->as<Reduce>().tile);
  }
}

void Sweep::add(Value value, const Tile& cotangent) {
  if (!activity_.is_active(value)) return;
  Tile term = with_edges_of(cotangent, replay_.tile(value));
  std::optional<Tile>& whole = sums_[value].whole;
  whole = whole ? add_present(*whole, term) : term;
}

std::optional<Tile> Sweep::take(Value value) {
  Shape shape = forward_.shape(value);
  for (auto& pieces = sums_[value].pieces; !pieces.empty();) {
    int axis = std::get<0>(pieces.begin()->first);
    std::vector<Operand> parts;
    std::optional<Tile> edges;
    int64_t end = 0;
    auto pad_to = [&](int64_t start) {
      Shape gap = shape;
      gap[axis] = start - end;
      if (start > end) parts.emplace_back(zeros(gap, cotangent_type(forward_.dtype(value))));
    };
    std::erase_if(pieces, [&](const auto& piece) {
      auto [own_axis, start, extent] = piece.first;
      if (own_axis != axis || start < end) return false;
      pad_to(start);
      // One piece's edges along the other axes would make its neighbours absent too. So only the shared ones are kept.
      parts.emplace_back(piece.second.fill(0));
      edges = edges ? add_present(*edges, sum(piece.second, axis)) : sum(piece.second, axis);
      end = start + extent;
      return true;
    });
    pad_to(shape[axis]);
    if (edges) add(value, with_edges_of(join(parts, axis), edges->broadcast_to(shape)));
  }
  return sums_.extract(value).mapped().whole;
}

Tile Sweep::zeros_for(Value value) const { return zeros(forward_.shape(value), cotangent_type(forward_.dtype(value))); }

Tile Sweep::take_or_zeros(Value value) { return take(value).value_or(zeros_for(value)); }

void Sweep::pull(const Region& region) {
  load_counts(replay_, kernel_, region, counts_);
  for (size_t i = region.ops.size(); i-- > 0;) {
    const Op& op = *region.ops[i];
    trace_.move_to(op.where);
    if (op.code == Code::barrier) barrier();
    if (activity_.is_active(op) || op.code == Code::scan) pull(op, region);
  }
}

void Sweep::pull(const Op& op, const Region& region) {
  switch (op.code) {
    case Code::branch: return pull_branch(op);
    case Code::loop: return pull_loop(op);
    case Code::threads: return pull_threads(op);
    case Code::scan: return pull_scan(op, region);
    case Code::store_view:
    case Code::atomic_view: return pull_write(op);
    case Code::load_view: return adjoints_.give(op, take_or_zeros(op.result()));
    default: break;
  }
  std::optional<Tile> cotangent = take(op.result());
  if (!cotangent) return;
  if (op.code == Code::slice) return pull_slice(op, *cotangent);
  Step step{op, {}, replay_.tile(op.result()), *cotangent, summed_.contains(op.result())};
  for (Value operand : op.operands) step.operands.push_back(replay_.tile(operand));
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (activity_.leads_to(op, i)) add(op.operands[i], pull_back(step, i));
  }
}

void Sweep::pull_slice(const Op& op, const Tile& cotangent) {
  auto [source, axis, start] = op.as<Slice>();
  auto [piece, is_new] = sums_[source].pieces.try_emplace({axis, start, cotangent.size(axis)}, cotangent);
  if (!is_new) piece->second = add_present(piece->second, cotangent);
}

/// A scan of several tiles is one operation for each result. They are pulled back together, at the first of them.
void Sweep::pull_scan(const Op& op, const Region& region) {
  auto scan = op.as<Scan>();
  Cotangents results(scan.tiles.size());
  for (const Op* other : region.ops) {
    if (other->code != Code::scan) continue;
    scan.gives = other->as<Scan>().gives;
    if (OpData(Code::scan, scan) != *other) continue;
    if (other != &op && std::ranges::find(region.ops, other) < std::ranges::find(region.ops, &op)) return;
    std::optional<Tile>& total = results[scan.gives];
    if (std::optional<Tile> own = take(other->result())) total = total ? add_present(*total, *own) : own;
  }
  if (std::ranges::none_of(results, [](const auto& each) { return each.has_value(); })) return;
  Cotangents inputs = pull_back_scan(op.with(replay_[op.operands]).as<Scan>(), results);
  Values targets = scan.tiles;
  targets.insert(targets.end(), scan.captured.begin(), scan.captured.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<Tile>& input = inputs[i]) add(targets[i], *input);
  }
}

void Sweep::pull_write(const Op& op) {
  bool is_store = op.code == Code::store_view;
  Value data = is_store ? op.as<StoreView>().data : op.as<AtomicView>().data;
  add(data, adjoints_.take(op, is_store ? std::nullopt : take(op.result())));
}

}  // namespace tegula::autodiff
