#include <cmath>

#include "gradients.h"
#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(CrossEntropy);

void check_cross_entropy(const Array& logits, const Array& g, ops::CrossEntropyOptions options) {
  int64_t rows = logits.size(0), classes = logits.size(1);
  Integers wanted(rows);
  for (int64_t i = 0; i < rows; ++i) wanted[i] = i == 1 ? options.ignore_index : (classes - 1 + i / 2 * i) % classes;
  Doubles losses(rows), slopes = reference::softmax(logits), above = values_of(g);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t c = 0; c < classes; ++c) {
      double share = (c == wanted[i] ? 1 - options.label_smoothing : 0) + options.label_smoothing / classes;
      bool counts = wanted[i] != options.ignore_index;
      double& slope = slopes[i * classes + c];
      if (counts && share > 0) losses[i] -= share * std::log(slope);
      slope = counts ? (slope - share) * above[i] : 0;
    }
  }
  Array targets = Array::from(wanted, {rows}, i64, logits.device());
  Array out = Array::empty({rows}, g.dtype(), g.device()), log_sum_exp = Array::empty({rows}, g.dtype(), g.device());
  Array dlogits = Array::empty(logits.shape(), logits.dtype(), g.device());
  ops::cross_entropy_forward(logits, targets, options, out, log_sum_exp, {});
  ops::cross_entropy_backward(logits, targets, options, log_sum_exp, g, dlogits, {});
  EXPECT_TRUE(matches(out, losses)) << to_string(logits);
  EXPECT_TRUE(matches(dlogits, slopes)) << to_string(logits);
}

TEST_P(CrossEntropy, TakesShortRowsAndLongOddOnes) {
  check_cross_entropy(random({300, 10}), random({300}), {.ignore_index = 3, .label_smoothing = 0.2});
  check_cross_entropy(random({9, 8191}, bf16), random({9}), {.label_smoothing = 0.1});
  check_cross_entropy(random({1500, 3}, f64).permute({1, 0}), random({3}, f64), {});
}

TEST_P(CrossEntropy, TakesManyShortOddRowsAndRowsOfOneWideTile) {
  check_cross_entropy(random({18731, 14}), random({18731}), {.label_smoothing = 0.1});
  check_cross_entropy(random({3803, 69}, bf16), random({3803}), {.ignore_index = 5});
  check_cross_entropy(random({5, 4779}, bf16), random({5}), {});
  check_cross_entropy(random({5, 2196}), random({5}), {});
}

TEST_P(CrossEntropy, CutsFewLongRowsIntoParts) {
  check_cross_entropy(random({3, 30001}, bf16), random({3}), {.label_smoothing = 0.1});
  check_cross_entropy(random({9000, 2}, f64).permute({1, 0}), random({2}, f64), {});
}

TEST_P(CrossEntropy, TakesHugeLogitsAndImpossibleClasses) {
  for (int64_t classes : {5000, 20000}) {
    Doubles logits(classes, -INFINITY);
    logits[classes - 2] = logits[classes - 1] = 1e30;
    Array last = array({static_cast<double>(classes - 1)}, {1}, i32);
    EXPECT_TRUE(matches(ops::cross_entropy(array(logits, {1, classes}), last), {std::log(2.0)}));
  }
}

TEST(CrossEntropies, MoveOddRowsInVectors) {
  Array logits = meta({4096, 50257}, bf16), targets = meta({4096}, i64);
  Report of_parts = explain([&] { ops::cross_entropy(logits.narrow(0, 0, 64), targets.narrow(0, 0, 64)); })[0];
  EXPECT_EQ(count_of(of_parts.text(), "moves 2 bytes"), 0) << of_parts;
  std::vector<Report> reports = explain([&] {
    ops::cross_entropy(logits, targets);
    ops::cross_entropy_backward(logits, targets, {}, meta({4096}), meta({4096}), meta(logits.shape(), bf16), {});
  });
  ASSERT_EQ(reports.size(), 2U);
  for (const Report& report : reports) EXPECT_EQ(count_of(report.text(), "moves 2 bytes"), 0) << report;
}

TEST(CrossEntropies, RefuseWhatDoesNotFit) {
  Array logits = meta({4, 9}), targets = meta({4}, i64);
  EXPECT_TRUE(refuses([&] { ops::cross_entropy(logits, meta({9}, i64)); }, {"(N,C) and (N)", "i64[9]"}));
  EXPECT_TRUE(refuses([&] { ops::cross_entropy(logits, meta({4})); }, {"classes' numbers"}));
  EXPECT_TRUE(refuses([&] { ops::cross_entropy(meta({4, 9}, i32), targets); }, {"logits must hold floats"}));
  EXPECT_TRUE(refuses([&] { ops::cross_entropy(logits, targets, {.label_smoothing = 2}); }, {"from 0 to 1"}));
  Array row = Array::zeros({1, 9}, f32, Device::reference());
  for (int64_t wrong : {-1, 9}) {
    Array target = Array::from(Integers{wrong}, {1}, i64, row.device());
    EXPECT_TRUE(refuses([&] { ops::cross_entropy(row, target); }, {"neither one of the classes nor ignore_index"}));
  }
}

}  // namespace
}  // namespace tegula
