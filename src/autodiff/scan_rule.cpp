// A scan computes y[t] = f(y[t - 1], x[t]). The whole cotangent of y[t] is then its own, plus that of y[t + 1] times
// the Jacobian of f. That is a linear recurrence in the other direction, and so a scan as well.
#include <algorithm>

#include "autodiff/rules.h"
#include "ir/formula.h"
#include "tegula/elementwise.h"

namespace tegula::autodiff {
namespace {

using detail::Trace;
using ir::Code;

/// A combiner, applied to whole tiles.
class AppliedFormula {
 public:
  AppliedFormula(const ir::Formula& formula, std::vector<Tile> inputs) : formula_(formula), values_(std::move(inputs)) {
    Trace& trace = *Trace::current();
    for (const ir::Formula::Step& step : formula.steps) {
      ir::OpData op{step.code, ir::Values{}};
      for (int operand : step.operands) op.operands.push_back(trace.read(values_[operand]));
      ir::Type type{step.dtype, elementwise_type(trace.function, step.code, op.operands).shape};
      values_.push_back(trace.wrap(trace.emit(op, type)));
      ops_.push_back(op);
    }
  }

  /// From the results' cotangents to the inputs'. All are whole tiles, even those of scalars.
  Cotangents pull_back_all(const Cotangents& results) const {
    Cotangents all(values_.size());
    auto add = [&](int number, const Tile& term) { all[number] = all[number] ? *all[number] + term : term; };
    for (size_t i = 0; i < results.size(); ++i) {
      if (const std::optional<Tile>& given = results[i]) add(formula_.results[i], *given);
    }
    for (size_t i = ops_.size(); i-- > 0;) {
      const ir::Formula::Step& own = formula_.steps[i];
      const std::optional<Tile>& cotangent = all[formula_.inputs.size() + i];
      if (!cotangent || own.code == Code::floor || own.code == Code::ceil || own.code == Code::round) continue;
      if (own.code == Code::bitcast) fail_at(Trace::current()->where(), "bitcast has no derivative");
      Step step{ops_[i], {}, values_[formula_.inputs.size() + i], *cotangent};
      for (int operand : own.operands) step.operands.push_back(values_[operand]);
      for (size_t j = 0; j < own.operands.size(); ++j) {
        if (!is_float(step.operands[j].dtype())) continue;
        Step whole = step;
        whole.operands[j] = step.operands[j].broadcast_to(cotangent->shape());
        add(own.operands[j], pull_back(whole, j));
      }
    }
    all.resize(formula_.inputs.size());
    return all;
  }

 private:
  const ir::Formula& formula_;
  std::vector<Tile> values_;
  std::vector<ir::OpData> ops_;
};

/// The entries that are not known to be zero, by row and column.
using Matrix = std::map<std::pair<size_t, size_t>, Tile>;

/// Solves total[t] = own[t] + weights[t] total[t - 1], in the direction of `options`.
std::vector<Tile> solve(Matrix weights, const std::vector<Tile>& own, int axis, ScanOptions options) {
  // The entries must be closed under products, and include the identity's.
  Tile zero = zeros(own[0].shape(), own[0].dtype());
  for (size_t middle = 0; middle < own.size(); ++middle) {
    weights.try_emplace({middle, middle}, zero);
    for (size_t row = 0; row < own.size(); ++row) {
      for (size_t column = 0; column < own.size(); ++column) {
        if (weights.contains({row, middle}) && weights.contains({middle, column}))
          weights.try_emplace({row, column}, zero);
      }
    }
  }
  std::vector<Tile> tiles = own;
  std::vector<Operand> identities(own.size(), 0);
  std::map<std::pair<size_t, size_t>, size_t> places;
  for (const auto& [entry, weight] : weights) {
    places[entry] = tiles.size();
    tiles.push_back(weight);
    identities.emplace_back(entry.first == entry.second ? 1 : 0);
  }
  auto then = [&](const std::vector<Tile>& first, const std::vector<Tile>& second) {
    Cotangents sums(second.begin(), second.begin() + std::ssize(own));
    sums.resize(second.size());
    auto add = [&](size_t place, const Tile& term) { sums[place] = sums[place] ? *sums[place] + term : term; };
    for (const auto& [entry, place] : places) {
      auto [row, middle] = entry;
      add(row, second[place] * first[middle]);
      for (const auto& [inner, inner_place] : places) {
        if (inner.first == middle) add(places.at({row, inner.second}), second[place] * first[inner_place]);
      }
    }
    std::vector<Tile> results;
    for (const std::optional<Tile>& each : sums) results.push_back(each.value_or(Tile()));
    return results;
  };
  tiles = scan(tiles, axis, identities, then, options);
  tiles.resize(own.size());
  return tiles;
}

/// The scan's inputs, with identities for absent elements; and the results that come just before each.
std::pair<std::vector<Tile>, std::vector<Tile>> combined_pairs(ir::Scan scan) {
  Trace& trace = *Trace::current();
  std::vector<Tile> earlier, later;
  for (size_t i = 0; i < scan.tiles.size(); ++i) {
    Tile tile = trace.wrap(scan.tiles[i]);
    for (ir::Value other : scan.tiles) tile = with_edges_of(tile, trace.wrap(other));
    later.push_back(tile.fill(trace.wrap(scan.identities[i])));
  }
  for (size_t i = 0; i < later.size(); ++i) scan.tiles[i] = trace.read(later[i]);
  for (scan.gives = 0; scan.gives < std::ssize(later); ++scan.gives) {
    Tile results = trace.wrap(trace.emit({Code::scan, scan}, trace.function.type(scan.tiles[scan.gives])));
    earlier.push_back(shifted(results, scan.axis, !scan.is_reverse, trace.wrap(scan.identities[scan.gives])));
  }
  return {earlier, later};
}

}  // namespace

Cotangents pull_back_scan(const ir::Scan& scan, const Cotangents& results) {
  Trace& trace = *Trace::current();
  ir::Formula formula = ir::Formula::of(trace.function, scan);
  ScanOptions backwards{.reverse = !scan.is_reverse};
  if (const std::optional<Tile>& only = results[0]; only && formula.only_operation() == Code::add)
    return {cumsum(only->fill(0), scan.axis, backwards)};

  auto [earlier, later] = combined_pairs(scan);
  std::vector<Tile> captured, own;
  for (ir::Value scalar : scan.captured) captured.push_back(trace.wrap(scalar));
  AppliedFormula applied(formula, ir::combiner_inputs(earlier, later, captured));
  size_t count = later.size();
  Shape shape = later[0].shape();
  DType dtype = std::ranges::count(formula.inputs, f64) > 0 ? f64 : f32;
  Matrix weights;
  for (size_t result = 0; result < count; ++result) {
    own.push_back(results[result].value_or(zeros(shape, dtype)).fill(0).to(dtype));
    if (!is_float(later[result].dtype())) continue;
    Cotangents unit(count);
    unit[result] = full(shape, 1, cotangent_type(later[result].dtype()));
    Cotangents slopes = applied.pull_back_all(unit);
    for (size_t input = 0; input < count; ++input) {
      if (const std::optional<Tile>& slope = slopes[input])
        weights[{input, result}] = shifted(slope->to(dtype), scan.axis, scan.is_reverse, 0);
    }
  }
  std::vector<Tile> solved = solve(weights, own, scan.axis, backwards);
  Cotangents totals(count);
  for (size_t i = 0; i < count; ++i) {
    if (is_float(later[i].dtype())) totals[i] = solved[i].to(cotangent_type(later[i].dtype()));
  }

  // The first result is its input. The formula says so too, but its slopes at an infinite identity may be NaN.
  Tile is_first = shifted(full(shape, false, boolean), scan.axis, !scan.is_reverse, true);
  Cotangents inputs = applied.pull_back_all(totals);
  inputs.erase(inputs.begin(), inputs.begin() + static_cast<int>(count));
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Tile>& input = inputs[i];
    if (i >= count && input) input = sum(where(is_first, 0, *input));
    if (const std::optional<Tile>& total = i < count ? totals[i] : std::nullopt) {
      input = where(is_first, *total, input.value_or(zeros(shape, total->dtype())));
      for (ir::Value tile : scan.tiles) input = with_edges_of(*input, trace.wrap(tile));
    }
  }
  return inputs;
}

}  // namespace tegula::autodiff
