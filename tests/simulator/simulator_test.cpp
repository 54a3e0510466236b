// The simulator's checks, on compiled programs that have been damaged and on thread IR written by hand.
#include "simulator/simulator.h"

#include "ir/builder.h"
#include "runtime/observers.h"
#include "testing.h"

namespace tegula {
namespace {

using namespace ir;

/// Compiles what `work` calls, lets `damage` change the thread IR, and simulates that.
void simulate_damaged(const std::function<void()>& work, const std::function<void(Function&)>& damage) {
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
    Function threads = passes::compile(program.masked(), Target::hopper()).threads;
    damage(threads);
    simulator::simulate(threads, call.arguments);
  });
  work();
}

Array counting(const Shape& shape) {
  Doubles values(meta(shape).element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
  return Array::from(values, shape, f32, Device::sim());
}

void remove_barriers(Function& threads) {
  EXPECT_GT(std::erase_if(threads.body.ops, [](const Op* op) { return op->code == Code::barrier; }), 0U);
}

TEST(Simulator, CatchesARemovedBarrier) {
  auto transpose = [] { ops::transpose(counting({64, 64})); };
  auto softmax = [] { ops::softmax(counting({1, 4096})); };
  simulate_damaged(transpose, [](Function& /*threads*/) {});
  EXPECT_TRUE(refuses([&] { simulate_damaged(transpose, remove_barriers); }, {"transpose.cpp:", "race", "no barrier"}));
  EXPECT_TRUE(refuses([&] { simulate_damaged(softmax, remove_barriers); }, {"softmax.cpp:", "race", "no barrier"}));
}

void remove_all(Region& region, Code code, std::optional<Queue> queue) {
  std::erase_if(region.ops, [&](const Op* op) {
    if (op->code != code) return false;
    return !queue || *queue == (code == Code::wait ? op->as<Wait>().queue : op->as<Commit>().queue);
  });
  for (Op* op : region.ops) {
    for (Region& inner : op->regions) remove_all(inner, code, queue);
  }
}

TEST(Simulator, CatchesEachMissingWaitOrFenceOfAProduct) {
  struct Case {
    bool generic;
    Code code;
    std::optional<Queue> queue;
    const char* message;
  };
  Kernel kernel([](Tensor a, Tensor c, bool generic) {
    grid({1}, {.stages = 2, .generic_dots = generic});
    Tile acc = zeros({64, 192}, f32);
    for (Tile k : range(3)) acc += dot(load(a.tile({64, 64}, {0, k})), load(a.tile({64, 192}, {k, 0})));
    store(whole(c), acc);
  });
  Array a = Array::zeros({192, 192}, f16, Device::sim()), c = Array::zeros({64, 192}, f16, Device::sim());
  for (const Case& each : {Case{false, Code::mbarrier_wait, {}, "no barrier or wait"},
                           {false, Code::wait, Queue::wgmma, "no barrier or wait"},
                           {false, Code::wait, Queue::tma_stores, "no barrier or wait"},
                           {false, Code::wgmma_fence, {}, "no fence since its registers"},
                           {false, Code::proxy_fence, {}, "no proxy fence"},
                           {false, Code::warp_barrier, {}, "no barrier or wait"},
                           {false, Code::mbarrier_arrive, {}, "deadlock"},
                           {true, Code::wait, Queue::cp_async, "no barrier or wait"},
                           {true, Code::barrier, {}, "no barrier or wait"}}) {
    auto damage = [&](Function& threads) { remove_all(threads.body, each.code, each.queue); };
    EXPECT_TRUE(refuses([&] { simulate_damaged([&] { kernel(a, c, each.generic); }, damage); },
                        {"simulator_test.cpp:", each.message}))
        << to_string(each.code);
  }
}

TEST(Simulator, CatchesEachMissingStepOfPingPong) {
  Kernel kernel([](Tensor x, Tensor out) {
    require(x.size(0) == 192 && x.size(1) == 64);
    Tile rows = load(x.tile({128, 64}, {0, 0})), acc = zeros({128, 64}, f32);
    for (Tile j : range(3)) {
      auto own = [&] { return load(x.tile({64, 64}, {j, 0})); };
      acc = acc / 2 + dot(dot(rows, own()).to(f16), own());
    }
    store(whole(out), acc);
  });
  auto work = [&] { kernel(Array::zeros({192, 64}, f16, Device::sim()), Array::zeros({128, 64}, f32, Device::sim())); };
  simulate_damaged(work, [](Function& threads) { EXPECT_TRUE(threads.schedule.ping_pong); });
  for (auto [code, message] : {std::pair{Code::ping_pong_arrive, "deadlock"},
                               {Code::wait, "no wait"},
                               {Code::mbarrier_wait, "no barrier or wait"}}) {
    auto damage = [code = code](Function& threads) { remove_all(threads.body, code, std::nullopt); };
    EXPECT_TRUE(refuses([&] { simulate_damaged(work, damage); }, {"simulator_test.cpp:", message})) << to_string(code);
  }
}

TEST(Simulator, CatchesARemovedMask) {
  auto unmask = [](Function& threads) {
    Region front;
    Value always = Builder(threads, front).truth(true);
    threads.body.ops.insert(threads.body.ops.begin(), front.ops[0]);
    walk(threads.body, [&](Op& op) {
      if (op.code == Code::read) op.operands[2] = always;
    });
  };
  EXPECT_TRUE(refuses([&] { simulate_damaged([] { ops::add(counting({100}), counting({100})); }, unmask); },
                      {"add.cpp:", "reads element 100 of argument 1", "out of bounds"}));
}

TEST(Simulator, CatchesBlocksThatRace) {
  Kernel in_place([](Tensor x) {
    auto X = x.tiles({32, 32});
    auto [i, j] = grid(X);
    store(X(j, i), transpose(load(X(i, j))));
  });
  EXPECT_TRUE(refuses([&] { in_place(counting({64, 64})); }, {line_at(-2), "race", "blocks run in any order"}));
}

TEST(Simulator, CatchesAReadOfWhatWasNeverWritten) {
  Array x = Array::empty({8}, f32, Device::sim());
  ops::add(counting({4}), counting({4}), x.narrow(0, 0, 4));
  EXPECT_TRUE(refuses([&] { ops::add(x, x); }, {"element 4 of argument 1", "uninitialised"}));
}

TEST(Simulator, CountsSectors) {
  Array x = counting({1032}), out = counting({1024});
  Traffic aligned = count_traffic([&] { ops::add(x.narrow(0, 0, 1024), x.narrow(0, 8, 1024), out); });
  EXPECT_EQ(aligned.loads.sectors, 256);
  EXPECT_EQ(aligned.loads.requests, 16);
  EXPECT_EQ(aligned.stores.bytes, 4096);
  Traffic shifted = count_traffic([&] { ops::add(x.narrow(0, 1, 1024), x.narrow(0, 1, 1024), out); });
  EXPECT_GT(shifted.loads.sectors, 256);
}

/// 64 threads and a shared buffer of 1024 i32.
class ByHand : public testing::Test {
 protected:
  ByHand() {
    function.body.warps = 2;
    function.schedule.shared_bytes = 4096;
    thread = builder.make({Code::thread_index, Index{}}, {i32});
    buffer = builder.define(SharedBuffer{}, {i32, {1024}, Space::shared});
  }

  void write(Value offset, Value predicate, SourceLine where = SourceLine()) {
    builder.where = where;
    builder.append({Code::write, Write{buffer, offset, predicate, thread}});
  }

  void read(Value offset, Value predicate, const Shape& shape = {}, SourceLine where = SourceLine()) {
    builder.where = where;
    builder.define({Code::read, Read{buffer, offset, predicate}}, {i32, shape});
  }

  void barrier_if(Value condition) {
    builder.when(condition, [&] { builder.append(Barrier{}); });
  }

  Value below(int count) { return builder.apply(Code::less, thread, count); }
  Value times(int factor) { return builder.apply(Code::multiply, thread, factor); }
  simulator::Counts run() { return simulator::simulate(function, {.values = {}, .grid_extents = {}, .blocks = 1}); }

  Function function{"test", {}};
  Builder builder{function, function.body};
  Value thread, buffer;
};

TEST_F(ByHand, ARaceIsReportedWithBothLines) {
  write(thread, below(48));
  read(builder.apply(Code::add, times(-1), 47), below(48));
  EXPECT_TRUE(refuses([&] { run(); }, {line_at(-2), line_at(-1), "race"}));
}

TEST_F(ByHand, ABarrierOrdersThem) {
  write(thread, below(48));
  barrier_if(below(64));
  read(builder.apply(Code::add, times(-1), 47), below(48));
  EXPECT_EQ(run().size(), 2U);
}

TEST_F(ByHand, UninitialisedSharedMemory) {
  read(thread, below(1));
  EXPECT_TRUE(refuses([&] { run(); }, {line_at(-1), "uninitialised"}));
}

TEST_F(ByHand, AMisalignedVector) {
  read(builder.apply(Code::add, times(4), 2), below(64), {4});
  EXPECT_TRUE(refuses([&] { run(); }, {"misaligned"}));
}

TEST_F(ByHand, ABarrierThatOneWarpSkips) {
  barrier_if(below(32));
  EXPECT_TRUE(refuses([&] { run(); }, {"deadlock", "warp 1 has finished"}));
}

TEST_F(ByHand, ABarrierThatSomeLanesSkip) {
  barrier_if(below(5));
  EXPECT_TRUE(refuses([&] { run(); }, {"divergent barrier"}));
}

TEST_F(ByHand, BankConflictsAreTheExtraPasses) {
  write(times(32), below(32));
  EXPECT_EQ(run().begin()->second.bank_conflicts, 31);
}

}  // namespace
}  // namespace tegula
