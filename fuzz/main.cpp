// Runs many random programs, and shrinks each one that goes wrong.
#include <unistd.h>
#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "batch.h"
#include "trial.h"

namespace tegula::fuzz {
namespace {

struct Options {
  uint32_t first = 0, count = 2000, most_faults = 3, batch = 0;
  std::vector<std::string> devices{"sim", "cpu"};
  std::vector<int> replay;
  bool is_terse = false, has_gradients = false;
};

/// What a crash leaves on the standard error.
std::string last_words;

void name_the_seed(int signal) {
  [[maybe_unused]] ssize_t written = write(STDERR_FILENO, last_words.data(), last_words.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

int run(const Options& options) {
  std::vector<Device> devices;
  devices.reserve(options.devices.size());
  for (const std::string& name : options.devices) devices.push_back(Device::named(name));
  auto judge = options.has_gradients ? judge_gradient : fuzz::judge;
  if (!options.replay.empty()) {
    Choices choices(options.replay);
    Verdict verdict = judge(choices, devices);
    std::cout << describe_program(options.replay, options.has_gradients) << verdict.reason << '\n';
    return verdict.kind == Verdict::Kind::is_wrong ? 1 : 0;
  }
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) std::signal(signal, name_the_seed);
  std::optional<CpuBatch> batch;
  uint32_t agreed = 0, refused = 0, wrong = 0, seed = options.first;
  for (; agreed < options.count && wrong < options.most_faults; ++seed) {
    if (options.batch > 0 && (seed - options.first) % options.batch == 0) batch.emplace(seed, options.batch);
    last_words = "seed " + std::to_string(seed) + " crashes\n";
    Choices choices(seed);
    Verdict verdict = judge(choices, devices);
    ++(verdict.kind == Verdict::Kind::agrees ? agreed : verdict.kind == Verdict::Kind::is_refused ? refused : wrong);
    if (verdict.kind != Verdict::Kind::is_wrong) continue;
    std::cout << "seed " << seed << ": " << verdict.reason << std::endl;
    if (options.is_terse) continue;
    auto is_wrong = [&](Choices& simpler) { return judge(simpler, devices).kind == Verdict::Kind::is_wrong; };
    std::cout << describe_program(shrunk(choices.used(), is_wrong), options.has_gradients) << std::endl;
  }
  std::cout << "seeds " << options.first << " to " << seed - 1 << ": " << agreed << " agree, " << refused
            << " are refused, " << wrong << " are wrong\n";
  return wrong > 0 ? 1 : 0;
}

}  // namespace
}  // namespace tegula::fuzz

int main(int argc, char** argv) try {
  tegula::fuzz::Options options;
  CLI::App app("Holds devices to the reference interpreter, on random programs.");
  app.option_defaults()->always_capture_default();
  app.add_option("--first", options.first, "The first seed");
  app.add_option("--count", options.count, "How many programs must agree");
  app.add_option("--faults", options.most_faults, "After how many wrong ones to stop");
  app.add_option("--devices", options.devices, "Of sim, cpu and cuda")->delimiter(',');
  app.add_option("--replay", options.replay, "Run just the program that these choices make")->delimiter(',');
  app.add_option("--batch", options.batch, "Compile this many programs for cpu at once, unoptimised");
  app.add_flag("--terse", options.is_terse, "Name a wrong program, but do not shrink it");
  app.add_flag("--gradients", options.has_gradients, "Draw smooth programs, and check their derived gradients");
  CLI11_PARSE(app, argc, argv);
  return tegula::fuzz::run(options);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
