// A scan within a warp. It takes the digits of the scanned axis from the lowest up, and each digit merges groups of
// elements into larger groups. After each, every element has its prefix within its group, and the group's total.
#include <algorithm>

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

class ScanLowering {
 public:
  ScanLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        scan_(op.as<Scan>()),
        dtype_(lowering.source.dtype(op.result())),
        identity_(builder_.constant(dtype_, identity_of(scan_.combiner, dtype_))) {}

  void run() {
    Distribution distribution = lowering_.source.distribution(op_.result());
    totals_ = lowering_.elements(scan_.tile, distribution);
    results_ = scan_.is_exclusive ? Values(totals_.size(), identity_) : totals_;
    for (const auto& [digit, level, weight] : digits_along(distribution, scan_.axis)) {
      if (level == Level::registers) across_registers(digit.extent, weight);
      if (level == Level::lanes) across_lanes(digit.extent, weight);
    }
    lowering_.set(op_.result(), results_);
  }

 private:
  Value combine(Value a, Value b) {
    return a == identity_ ? b : b == identity_ ? a : builder_.apply(scan_.combiner, {a, b});
  }

  void across_registers(int64_t extent, int64_t weight) {
    for (int64_t first = 0; first < std::ssize(totals_); ++first) {
      if (first / weight % extent != 0) continue;
      Value running = identity_;
      for (int64_t index = first; index < first + extent * weight; index += weight) {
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
      Value before = identity_;
      for (int64_t bit = 1; bit < extent; bit *= 2) {
        Value other = builder_.make(
            Shuffle{.value = totals_[index], .lane = builder_.integer(bit * weight), .is_xor = true}, {dtype_});
        Value is_upper = builder_.apply(Code::not_equal, builder_.apply(Code::bit_and, position, bit), 0);
        before = builder_.select(is_upper, combine(other, before), before);
        totals_[index] = combine(totals_[index], other);
      }
      results_[index] = combine(before, results_[index]);
    }
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Scan scan_;
  DType dtype_;
  Value identity_;
  Values results_, totals_;
};

}  // namespace

void lower_scan(Lowering& lowering, const Op& op) { ScanLowering(lowering, op).run(); }

}  // namespace tegula::passes
