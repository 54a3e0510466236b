// A producer and consumers that the author writes.
#include "reference.h"
#include "testing.h"

namespace tegula {
namespace {

TEGULA_DEVICE_SUITE(Roles);

enum class Way : uint8_t { plain, scaled, releases_first, releases_late, no_release, one_take_more, one_put_more };

void product_by_roles(Tensor a, Tensor b, Tensor c, Shape tile, int stages, Way way) {
  auto A = a.tiles({tile[0], tile[2]}), B = b.tiles({tile[2], tile[1]}), C = c.tiles({tile[0], tile[1]});
  std::array<Tile, 2> at = grid(C);
  Ring ring(stages);
  auto producer = [&] {
    for (Tile k : range(A.count(1) + (way == Way::one_put_more ? 1 : 0))) ring.put({A(at[0], k), B(k, at[1])});
  };
  auto consumers = [&] {
    Tile acc = zeros({tile[0], tile[1]}, f32);
    for (Tile k : range(A.count(1) + (way == Way::one_take_more ? 1 : 0))) {
      auto [left, right] = ring.take<2>();
      if (way == Way::releases_first) ring.release();
      if (way == Way::releases_late) when(k > 0, [&] { ring.release(); });
      acc += way == Way::scaled ? dot(left * 2, right * 0.5) : dot(left, right);
      if (way != Way::releases_first && way != Way::releases_late && way != Way::no_release) ring.release();
    }
    if (way == Way::releases_late) ring.release();
    store(C(at[0], at[1]), acc);
  };
  roles(producer, consumers);
}

TEST_P(Roles, Multiply) {
  struct Case {
    Shape tile;
    DType dtype;
    int64_t depth;
    bool transposes_b;
    int stages;
    Way way;
  };
  for (const auto& [tile, dtype, depth, transposes_b, stages, way] :
       {Case{{128, 128, 64}, bf16, 200, false, 3, Way::plain},
        {{64, 48, 32}, f16, 104, true, 1, Way::plain},
        {{64, 64, 32}, bf16, 100, true, 2, Way::scaled},
        {{128, 64, 32}, bf16, 128, false, 2, Way::releases_first},
        {{128, 64, 32}, bf16, 128, false, 2, Way::releases_late},
        {{16, 24, 16}, f16, 33, false, 4, Way::plain},
        {{32, 32, 8}, f32, 20, false, 2, Way::plain}}) {
    Array a = random({150, depth}, dtype), out = filled(0, {150, 136});
    Array b = transposes_b ? random({136, depth}, dtype).permute({1, 0}) : random({depth, 136}, dtype);
    Kernel{product_by_roles}(a, b, out, tile, stages, way);
    EXPECT_TRUE(matches(out, reference::matmul(a, b))) << to_string(a) << static_cast<int>(way);
  }
}

TEST_P(Roles, NeedNoDot) {
  Kernel kernel([](Tensor x, Tensor order, Tensor sums) {
    Tile j = grid({sums.size(1) / 64})[0];
    Ring ring(3);
    roles(
        [&] {
          for (Tile k : range(order.size(0))) ring.put({x.tile({8, 64}, {order(k), j})});
        },
        [&] {
          Tile total = zeros({1, 64}, f32);
          for (Tile k : range(order.size(0))) {
            total += (k + 1).to(f32) * sum(ring.take()[0], 0);
            ring.release();
          }
          store(sums.tile({1, 64}, {0, j}), total);
        });
  });
  Array sums = filled(0, {1, 320});
  kernel(filled(1, {20, 320}), array({2, 0, 7, 1, 1}, {5}, i32), sums);
  EXPECT_EQ(values_of(sums), Doubles(320, 4 + 2 * 8 + 4 * 8 + 5 * 8));
}

TEST(RoleMistakes, AreReportedAtTheAuthorsLine) {
  for (Device device : {Device::sim(), Device::reference()}) {
    auto run = [&](int stages, Way way) {
      return [=] {
        auto matrix = [&] { return Array::zeros({128, 128}, bf16, device); };
        Kernel{product_by_roles}(matrix(), matrix(), matrix(), Shape{64, 64, 32}, stages, way);
      };
    };
    EXPECT_TRUE(refuses(run(2, Way::no_release), {"roles_test.cpp", "deadlock", "a release is missing"}));
    EXPECT_TRUE(refuses(run(8, Way::no_release), {"roles_test.cpp", "end while they hold a stage"}));
    EXPECT_TRUE(refuses(run(2, Way::one_take_more), {"roles_test.cpp", "deadlock", "never puts"}));
    EXPECT_TRUE(refuses(run(2, Way::one_put_more), {"roles_test.cpp", "without taking every stage"}));
  }
}

TEST(RoleMistakes, AreRefused) {
  Kernel kernel([](Tensor x, Tensor y, int mistake) {
    grid({1});
    Ring ring(2);
    auto producer = [&] {
      ring.put({(mistake == 0 ? y : x).tile({8, 64}, {0, 0})});
      if (mistake == 1) store(whole(y), 0);
      if (mistake == 2) ring.put({x.tile({4, 64}, {0, 0})});
      if (mistake == 3) ring.release();
    };
    roles(producer, [&] {
      store(whole(y), ring.take()[0]);
      ring.release();
    });
  });
  auto compile = [&](int mistake, const char* chip = "sm_90a") {
    return [=] { explain([&] { kernel(meta({8, 64}), meta({8, 64}), mistake); }, chip); };
  };
  EXPECT_TRUE(refuses(compile(0), {"roles_test.cpp", "tensors that the kernel does not write"}));
  EXPECT_TRUE(refuses(compile(1), {"leave this to the consumers"}));
  EXPECT_TRUE(refuses(compile(2), {"the same shapes and types"}));
  EXPECT_TRUE(refuses(compile(3), {"release is for the consumers"}));
  EXPECT_TRUE(refuses(compile(4, "sm_80"), {"sm_90 or later"}));
}

TEST_P(Roles, MayScatterAtomicsOntoASmallTensor) {
  Kernel kernel([](Tensor x, Tensor totals) {
    Tile i = grid({x.size(0) / 8})[0];
    Ring ring(1);
    roles(
        [&] {
          ring.put({x.tile({8, 64}, {i, 0})});
        },
        [&] {
          atomic_add(totals.at((arange(64) % 2).broadcast_to({8, 64})), ring.take()[0]);
          ring.release();
        });
  });
  Array totals = filled(0, {2});
  kernel(filled(1, {24, 64}), totals);
  EXPECT_EQ(values_of(totals), (Doubles{768, 768}));
}

TEST(RoleCode, IsPipelinedAsAnInferredLoopIs) {
  Array matrix = meta({4096, 4096}, bf16);
  Report report =
      Kernel{product_by_roles}.explain(matrix, matrix, meta({4096, 4096}, bf16), Shape{128, 256, 64}, 4, Way::plain);
  EXPECT_TRUE(compiles_cleanly(report));
  EXPECT_EQ(count_of(report.text(), "TMA, 4 stages"), 2);
  EXPECT_TRUE(contains(report.cuda(), "wgmma.wait_group.sync.aligned 1"));
}

}  // namespace
}  // namespace tegula
