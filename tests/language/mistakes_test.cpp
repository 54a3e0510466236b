// Each mistake is refused with the author's line, the cause and the fix. Those that the C++ compiler refuses are in
// python/test_compile_errors.py.
#include "testing.h"

namespace tegula {
namespace {

/// The kernel is refused at the line where it starts, plus `offset`.
testing::AssertionResult is_refused(void (*kernel)(Tensor), int offset, std::vector<std::string> parts,
                                    SourceLine where = SourceLine()) {
  parts.push_back(line_at(offset, where) + ':');
  return refuses([&] { Kernel(kernel).explain(meta({4, 6})); }, parts);
}

#define REFUSED(statement, ...) EXPECT_TRUE(is_refused([]([[maybe_unused]] Tensor x) { statement; }, 0, {__VA_ARGS__}))

Tile some(const Shape& shape, DType dtype = f32) { return zeros(shape, dtype); }

TEST(Mistakes, InShapes) {
  REFUSED(some({3, 4}) + some({5}), "(3,4) and (5) do not broadcast");
  REFUSED(some({3, 4}).reshape({5, -1}), "cannot reshape (3,4) to (5,-1)");
  REFUSED(some({3}).slice(0, 2, 4), "outside axis 0 of (3)");
  REFUSED(some({3}).squeeze(0), "extent is not 1");
  REFUSED(sum(some({3}), 1), "no axis 1 at rank 1");
  REFUSED(split<2>(some({3}), 0), "2 equal parts");
  REFUSED(join({some({3, 1}), some({2, 1})}, 1), "cannot join (3,1) and (2,1)");
  REFUSED(some({3, 1}).permute({0, 0}), "each of 2 axes once");
  REFUSED(zeros({0}, f32), "must be positive");
  REFUSED(zeros({1 << 20, 1 << 20}, f32), "past the limit");
  REFUSED(x.tiles({8}), "rank 2 has no tiles of shape (8)");
  REFUSED(x.tiles({8, 8})(0), "takes 2 indices, not 1");
  REFUSED(store(whole(x), some({5})), "(5) does not broadcast to (4,6)");
}

TEST(Mistakes, InProducts) {
  REFUSED(dot(some({3, 4}), some({5, 6})), "(M,K) and (K,N)", "not (3,4) and (5,6)");
  REFUSED(dot(some({3, 4}, i32), some({4, 6}, i32)), "floats or i8, not i32");
  REFUSED(store(whole(x), dot(load(x.at(arange(16).reshape({4, 4}), 0)), load(whole(x)))), "whole rows or columns",
          "fill()");
}

TEST(Mistakes, InTypes) {
  REFUSED(some({2}) & 1, "takes integers, not f32");
  REFUSED(some({2}, u8) + 300, "300 does not fit", "to()");
  REFUSED(some({2}, u64) + some({2}, i32), "u64 and i32");
  REFUSED(where(some({2}), 1, 2), "must be bool");
  REFUSED(some({2}).bitcast(i64), "same size");
  REFUSED(x[0.5], "integer scalar, not f64");
  REFUSED(when(some({2}, boolean), [] {}), "bool scalar", "where()");
  REFUSED(Tile() + 1, "never given a value");
}

TEST(Mistakes, InWhatTheLaunchSettles) {
  REFUSED(require(x.rank() == 3, "x needs three axes"), "x needs three axes");
  REFUSED(require(x.size(0) == x.size(1), "x must be square"), "x must be square, in kernel(f32[4,6])");
  REFUSED(require(sum(load(whole(x))) > 0), "only on sizes and scalar arguments");
  REFUSED(grid({1}, {.threads = 48}), "multiple of 32");
  REFUSED((grid({1}), grid({2})), "one grid");
  REFUSED(when(true, [] { grid({1}); }), "cannot be inside");
  REFUSED(x.narrow(0, 0, x.size(1) - 1).constant_size(0), "narrowed");
}

TEST(Mistakes, PastABudget) {
  REFUSED(store(x.tile({1024, 1024}, {0, 0}), 1), "registers", "smaller tiles");
  Kernel big([](Tensor x, Tensor y) {
    Tensor buffer = shared({256, 128}, f32);
    store(whole(buffer), load(whole(x)));
    store(whole(y), load(whole(buffer.permute({1, 0}))));
  });
  EXPECT_TRUE(refuses(
      [&] {
        explain([&] { big(meta({256, 128}), meta({128, 256})); }, "sm_86");
      },
      {"shared memory", "sm_86"}));
}

/// The kernels below note which line they expect to be blamed.
std::string culprit;

void breaks(Tensor x) {
  culprit = line_at(1);
  for (Tile i : range(4)) {
    store(whole(x), i);
    break;
  }
}

void lets_a_tile_escape(Tensor x) {
  Tile last;
  for (Tile i : range(4)) last = i;
  culprit = line_at(1) + ": this uses a value that was made inside the range or when at " + line_at(-1);
  store(whole(x), last);
}

void replaces_a_tensor(Tensor x) {
  culprit = line_at(1);
  for (Tile i : range(4)) x = x.narrow(0, i, 1);
}

void replaces_a_vector(Tensor x) {
  std::vector<Tile> halves = split(load(whole(x)), 2, 0);
  culprit = line_at(1);
  for (Tile i : range(4)) halves = split(join({halves[1], halves[0]}, 0) + i, 2, 0);
}

void moves_a_pointer_to_another_argument(Tensor x, Tensor y) {
  Pointer pointer = x.data();
  when(x.size(0) > 1, [&] { pointer = y.data(); });
}

void changes_a_carried_type(Tensor x) {
  Tile acc = zeros({4, 6}, f16);
  culprit = line_at(1);
  for (Tile i : range(4)) acc += load(whole(x)) * i;
}

void loops_to_an_absent_bound(Tensor x) {
  culprit = line_at(1);
  for (Tile i : range(load(x[9][9].tile({}, {})).to(i32))) store(whole(x), i);
}

TEST(Mistakes, InControl) {
  for (auto [kernel, cause] : {std::pair<void (*)(Tensor), const char*>{breaks, "break or return"},
                               {lets_a_tile_escape, "escapes"},
                               {replaces_a_tensor, "only tiles are carried"},
                               {replaces_a_vector, "one by one"},
                               {changes_a_carried_type, "was f16[4,6]"},
                               {loops_to_an_absent_bound, "fill"}}) {
    auto call = [function = kernel] { Kernel{function}(meta({4, 6})); };
    EXPECT_TRUE(refuses(call, {cause}));
    EXPECT_TRUE(refuses(call, {culprit}));
  }
}

TEST(Mistakes, WithAddresses) {
  REFUSED(x.data() + 0.5, "offsets must be integers");
  REFUSED(load(x.data() + arange(4), {.mask = arange(4)}), "mask must be bool");
  REFUSED(x.at(arange(4)), "takes 2 indices, not 1");
  REFUSED(x.at(arange(4), arange(3)), "do not broadcast");
  REFUSED(random_uniform(0.5, arange(3)), "must be an integer");
  EXPECT_TRUE(
      refuses([] { Kernel{moves_a_pointer_to_another_argument}(meta({2}), meta({2})); }, {"is replaced inside"}));
  EXPECT_TRUE(
      refuses([] { Kernel([](Tensor x) { atomic_add(x.at(0), 1); })(meta({2}, i8)); }, {"32 or 64 bits, not i8"}));
}

TEST(Mistakes, OutsideAKernel) {
  EXPECT_TRUE(refuses([] { zeros({2}, f32); }, {line_at(0), "only inside a kernel"}));
  Kernel keeps([](Tensor x, int /*version*/) {
    static Tile kept = zeros({}, f32);
    store(whole(x), kept);
  });
  keeps(meta({2}), 1);
  EXPECT_TRUE(refuses([&] { keeps(meta({2}), 2); }, {"another trace"}));
}

TEST(Mistakes, StoringFloatsIntoIntegers) {
  EXPECT_TRUE(
      refuses([] { Kernel([](Tensor x) { store(whole(x), 0.5); })(meta({2}, i32)); }, {"drop fractions", "to()"}));
}

}  // namespace
}  // namespace tegula
