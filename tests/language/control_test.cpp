#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Control);

TEST_P(Control, ARangeMayBeShortOrEmpty) {
  Kernel total([](Tensor x, Tensor y, const Tile& start) {
    Tile acc = zeros({32}, f32);
    for (Tile i : range(start, 8)) acc += load(x[i].tile({32}, {0})).fill(0);
    store(whole(y), acc);
  });
  Array x = counting({8, 1}, f32, 1).broadcast_to({8, 32}), out = filled(-1, {32});
  for (auto [start, expected] : {std::pair{9, 0}, {8, 0}, {7, 8}, {6, 15}, {5, 21}}) {
    total(x, out, start);
    EXPECT_EQ(values_of(out), Doubles(32, expected));
  }
}

TEST_P(Control, ALoadMayBeCarriedToTheNextTrip) {
  Array out = filled(0, {1});
  Kernel([](Tensor x, Tensor y) {
    Tile tile = full({1}, 100, f32), acc = zeros({1}, f32);
    for (Tile i : range(x.size(0))) {
      acc += tile;
      tile = load(x.tile({1}, {i}));
    }
    store(whole(y), acc);
  })(array({1, 2, 3}), out);
  EXPECT_EQ(values_of(out), Doubles{103});
}

TEST_P(Control, VariablesSwapAndCopiesAreSnapshots) {
  Array out = filled(0, {3}, i64);
  Kernel([](Tensor y) {
    Tile a = zeros({1}, i64), b = a + 1, first = b;
    for (Tile i : range(0, 20, 2)) {
      a += b + 0 * i;
      std::swap(a, b);
    }
    store(whole(y), join({a, b, first}, 0));
  })(out);
  EXPECT_EQ(values_of(out), (Doubles{55, 89, 1}));
}

TEST_P(Control, BranchesAndLoopsNest) {
  Array out = filled(0, {6}, i64);
  Kernel([](Tensor y) {
    Tile n = grid({y.size(0)})[0], evens = zeros({}, i64), odds = evens;
    for (Tile i : range(n + 1)) {
      when(i % 2 == 0, [&] { evens += i; }).otherwise([&] {
        for (Tile j : range(i)) when(j > 0, [&] { odds += 100; });
      });
    }
    when(n != 1, [&] { store(y.tile({1}, {n}), evens + odds + 1); });
  })(out);
  EXPECT_EQ(values_of(out), (Doubles{1, 0, 3, 203, 207, 607}));
}

TEST_P(Control, ALoadedScalarCanSteer) {
  Array out = filled(0, {3});
  Kernel([](Tensor x, Tensor lengths, Tensor y) {
    auto [row] = grid({lengths.size(0)});
    Tile acc = zeros({}, f32);
    for (Tile i : range(load(lengths[row].tile({}, {})))) acc += load(x[i].tile({}, {})).fill(0);
    store(y[row].tile({}, {}), acc);
  })(array({1, 2, 4}), array({2, 0, 7}, {3}, i32), out);
  EXPECT_EQ(values_of(out), (Doubles{3, 0, 7}));
}

TEST_P(Control, AGridMayPassCudasLimits) {
  Array out = filled(-1, {65536}, i32);
  Kernel([](Tensor y) {
    auto [i, j, k] = grid({1, 1, y.size(0)});
    store(y.tile({1}, {k}), i + j + k);
  })(out);
  EXPECT_EQ(values_of(out), values_of(counting({65536}, i32)));
}

TEST_P(Control, EveryIndexOfAGridRunsOnce) {
  Kernel number([](Tensor y) {
    auto [i, j, k] = grid({y.size(0), y.size(1), y.size(2)});
    store(y.tile({1, 1, 1}, {i, j, k}), (i * y.size(1) + j) * y.size(2) + k);
  });
  for (const Shape& shape : std::vector<Shape>{{3, 7, 5}, {2, 1, 64}, {11, 16, 1}}) {
    Array out = filled(-1, shape, i32);
    number(out);
    EXPECT_EQ(values_of(out), values_of(counting(shape, i32)));
  }
}

TEST_P(Control, ABlockSeesItsOwnStores) {
  Array scratch = filled(0, {8, 256}), out = filled(0, {256, 8}), x = counting({8, 256});
  Kernel([](Tensor from, Tensor buffer, Tensor to) {
    store(whole(buffer), load(whole(from)));
    store(whole(to), load(whole(buffer.permute({1, 0}))) + load(buffer.window({1, 8}, {7, 248})) * 0);
  })(x, scratch, out);
  EXPECT_EQ(values_of(out), values_of(x.permute({1, 0})));
}

TEST_P(Control, AStoreWaitsForTheLoadsItOverwrites) {
  Array x = counting({1024});
  Kernel([](Tensor data) {
    for (Tile i : range(3)) store(data.window({1024}, {0 * i}), load(data.window({1024}, {1})));
  })(x);
  Doubles expected = values_of(counting({1021}, f32, 3));
  expected.resize(1024, 1023);
  EXPECT_EQ(values_of(x), expected);
}

TEST_P(Control, AWhileLoopRunsUntilItsConditionFails) {
  Array steps = filled(-1, {3}, i32), per_thread = filled(-1, {32}, i32);
  Kernel([](Tensor x, Tensor y, Tensor z) {
    auto [i] = grid({3}, {.threads = 32});
    auto collatz = [](Tile n) {
      Tile count = zeros({}, i32);
      loop_while([&] { return n != 1; },
                 [&] {
                   n = where(n % 2 == 0, n / 2, 3 * n + 1);
                   count += 1;
                 });
      return count;
    };
    y(i) = collatz(x(i));
    when(i == 0, [&] {
      for (Thread t : threads()) z(t.index()) = collatz(t.index() + 1);
    });
  })(array({1, 6, 27}, {3}, i32), steps, per_thread);
  EXPECT_EQ(values_of(steps), (Doubles{0, 8, 111}));
  EXPECT_EQ(values_of(per_thread.narrow(0, 0, 7)), (Doubles{0, 1, 7, 2, 5, 8, 16}));
}

TEST_P(Control, AWhileLoopCarriesTiles) {
  Array x = array({3, 100, 17});
  Kernel([](Tensor x) {
    Tile values = load(x.tile({64}, {0}));
    loop_while([&] { return amax(values) > 20; }, [&] { values /= 2; });
    store(x.tile({64}, {0}), values);
  })(x);
  EXPECT_EQ(values_of(x), (Doubles{0.375, 12.5, 2.125}));
}

TEST_P(Control, ARangeCountsDown) {
  Kernel kernel([](Tensor out, Tile begin, Tile end) {
    Tile digits = zeros({}, i64);
    for (Tile k : range(begin, end, -3)) digits = digits * 10 + k;
    out(0) = digits;
  });
  for (auto [begin, end, expected] : {std::tuple{9, 0, 963}, {9, -1, 9630}, {2, 2, 0}, {1, 5, 0}}) {
    Array out = filled(-1, {1}, i64);
    kernel(out, begin, end);
    EXPECT_EQ(values_of(out)[0], expected);
  }
}

/// Adds up a row's elements until one is 0, but skips the negative ones. Each is also copied until then.
Tile sum_until_zero(const Tensor& row, const Tensor& copied, bool is_while) {
  Tile total = zeros({}, f32), k = zeros({}, i64);
  auto body = [&](const Tile& at) {
    Tile value = row(at);
    copied(at) = value;
    continue_if(value < 0);
    value *= 2;
    break_if(value == 0);
    total += value / 2;
    break_if(total > 100);
  };
  if (is_while) loop_while([&] { return k < row.size(0); }, [&] { body((k += 1) - 1); });
  if (!is_while) {
    for (Tile at : range(row.size(0))) body(at);
  }
  return total;
}

TEST_P(Control, ALoopIsLeftOrAnIterationSkipped) {
  Kernel kernel([](Tensor x, Tensor copied, Tensor totals, bool is_while, bool per_thread) {
    Tile i = grid({per_thread ? full({}, 1, i64) : x.size(0)}, {.threads = 32})[0];
    if (!per_thread) return void(totals(i) = sum_until_zero(x[i], copied[i], is_while));
    for (Thread t : threads()) {
      exit_if(t.index() >= x.size(0));
      totals(t.index()) = sum_until_zero(x[t.index()], copied[t.index()], is_while);
    }
  });
  for (int way = 0; way < 4; ++way) {
    Array copied = filled(9, {3, 4}), totals = filled(9, {3});
    kernel(array({1, -2, 0, 5, 1, 2, -3, 4, 60, 70, 1, 1}, {3, 4}), copied, totals, way % 2 == 1, way >= 2);
    EXPECT_EQ(values_of(totals), (Doubles{1, 7, 130})) << way;
    EXPECT_EQ(values_of(copied), (Doubles{1, -2, 0, 9, 1, 2, -3, 4, 60, 70, 9, 9})) << way;
  }
}

TEST(EarlyExits, StandDirectlyInALoop) {
  Kernel kernel([](Tensor x, bool is_in_loop) {
    if (!is_in_loop) continue_if(x(0) > 0);
    for (Tile k : range(3)) when(k > 0, [&] { break_if(x(0) > 0); });
  });
  EXPECT_TRUE(refuses([&] { kernel(meta({1}), false); }, {"control_test.cpp", "continue_if stands directly in"}));
  EXPECT_TRUE(refuses([&] { kernel(meta({1}), true); }, {"break_if stands directly in"}));
}

}  // namespace
}  // namespace tegula
