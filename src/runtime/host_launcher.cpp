#include "runtime/host_launcher.h"

#include <atomic>
#include <cstdio>
#include <mutex>

#include "cpu/emitter.h"
#include "cpu/host_compiler.h"
#include "cpu/parallel.h"
#include "ir/parameters.h"
#include "ir/rewriter.h"
#include "passes/order_grid.h"
#include "runtime/disk_cache.h"
#include "support/text.h"

namespace tegula::runtime {

using namespace ir;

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
  return !cpu::host_compiler().empty() && find_all(masked.body, Code::print).empty();
}

std::shared_ptr<void> HostLauncher::load_through_cache(const std::string& source) {
  std::string key = cat(cpu::host_identity(), '\n', source);
  std::vector<std::string> library = read_cached(key, 1);
  if (library.empty()) write_cached(key, library = {cpu::compile_library(source)});
  return cpu::load_symbol(library[0], cpu::entry_name);
}

HostLauncher::HostLauncher(const Function& masked, const Loader& load)
    : function_(Rewriter(masked).run()),
      parameters_(parameters_of(function_)),
      has_loop_(!find_all(function_.body, Code::loop).empty()) {
  passes::order_grid(function_);
  auto [source, tile_bytes] = cpu::emit(function_);
  entry_ = load(source);
  tile_bytes_ = std::max<int64_t>(tile_bytes, 64);
}

void HostLauncher::run(const Arguments& arguments) const {
  constexpr int64_t bytes_in_a_share = 1 << 18;
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };
  std::vector<int64_t> words;
  words.reserve(parameters_.size());
  for (const Op* op : parameters_) words.push_back(parameter_value(*op, arguments).bits);
  // Long shares stream well and keep to their own pages. Several for each thread even out the load.
  int64_t share = std::max({has_loop_ ? 1 : bytes_in_a_share / tile_bytes_, arguments.blocks / 256, int64_t{1}});
  std::atomic<int64_t> next = 0;
  std::atomic<int> failure = 0;
  cpu::run_on_threads(ceil_div(arguments.blocks, share), [&] {
    thread_local std::vector<Line> tiles;
    tiles.resize(std::max<size_t>(tiles.size(), tile_bytes_ / sizeof(Line)));
    for (int64_t first = 0; failure == 0 && (first = next.fetch_add(share)) < arguments.blocks;) {
      int failed = reinterpret_cast<cpu::Entry>(entry_.get())(words.data(), first,
                                                              std::min(first + share, arguments.blocks), tiles.data());
      if (failed != 0) failure = failed;
    }
  });
  if (failure == 0) return;
  const Op& expectation = *find_all(function_.body, Code::expect)[failure - 1];
  fail_at(expectation.where, expectation.text);
}

}  // namespace tegula::runtime
