// Pointers, gathers, scatters, atomics and random numbers.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/nvrtc.h"
#include "explain/explanation.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Addresses);

void added(Tensor a, Tensor b, Tensor c) {
  auto [i] = grid({ceil_div(c.size(0), 1024)});
  Tile n = i * 1024 + arange(1024), inside = n < c.size(0);
  store(c.data() + n, load(a.data() + n, {.mask = inside}) + load(b.data() + n, {.mask = inside}), {.mask = inside});
}

std::vector<int> vector_bytes(const Report& report) {
  std::vector<int> widths;
  for (const auto& access : detail::Explanation::of(report).accesses) {
    if (access.argument >= 0) widths.push_back(access.vector_bytes);
  }
  return widths;
}

TEST_P(Addresses, MasksKeepPointersInside) {
  Array out = filled(9, {2051});
  Kernel{added}(counting({2050}), filled(1, {2050}), out.narrow(0, 0, 2050));
  Doubles expected = values_of(counting({2050}, f32, 1));
  expected.push_back(9);
  EXPECT_EQ(values_of(out), expected);
}

TEST_P(Addresses, APointerAdvancesRoundALoop) {
  Array out = filled(0, {4});
  Kernel([](Tensor x, Tensor y) {
    Pointer row = x[1].data() + arange(4) * x.stride(2);
    Tile product = full({4}, 1, f32);
    for (Tile i : range(x.size(1))) {
      product *= load(row, {.mask = arange(4) < x.size(2), .other = arange(4) + i});
      row += x.stride(1);
    }
    store(y.data() + 3 - arange(4), product);
  })(counting({2, 3, 2}).permute({0, 2, 1}), out);
  EXPECT_EQ(values_of(out), (Doubles{3 * 4, 10 * 11, 8 * 9, 6 * 7}));
}

TEST(StrayPointers, AreReportedWithoutAGpu) {
  Kernel stray([](Tensor x) { store(x.data() + arange(5), 1); });
  for (Device device : {Device::reference(), Device::sim()}) {
    EXPECT_TRUE(refuses([&] { stray(Array::zeros({4}, f32, device)); }, {line_at(-2), "out of bounds"}));
  }
}

void embedded(Tensor table, Tensor ids, Tensor out) {
  auto [i] = grid(ids.tiles({4}));
  store(out.tile({4, 64}, {i, 0}), load(table.at(load(ids.tile({4}, {i})).unsqueeze(1), arange(64))));
}

TEST_P(Addresses, AGatherOutsideIsAbsent) {
  Array out = filled(9, {5, 2});
  std::string warnings = warnings_of([&] {
    Kernel{embedded}(counting({3, 2}), array({2, -1, 0, 3, 2}, {5}, i32), out);
  });
  EXPECT_EQ(count_of(warnings, "skips elements"), device() == Device::reference() || device() == Device::sim() ? 1 : 0);
  EXPECT_EQ(values_of(out), (Doubles{4, 5, 9, 9, 0, 1, 9, 9, 4, 5}));
}

TEST_P(Addresses, AScatterSkipsWhatIsOutside) {
  Array out = filled(9, {5});
  Kernel([](Tensor at, Tensor y) { store(y.narrow(0, 1, 3).at(load(at.tile({8}, {0}))), arange(8)); })(
      array({2, 3, 0, -1}, {4}, i64), out);
  EXPECT_EQ(values_of(out), (Doubles{9, 2, 9, 0, 9}));
}

TEST(Vectors, AreFoundAtTheOffsetsLevelAndInGathers) {
  EXPECT_EQ(vector_bytes(Kernel{added}.explain(meta({4096}), meta({4096}), meta({4096}))), (std::vector{16, 16, 16}));
  EXPECT_EQ(vector_bytes(Kernel{embedded}.explain(meta({9, 64}), meta({8}, i32), meta({8, 64}))).at(1), 16);
}

TEST_P(Addresses, AtomicAddsToOnePlaceAllCount) {
  Kernel pairs([](Tensor y) { atomic_add(y.at(arange(4) / 2), 1); });
  for (DType dtype : {f32, bf16, f16, f64, i32, u32, i64, u64}) {
    Array out = filled(0, {4}, dtype);
    pairs(out);
    EXPECT_EQ(values_of(out), (Doubles{2, 2, 0, 0}));
  }
}

void accumulated(Tensor x, Tensor y) {
  auto [i] = grid({x.size(0)});
  atomic_add(y.tile({1024}, {0}), load(x[i].tile({1024}, {0})));
}

TEST_P(Addresses, BlocksAddWholeVectors) {
  for (DType dtype : {f32, bf16, f16}) {
    for (int64_t length : {1024, 1001}) {
      Array out = filled(0, {length}, dtype);
      Kernel{accumulated}(filled(2, {7, 1024}, dtype), out);
      EXPECT_EQ(values_of(out), Doubles(length, 14));
    }
  }
}

TEST(Vectors, OfAtomicsOnlyWhereTheChipHasThem) {
  auto report = [](const char* target) {
    return explain([] { Kernel{accumulated}(meta({7, 1024}, bf16), meta({1024}, bf16)); }, target)[0];
  };
  EXPECT_EQ(vector_bytes(report("sm_90a")).back(), 16);
  EXPECT_EQ(vector_bytes(report("sm_80")).back(), 2);
  if (cuda::has_nvrtc()) {
    EXPECT_TRUE(contains(report("sm_80").ptx(), "atom.global.cas.b16"));
  }
}

TEST_P(Addresses, AtomicExtremes) {
  Kernel extremes([](Tensor x, Tensor y) {
    auto [i] = grid(x.tiles({64}));
    atomic_min(y.at(zeros({64}, i32)), load(x.tile({64}, {i})));
    atomic_max((y.data() + 1).where(arange(64) % 2 == 0), load(x.tile({64}, {i})));
  });
  for (DType dtype : {f32, f64, i32, i64}) {
    Array out = filled(0, {2}, dtype);
    extremes(counting({200}, dtype, -50), out);
    EXPECT_EQ(values_of(out), (Doubles{-50, 148}));
  }
  Array out = filled(0, {2});
  extremes(array({NAN, 1, 2}), out);
  EXPECT_TRUE(matches(out, {NAN, NAN}));
}

TEST_P(Addresses, AtomicBits) {
  Kernel combine([](Tensor x, Tensor all, Tensor any, Tensor odd) {
    auto [i] = grid(x.tiles({64}));
    Tile bits = load(x.tile({64}, {i})), parity = arange(64) % 2;
    atomic_and(all.at(parity), bits);
    atomic_or(any.at(parity), bits);
    atomic_xor(odd.at(parity), bits);
  });
  // From 256 to 461: the even numbers go to element 0, and the odd ones to element 1.
  Doubles odd_bits(2);
  for (int n = 256; n < 462; ++n) odd_bits[n % 2] = static_cast<int>(odd_bits[n % 2]) ^ n;
  for (DType dtype : {i32, u32, i64}) {
    Array all = filled(1023, {2}, dtype), any = filled(0, {2}, dtype), odd = filled(0, {2}, dtype);
    combine(counting({206}, dtype, 256), all, any, odd);
    EXPECT_EQ(values_of(all), (Doubles{256, 257}));
    EXPECT_EQ(values_of(any), (Doubles{510, 511}));
    EXPECT_EQ(values_of(odd), odd_bits);
  }
  EXPECT_THROW(combine(filled(0, {2}), filled(0, {2}), filled(0, {2}), filled(0, {2})), Error);
}

TEST_P(Addresses, EveryThreadLearnsATicket) {
  Array counter = filled(0, {1}, i32), out = filled(0, {5, 512}, i32);
  Kernel([](Tensor next, Tensor y) {
    grid({5});
    Tile ticket = atomic_add(next.at(0), 1);
    store(y[ticket].tile({512}, {0}), ticket * 512 + arange(512));
  })(counter, out);
  EXPECT_EQ(values_of(out), values_of(counting({5, 512}, i32)));
}

TEST_P(Addresses, ExchangesGiveTheOldValue) {
  for (DType dtype : {f32, f64, u32, i64}) {
    Array x = counting({3}, dtype), old = filled(9, {2, 3}, dtype);
    Kernel([](Tensor data, Tensor y) {
      store(whole(y[0]), atomic_compare_exchange(whole(data), 1, 7));
      store(whole(y[1]), atomic_exchange(whole(data), 5));
    })(x, old);
    EXPECT_EQ(values_of(old), (Doubles{0, 1, 2, 0, 7, 2}));
    EXPECT_EQ(values_of(x), Doubles(3, 5));
  }
}

TEST(Atomics, RaceWithAnotherBlocksLoad) {
  Kernel peeks([](Tensor x, Tensor y) {
    auto [i] = grid({2});
    atomic_add(x.at(0), 1);
    store(y.at(i), load(x.at(0)));
  });
  EXPECT_TRUE(refuses([&] { peeks(Array::zeros({1}, i32, Device::sim()), Array::zeros({2}, i32, Device::sim())); },
                      {"race", "updates"}));
}

void noise(Tensor y, const Tile& seed, int tile, bool is_normal) {
  auto [i] = grid(y.tiles({tile}));
  Tile counter = i * tile + arange(tile);
  store(y.tile({tile}, {i}), is_normal ? random_normal(seed, counter) : random_uniform(seed, counter));
}

TEST_P(Addresses, RandomNumbersArePhiloxAndIgnoreTiling) {
  Array first = filled(0, {1}, u32);
  Kernel([](Tensor y, const Tile& zero) { store(whole(y), random_bits(zero, zero)); })(first, 0);
  EXPECT_EQ(values_of(first), Doubles{0x6627e8d5});
  auto drawn = [&](int seed, int tile, bool is_normal) {
    Array out = filled(0, {10000});
    Kernel{noise}(out, seed, tile, is_normal);
    return values_of(out);
  };
  Doubles uniform = drawn(1, 256, false), normal = drawn(1, 256, true);
  EXPECT_EQ(drawn(1, 96, false), uniform);
  EXPECT_NE(drawn(2, 256, false), uniform);
  EXPECT_NEAR(std::accumulate(uniform.begin(), uniform.end(), 0.0) / 10000, 0.5, 0.01);
  EXPECT_NEAR(std::accumulate(normal.begin(), normal.end(), 0.0) / 10000, 0, 0.04);
  EXPECT_NEAR(std::inner_product(normal.begin(), normal.end(), normal.begin(), 0.0) / 10000, 1, 0.05);
}

}  // namespace
}  // namespace tegula
