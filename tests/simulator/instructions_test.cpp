// Single instructions on raw operands. Both the simulator and a GPU must give what recorded_results.h holds.

#include "ir/builder.h"
#include "recorded_results.h"
#include "runtime/launcher.h"
#include "simulator/simulator.h"
#include "support/numbers.h"
#include "support/text.h"
#include "testing.h"

namespace tegula {
namespace {

using namespace ir;

TEGULA_SUITE_ON(Instructions, Device::sim(), Device::cuda());

constexpr int64_t threads = 128, memory_bytes = 16384;

/// One warpgroup, with 16 KiB of small whole numbers in an argument and in shared memory, and 16 KiB for its results.
class Probe {
 public:
  explicit Probe(DType dtype) : dtype(dtype), vector(vector_bytes / size_of(dtype)) {
    function.body.warps = threads / warp_size;
    function.schedule.shared_bytes = memory_bytes + 8;
    thread = builder.make({Code::thread_index, Index{}}, {i32});
    input = builder.make({Code::memory, Argument{0}}, {dtype, {}, Space::global});
    shared = builder.define(SharedBuffer{}, {dtype, {memory_bytes / size_of(dtype)}, Space::shared});
    for (int64_t part = 0; part < parts; ++part) write(shared, part, read(input, part));
    publish();
  }

  Value number(int64_t value) { return builder.constant(i32, {value}); }
  Value own(int64_t step) { return builder.apply(Code::multiply, thread, step); }
  Value first_thread() { return builder.apply(Code::equal, thread, 0); }

  Value read(Value memory, int64_t part) {
    return builder.define({Code::read, Read{memory, own(vector), builder.truth(true), part * threads * vector}},
                          {dtype, {vector}});
  }

  void write(Value memory, int64_t part, Value data) {
    builder.append({Code::write, Write{memory, own(vector), builder.truth(true), data, part * threads * vector}});
  }

  void publish() {
    builder.fence(Code::proxy_fence);
    builder.append(Barrier{});
  }

  Value output(DType type) {
    return builder.make({Code::memory, Argument{1}}, {output_type_ = type, {}, Space::global});
  }

  void give_shared() {
    for (int64_t part = 0; part < parts; ++part) write(output(dtype), part, read(shared, part));
  }

  void give_sums(Value sums) {
    int64_t count = function.shape(sums)[0];
    for (int64_t i = 0; i < count; ++i)
      builder.append({Code::write, Write{output(function.dtype(sums)), own(count), builder.truth(true),
                                         builder.extract(sums, i), i}});
  }

  /// The result's FNV-1a hash.
  uint64_t run(Device device) {
    Doubles values(memory_bytes / size_of(dtype));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>((i * i * 2654435761U >> 13) % 9) - 4;
    std::array arrays{Array::from(values, {std::ssize(values)}, dtype, device),
                      Array::zeros({memory_bytes / size_of(output_type_)}, output_type_, device)};
    Arguments arguments{{}, {}, 1};
    for (const Array& array : arrays)
      arguments.values.push_back({.number = {}, .data = static_cast<char*>(array.data()), .end = array.size(0)});
    if (device == Device::sim()) simulator::simulate(function, arguments);
    if (device == Device::cuda()) {
      runtime::Launcher launcher(cuda::Gpu::get(0), function);
      launcher.launch(arguments, nullptr);
      device.synchronize();
    }
    uint64_t hash = 0xcbf29ce484222325;
    for (int64_t value : arrays[1].to_vector<int64_t>()) hash = (hash ^ static_cast<uint64_t>(value)) * 0x100000001b3;
    return hash;
  }

  static constexpr int64_t parts = memory_bytes / threads / vector_bytes;
  DType dtype;
  int64_t vector;
  Function function{"probe", {std::vector<ArgumentTraits>(2)}};
  Builder builder{function, function.body};
  Value thread, input, shared;

 private:
  DType output_type_ = f32;
};

void expect_recorded(const std::string& name, Probe& probe, Device device) {
  uint64_t hash = probe.run(device);
  auto found = recorded_results.find(name);
  EXPECT_TRUE(found != recorded_results.end() && found->second == hash)
      << "{\"" << name << "\", 0x" << std::hex << hash << "},";
}

#define REQUIRE_HOPPER() \
  if (device().capability() != 90) GTEST_SKIP() << "this GPU is no Hopper"

DType sum_type(DType dtype) { return dtype == i8 ? i32 : f32; }

TEST_P(Instructions, MatrixLoadsAndStores) {
  REQUIRE_HOPPER();
  for (bool transposes : {false, true}) {
    Probe p(f16);
    Read rows{p.shared, p.own(24), p.builder.truth(true), 8, from_no_tile, transposes};
    Value loaded = p.builder.define({Code::ldmatrix, rows}, {f16, {8}});
    p.write(p.output(f16), 0, loaded);
    expect_recorded(cat("ldmatrix", transposes ? ".trans" : ""), p, device());
  }
  for (bool transposes : {false, true}) {
    Probe p(f16);
    Write rows{p.shared, p.own(24), p.builder.truth(true), p.read(p.input, 3), 8};
    rows.transposes = transposes;
    p.builder.append({Code::stmatrix, rows});
    p.publish();
    p.give_shared();
    expect_recorded(cat("stmatrix", transposes ? ".trans" : ""), p, device());
  }
}

TEST_P(Instructions, WarpProducts) {
  REQUIRE_HOPPER();
  for (DType dtype : {f16, bf16, f32, e4m3, e5m2, i8}) {
    Probe p(dtype);
    Value start = p.builder.pack(Values(4, p.builder.cast(p.thread, sum_type(dtype))));
    Mma mma{p.read(p.input, 0), p.builder.extract(p.read(p.input, 1), 0, p.vector / 2), start};
    p.give_sums(p.builder.make(mma, {sum_type(dtype), {4}}));
    expect_recorded(cat("mma ", dtype), p, device());
  }
  Probe p(f64);
  Values left;
  for (int64_t i = 0; i < 4; ++i) left.push_back(p.builder.extract(p.read(p.input, i / 2), i % 2));
  Mma mma{p.builder.pack(left), p.read(p.input, 2), p.builder.pack(Values(4, p.builder.cast(p.thread, f64)))};
  p.give_sums(p.builder.make(mma, {f64, {4}}));
  expect_recorded("mma f64", p, device());
}

TEST_P(Instructions, WarpgroupProducts) {
  REQUIRE_HOPPER();
  struct Case {
    DType dtype;
    int64_t row_bytes, transposes;
    bool in_registers;
  };
  for (auto [dtype, row_bytes, transposes, in_registers] : {Case{bf16, 128, 0, false},
                                                            {bf16, 64, 0, false},
                                                            {bf16, 32, 0, false},
                                                            {f16, 128, 1, false},
                                                            {f16, 64, 1, false},
                                                            {f16, 32, 1, false},
                                                            {bf16, 128, 1, true},
                                                            {f32, 128, 0, true},
                                                            {e4m3, 128, 0, true},
                                                            {e5m2, 64, 0, false},
                                                            {i8, 128, 0, false}}) {
    Probe p(dtype);
    Value base = p.builder.apply(Code::shift_right, p.builder.make(SharedAddress{p.shared}, {i64}), 4);
    uint64_t mode = row_bytes == 128  ? 1
                    : row_bytes == 64 ? 2
                                      : 3,
             fields = mode << 62 | (row_bytes / 2) << 32 | (transposes * 128) << 16;
    // A second step along the depth, where the rows are long enough to have one.
    auto descriptor = [&, step = transposes == 0 && row_bytes > 32 ? 2 : 0](uint64_t bytes) {
      return p.builder.apply(Code::add, base, static_cast<int64_t>(fields + bytes / 16 + step));
    };
    Wgmma wgmma{.a = in_registers ? p.read(p.input, 2) : descriptor(0),
                .b = descriptor(8192),
                .accumulator = {},
                .a_type = dtype,
                .b_type = dtype,
                .transposes_a = transposes != 0 && !in_registers,
                .transposes_b = transposes != 0};
    p.builder.fence(Code::wgmma_fence);
    Type type{sum_type(dtype), {32}};
    Value sums = p.builder.define(wgmma, type);
    p.builder.append(Commit{Queue::wgmma});
    p.builder.append(Wait{Queue::wgmma, 0});
    p.give_sums(p.builder.define(RegisterFence{sums}, type));
    expect_recorded(cat("wgmma ", dtype, " rows of ", row_bytes, transposes != 0 ? " transposed" : "",
                        in_registers ? " from registers" : ""),
                    p, device());
  }
}

TEST_P(Instructions, TmaCopies) {
  REQUIRE_HOPPER();
  for (int64_t row_bytes : {32, 64, 128}) {
    for (bool loads : {true, false}) {
      Probe p(f16);
      Builder& b = p.builder;
      // 16 rows, which overhang a matrix of 21 rows of 29 elements.
      Value memory = loads ? p.input : p.output(f16);
      Value map =
          b.define(TensorMap{memory, {b.integer(29), b.integer(21)}, {b.integer(72)}, {row_bytes / 2, 16}, row_bytes},
                   descriptor_type);
      if (loads) {
        Value mbarrier = b.define(SharedBuffer{.offset = memory_bytes}, {u64, {1}, Space::shared});
        b.append(MbarrierInit{mbarrier, p.number(0), p.first_thread(), 1});
        p.publish();
        b.append(MbarrierArrive{mbarrier, p.number(0), p.first_thread(), {}, 16 * row_bytes});
        b.append(TmaLoad{
            p.shared, p.number(512), p.first_thread(), map, mbarrier, p.number(0), {p.number(16), p.number(-3)}});
        b.append(MbarrierWait{mbarrier, p.number(0), p.number(0)});
        p.give_shared();
      } else {
        b.append(TmaStore{memory, p.shared, p.number(512), p.first_thread(), map, {p.number(16), p.number(10)}});
        b.append(Commit{Queue::tma_stores});
        b.append(Wait{Queue::tma_stores, 0});
      }
      expect_recorded(cat("box ", loads ? "load" : "store", " rows of ", row_bytes), p, device());
    }
  }
}

TEST_P(Instructions, BulkReductions) {
  REQUIRE_HOPPER();
  for (DType dtype : {f32, f16, i32}) {
    Probe p(dtype);
    Builder& b = p.builder;
    Value memory = p.output(dtype);
    Value map =
        b.define(TensorMap{memory, {b.integer(29), b.integer(21)}, {b.integer(72)}, {128 / size_of(dtype), 16}, 128},
                 descriptor_type);
    // Two boxes that overlap, and that overhang the matrix.
    for (int64_t row : {2, 10})
      b.append(TmaStore{memory, p.shared, p.number(512), p.first_thread(), map, {p.number(8), p.number(row)}, true});
    b.append(Commit{Queue::tma_stores});
    b.append(Wait{Queue::tma_stores, 0});
    expect_recorded(cat("bulk reduce ", dtype), p, device());
  }
}

TEST_P(Instructions, CpAsyncReportsToAnMbarrier) {
  REQUIRE_HOPPER();
  Probe p(f16);
  Builder& b = p.builder;
  Value mbarrier = b.define(SharedBuffer{.offset = memory_bytes}, {u64, {1}, Space::shared}), zero = p.number(0);
  b.append(MbarrierInit{mbarrier, zero, p.first_thread(), threads});
  p.publish();
  b.append(CpAsync{p.shared, p.own(8), b.truth(true), p.input, p.own(24), b.apply(Code::less, p.thread, 100), 16});
  b.append(CpAsyncArrive{mbarrier, zero});
  b.append(MbarrierArrive{mbarrier, zero, b.truth(true)});
  b.append(MbarrierWait{mbarrier, zero, zero});
  p.give_shared();
  expect_recorded("cp.async with an mbarrier", p, device());
}

}  // namespace
}  // namespace tegula
