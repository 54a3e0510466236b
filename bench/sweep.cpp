#include "sweep.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <ostream>
#include <thread>

#include "cublas.h"
#include "measure.h"
#include "problem_calls.h"
#include "support/json.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::bench {
namespace {

/// Compiling takes far longer than timing, so it is done first, on every core.
void compile_all(const std::vector<Problem>& problems) {
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 16U));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < problems.size(); i = next++) run_problem(problems[i], arrays_for(problems[i], 0), {});
    });
  }
  for (std::future<void>& worker : workers) worker.get();
}

struct Timing {
  const Problem* problem;
  double tegula_us, peer_us;
  double share() const { return peer_us / tegula_us; }
};

Timing time_problem(const Problem& problem) {
  // Successive calls take different arrays, which together are larger than L2.
  std::vector<Arrays> sets(ceil_div(128 << 20, problem.bytes()));
  for (size_t i = 0; i < sets.size(); ++i) sets[i] = arrays_for(problem, i);
  int64_t calls = std::max<int64_t>(std::ssize(sets), 3), half = problem.bytes() / 8 / 4 * 4;
  auto graph_of = [&](const std::function<void(int64_t, const Stream&)>& call) {
    Graph graph(Device::cuda(), [&](const Stream& stream) {
      for (int64_t i = 0; i < calls; ++i) call(i % std::ssize(sets), stream);
    });
    return [graph] { graph.launch(); };
  };
  auto by_tegula = [&](int64_t i, const Stream& stream) { run_problem(problem, sets[i], stream); };
  by_tegula(0, {});
  check_corners(problem, sets[0], "Tegula");
  std::vector<double> times;
  if (problem.operation == "matmul") {
    auto by_cublas = [&](int64_t i, const Stream& stream) {
      cublas_matmul(sets[i][0], sets[i][1], sets[i][2], stream, problem.option == "tf32");
    };
    sets[0][2] = arrays_for(problem, 0)[2];
    by_cublas(0, {});
    check_corners(problem, sets[0], "cuBLAS");
    times = time_rested({graph_of(by_tegula), graph_of(by_cublas)}, short_rests);
    return {&problem, times[0] / static_cast<double>(calls), times[1] / static_cast<double>(calls)};
  }
  // In a graph, a copy would go to the slower copy engine.
  Array from = random_array({std::ssize(sets), half}, f32, 9), to = Array::empty(from.shape(), f32, Device::cuda());
  auto by_copy = [&] {
    for (int64_t i = 0; i < calls; ++i) copy(from.narrow(0, i % from.size(0), 1), to.narrow(0, i % from.size(0), 1));
  };
  times = time_rested({graph_of(by_tegula), by_copy}, short_rests);
  return {&problem, times[0] / static_cast<double>(calls), times[1] / static_cast<double>(calls)};
}

/// Attention has no peer here. Its yardstick is the longer of two times: a copy's, and that which cuBLAS takes for as
/// many operations in a large product.
double time_by_cublas_rate(int64_t flops) {
  constexpr int64_t side = 4096;
  static const View square{bf16, {side, side}, {side, 1}, "mK"};
  static const Problem large{
      "matmul", {square, {bf16, square.shape, square.strides, "Kn"}, {bf16, square.shape, square.strides, "mn"}}};
  static const double microseconds = time_problem(large).peer_us;
  return microseconds * static_cast<double>(flops) / (2 * side * side * side);
}

void print_summary(const std::string& group, std::vector<Timing> timings, std::ostream& out) {
  constexpr size_t worst = 3;
  std::ranges::sort(timings, {}, &Timing::share);
  double logs = 0;
  for (const Timing& timing : timings) logs += std::log(timing.share());
  const std::string& operation = timings[0].problem->operation;
  const char* peer = operation == "matmul" ? "cuBLAS" : operation == "attention" ? "cuBLAS's rate or a copy" : "a copy";
  out << cat(group, ": ", fixed(std::exp(logs / static_cast<double>(timings.size())), 3), " of ", peer,
             ", as the geometric mean of ", timings.size(), '\n');
  for (size_t i = 0; i < std::min(worst, timings.size()); ++i)
    out << cat("  ", fixed(timings[i].share(), 3), "  ", timings[i].problem->name(), '\n');
  out.flush();
}

Json as_json(const std::string& group, const Timing& timing) {
  auto numbers = [](const Shape& shape) { return Json::list_of(shape, [](int64_t number) { return number; }); };
  auto view = [&](const View& each) {
    return Json::object(
        {{"dtype", to_string(each.dtype)}, {"shape", numbers(each.shape)}, {"strides", numbers(each.strides)}});
  };
  const Problem& problem = *timing.problem;
  return Json::object({{"group", group},
                       {"name", problem.name()},
                       {"operation", problem.operation},
                       {"option", problem.option},
                       {"arrays", Json::list_of(problem.views, view)},
                       {"tegula_us", timing.tegula_us},
                       {"peer_us", timing.peer_us}});
}

}  // namespace

std::string sweep(const SweepOptions& options, std::ostream& progress) {
  std::vector<Group> groups = draw_problems(options.seed, options.count);
  std::vector<Problem> all;
  for (Group& group : groups) {
    std::erase_if(group.problems, [&](const Problem& problem) {
      return cat(group.name, ": ", problem.name()).find(options.filter) == std::string::npos;
    });
    all.insert(all.end(), group.problems.begin(), group.problems.end());
  }
  std::erase_if(groups, [](const Group& group) { return group.problems.empty(); });
  if (all.empty()) fail("no problem's name contains '", options.filter, "'; try an operation or a type");
  std::optional<std::string> card;
  if (!options.lists) {
    progress << card.emplace(cuda::Gpu::get(0).name) << std::endl;
    compile_all(all);
  }
  Json::List figures;
  for (const Group& group : groups) {
    std::vector<Timing> timings;
    for (const Problem& problem : group.problems) {
      Timing& timing = timings.emplace_back(options.lists ? Timing{&problem, NAN, NAN} : time_problem(problem));
      if (options.lists) progress << problem.name() << '\n';
      if (!options.lists && problem.operation == "attention")
        timing.peer_us = std::max(timing.peer_us, time_by_cublas_rate(problem.flops));
      figures.push_back(as_json(group.name, timing));
    }
    if (!options.lists) print_summary(group.name, timings, progress);
  }
  return Json::object({{"card", card}, {"seed", int64_t{options.seed}}, {"problems", figures}}).text() + '\n';
}

}  // namespace tegula::bench
