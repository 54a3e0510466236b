// A scan within a warp. It takes the digits of the scanned axis from the lowest up, and each digit merges groups of
// elements into larger groups. After each, every element has its prefix within its group, and the group's total.
#include <algorithm>

#include "ir/formula.h"
#include "passes/lower/lowering.h"

namespace tegula::passes {
namespace {

using namespace ir;

struct PlacedDigit {
  Digit digit;
  Level level;
  /// What one step of it adds to the register's or the lane's number.
  int64_t weight;
};

std::vector<PlacedDigit> digits_along(const Distribution& distribution, int axis) {
  std::vector<PlacedDigit> digits;
  for (Level level : {Level::registers, Level::lanes}) {
    int64_t weight = 1;
    for (const Digit& digit : distribution.digits()[level]) {
      if (digit.axis == axis) digits.push_back({digit, level, weight});
      weight *= digit.extent;
    }
  }
  std::sort(digits.begin(), digits.end(),
            [](const PlacedDigit& a, const PlacedDigit& b) { return a.digit.stride < b.digit.stride; });
  return digits;
}

/// The scans that give the other tiles build the same operations, which the builder shares.
class ScanLowering {
 public:
  ScanLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        scan_(op.as<Scan>()),
        formula_(Formula::of(lowering.source, scan_)),
        layout_(lowering.source.distribution(scan_.tiles[0])) {
    for (Value scalar : scan_.identities) identity_.push_back(lowering.scalar(scalar));
    for (Value scalar : scan_.captured) captured_.push_back(lowering.scalar(scalar));
  }

  void run() {
    totals_.resize(layout_.registers());
    for (Value tile : scan_.tiles) {
      Values registers = lowering_.elements(tile, layout_);
      for (size_t index = 0; index < registers.size(); ++index) totals_[index].push_back(registers[index]);
    }
    // In a forward scan, padding comes after every real element, so what it holds does not matter.
    for (int index = 0; scan_.is_reverse && index < layout_.registers(); ++index) {
      Value position = lowering_.coordinates(layout_, index)[scan_.axis];
      totals_[index] =
          select(builder_.apply(Code::less, position, layout_.shape()[scan_.axis]), totals_[index], identity_);
    }
    results_ = scan_.prefix == Prefix::exclusive ? std::vector(totals_.size(), identity_) : totals_;
    for (const auto& [digit, level, weight] : digits_along(layout_, scan_.axis)) {
      if (level == Level::registers) across_registers(digit.extent, weight);
      if (level == Level::lanes) across_lanes(digit.extent, weight);
    }
    give_result();
  }

 private:
  /// One scalar for each of the scanned tiles.
  using Element = Values;

  void give_result() {
    Distribution to = lowering_.source.distribution(op_.result());
    Values registers;
    for (int index = 0; index < to.registers(); ++index) {
      int64_t source = layout_.holder(to.coordinates({{index}}))[Level::registers];
      registers.push_back((scan_.prefix == Prefix::total ? totals_ : results_)[source][scan_.gives]);
    }
    lowering_.set(op_.result(), registers);
  }

  Element combine(const Element& earlier, const Element& later) {
    if (earlier == identity_ || later == identity_) return earlier == identity_ ? later : earlier;
    return formula_.run(combiner_inputs(earlier, later, captured_),
                        [&](const Formula::Step& step, const Values& operands) {
                          return builder_.make({step.code, operands}, {step.dtype});
                        });
  }

  Element select(Value condition, Element then, const Element& otherwise) {
    for (size_t i = 0; i < then.size(); ++i) then[i] = builder_.select(condition, then[i], otherwise[i]);
    return then;
  }

  void across_registers(int64_t extent, int64_t weight) {
    for (int64_t first = 0; first < std::ssize(totals_); ++first) {
      if (first / weight % extent != 0) continue;
      Element running = identity_;
      for (int64_t step = 0; step < extent; ++step) {
        int64_t index = first + (scan_.is_reverse ? extent - 1 - step : step) * weight;
        results_[index] = combine(running, results_[index]);
        running = combine(running, totals_[index]);
      }
      for (int64_t step = 0; step < extent; ++step) totals_[first + step * weight] = running;
    }
  }

  /// Registers with the same total share these shuffles, since the builder shares equal operations.
  void across_lanes(int64_t extent, int64_t weight) {
    Value position = lowering_.digit_of(lowering_.thread_index(), weight, extent);
    for (size_t index = 0; index < totals_.size(); ++index) {
      Element before = identity_, &total = totals_[index];
      for (int64_t bit = 1; bit < extent; bit *= 2) {
        Element other = total;
        for (Value& part : other) {
          part = builder_.make(Shuffle{.value = part, .lane = builder_.integer(bit * weight), .is_xor = true},
                               lowering_.output.type(part));
        }
        Value is_later = builder_.apply(scan_.is_reverse ? Code::equal : Code::not_equal,
                                        builder_.apply(Code::bit_and, position, bit), 0);
        before = select(is_later, combine(other, before), before);
        if (!formula_.only_operation()) {
          Element earlier = select(is_later, other, total);
          other = select(is_later, total, other);
          total = earlier;
        }
        total = combine(total, other);
      }
      results_[index] = combine(before, results_[index]);
    }
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Scan scan_;
  Formula formula_;
  Distribution layout_;
  Element identity_;
  Values captured_;
  /// For each register.
  std::vector<Element> results_, totals_;
};

}  // namespace

void lower_scan(Lowering& lowering, const Op& op) { ScanLowering(lowering, op).run(); }

}  // namespace tegula::passes
