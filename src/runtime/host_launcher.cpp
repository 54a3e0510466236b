#include "runtime/host_launcher.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

#include "cpu/emitter.h"
#include "cpu/host_compiler.h"
#include "cpu/parallel.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "passes/lower/drop_warnings.h"
#include "passes/simplify/order_grid.h"
#include "runtime/disk_cache.h"
#include "support/interrupts.h"
#include "support/text.h"

namespace tegula::runtime {

using namespace ir;

namespace {

/// What the threads of one run share.
struct Progress {
  /// Any thread asks this. The calling thread also polls for an interrupt, which then stops them all.
  static bool goes_on(void* context) {
    Progress& progress = *static_cast<Progress*>(context);
    try {
      if (progress.is_caller() && !progress.is_interrupted) progress.poller.poll();
    } catch (...) {
      progress.interrupt = std::current_exception();
      progress.is_interrupted = true;
    }
    return progress.failure == 0 && !progress.is_interrupted;
  }

  /// The calling thread keeps polling after its own work is done, since another thread may be in an endless loop.
  void poll_until_all_finish() {
    while (is_caller() && working > 0 && goes_on(this)) std::this_thread::yield();
  }

  bool is_caller() const { return std::this_thread::get_id() == caller; }

  std::thread::id caller = std::this_thread::get_id();
  std::atomic<int64_t> next_block = 0;
  std::atomic<int> working = 0, failure = 0;
  std::atomic<bool> is_interrupted = false;
  InterruptPoller poller;
  std::exception_ptr interrupt;
};

/// Borrows this thread's cached memory for tiles. If a signal handler runs a kernel meanwhile, that kernel finds the
/// cache empty and allocates its own.
class TileMemory {
 public:
  explicit TileMemory(int64_t bytes) : lines_(std::exchange(kept(), {})) {
    lines_.resize(std::max<size_t>(lines_.size(), bytes / sizeof(Line)));
  }
  ~TileMemory() { kept() = std::move(lines_); }
  TileMemory(const TileMemory&) = delete;
  TileMemory& operator=(const TileMemory&) = delete;
  void* data() { return lines_.data(); }

 private:
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };
  static std::vector<Line>& kept() {
    thread_local std::vector<Line> lines;
    return lines;
  }
  std::vector<Line> lines_;
};

Function for_the_host(const Function& masked) {
  Function function = Rewriter(masked).run();
  passes::drop_warnings(function);
  passes::order_grid(function);
  return function;
}

}  // namespace

bool HostLauncher::can_compile(const Function& masked) {
  static std::once_flag said;
  if (cpu::host_compiler().empty()) {
    std::call_once(said, [] {
      std::fputs(
          "tegula: found no C++ compiler, so the device cpu runs the interpreter, which is slow; install one, or set "
          "TEGULA_CXX\n",
          stderr);
    });
  }
  auto is_used = [&](Code code) { return !find_all(masked.body, code).empty(); };
  return !cpu::host_compiler().empty() && !is_used(Code::print) && !is_used(Code::sample) &&
         !is_used(Code::declare_ring);
}

std::shared_ptr<void> HostLauncher::load_through_cache(const std::string& source) {
  std::string key = cat(cpu::host_identity(), '\n', source);
  std::vector<std::string> library = read_cached(key, 1);
  if (library.empty()) write_cached(key, library = {cpu::compile_library(source)});
  return cpu::load_symbol(library[0], cpu::entry_name);
}

HostLauncher::HostLauncher(const Function& masked, const Loader& load)
    : function_(for_the_host(masked)),
      parameters_(parameters_of(function_)),
      has_loop_(!find_all(function_.body, Code::loop).empty()) {
  auto [source, tile_bytes] = cpu::emit(function_);
  entry_ = load(source);
  tile_bytes_ = std::max<int64_t>(tile_bytes, 64);
}

void HostLauncher::run(const Arguments& arguments) const {
  constexpr int64_t bytes_in_a_share = 1 << 18;
  std::vector<int64_t> words;
  words.reserve(parameters_.size());
  for (const ir::Parameter& parameter : parameters_) words.push_back(parameter_value(parameter, arguments).bits);
  // Long shares stream well and keep to their own pages. Several for each thread even out the load.
  int64_t blocks = arguments.blocks;
  int64_t share = std::max({has_loop_ ? 1 : bytes_in_a_share / tile_bytes_, blocks / 256, int64_t{1}});
  auto entry = reinterpret_cast<cpu::Entry>(entry_.get());
  Progress progress;
  cpu::run_on_threads(ceil_div(blocks, share), [&] {
    TileMemory tiles(tile_bytes_);
    ++progress.working;
    for (int64_t first = 0; Progress::goes_on(&progress) && (first = progress.next_block.fetch_add(share)) < blocks;) {
      int failed =
          entry(words.data(), first, std::min(first + share, blocks), tiles.data(), Progress::goes_on, &progress);
      if (failed != 0) progress.failure = failed;
    }
    --progress.working;
    progress.poll_until_all_finish();
  });
  if (progress.interrupt) std::rethrow_exception(progress.interrupt);
  if (progress.failure == 0) return;
  const Op& expectation = *find_all(function_.body, Code::expect)[progress.failure - 1];
  fail_at(expectation.where, expectation.as<Expect>().message);
}

}  // namespace tegula::runtime
