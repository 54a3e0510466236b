#include "runtime/tuning.h"

#include <algorithm>
#include <bit>
#include <future>
#include <thread>

#include "ir/printer.h"
#include "runtime/chips.h"
#include "runtime/disk_cache.h"
#include "runtime/observers.h"
#include "runtime/trial.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

Shape size_class(const Call& call) {
  Shape powers;
  for (const ir::ArgumentValue& value : call.arguments.values) {
    for (int axis = 0; axis < value.rank; ++axis)
      powers.push_back(static_cast<int64_t>(std::bit_width<uint64_t>(value.sizes[axis])));
  }
  return powers;
}

bool is_capturing(const Stream& stream, Device device) {
  cuda::UsingGpu scope(cuda::Gpu::get(device.ordinal()));
  int status = 0;
  return cuda::Driver::get().capture_status(stream.handle(), &status) != 0 || status != 0;
}

/// Everything that the winner depends on. The programs' text stands for the kernel and its candidates.
std::string disk_key(const std::vector<Entrant>& entrants) {
  const Call& call = entrants[0].call;
  std::string key = cat("tuning on ", cuda::Gpu::get(call.device.ordinal()).name, " for ", size_class(call), '\n');
  for (const ir::ArgumentTraits& traits : call.signature.arguments) {
    key += cat(+traits.alignment, ':');
    for (const ir::AxisTraits& axis : traits.axes) key += cat(+axis.stride_divisor, ',', +axis.size_divisor, ' ');
  }
  for (const Entrant& entrant : entrants) key += cat('\n', entrant.index, ' ', entrant.program->masked());
  return key;
}

bool compiles(const Entrant& entrant) {
  try {
    // A report may be for another chip than the arrays', and the program must not keep that chip's code.
    if (is_target_assumed()) {
      passes::compile(entrant.program->masked(), target_of(entrant.call.device));
    } else {
      entrant.program->compile();
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// If none compiles, the first is returned, and running it says why.
const Entrant& first_that_compiles(const std::vector<Entrant>& entrants) {
  auto found = std::find_if(entrants.begin(), entrants.end(), compiles);
  return found != entrants.end() ? *found : entrants[0];
}

/// Compiles them in parallel. Returns those that are not refused.
std::vector<const Entrant*> compile_all(const std::vector<Entrant>& entrants, const Tuning::Progress& progress) {
  std::vector<std::packaged_task<bool()>> tasks;
  std::vector<std::future<bool>> answers;
  answers.reserve(entrants.size());
  for (const Entrant& entrant : entrants)
    answers.push_back(tasks.emplace_back([&entrant] { return compiles(entrant); }).get_future());
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, entrants.size()));
  for (std::jthread& worker : workers) {
    // If `progress` throws, as on Ctrl-C, the workers are asked to stop.
    worker = std::jthread([&](const std::stop_token& stop) {
      for (size_t i = next++; i < tasks.size() && !stop.stop_requested(); i = next++) tasks[i]();
    });
  }
  std::vector<const Entrant*> compiled;
  for (size_t i = 0; i < entrants.size(); ++i) {
    if (answers[i].get()) compiled.push_back(&entrants[i]);
    progress(i + 1, 2 * entrants.size());
  }
  return compiled;
}

const Entrant& fastest(const std::vector<Entrant>& entrants, const Stream& stream, const Tuning::Progress& progress) {
  progress(0, 2 * entrants.size());
  std::vector<const Entrant*> compiled = compile_all(entrants, progress);
  std::pair best{std::numeric_limits<double>::infinity(), entrants.data()};
  size_t steps = 2 * entrants.size(), done = steps - compiled.size();
  for (const Entrant* entrant : compiled) {
    best = std::min(best, {time_on_copies(*entrant->program, entrant->call, stream), entrant});
    progress(++done, steps);
  }
  return *best.second;
}

}  // namespace

std::vector<Entrant> Tuning::admit(const Prepare& prepare, size_t most, size_t first) const {
  std::vector<Entrant> entrants;
  std::exception_ptr refusal;
  for (size_t index = first; index < candidates_ && entrants.size() < most; ++index) {
    try {
      Call call;
      const Program& program = prepare(index, call);
      entrants.push_back({index, &program, std::move(call)});
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (entrants.empty() && first == 0) std::rethrow_exception(refusal);
  return entrants;
}

std::optional<size_t> Tuning::winner_for(const Key& key) {
  std::lock_guard lock(mutex_);
  auto known = winners_.find(key);
  return known != winners_.end() ? std::optional(known->second) : std::nullopt;
}

Entrant Tuning::remember(const Key& key, const Entrant& winner) {
  std::lock_guard lock(mutex_);
  winners_[key] = winner.index;
  return winner;
}

Entrant Tuning::choose(const Prepare& prepare, const Stream& stream) {
  if (is_target_assumed()) return first_that_compiles(admit(prepare, candidates_));
  Entrant lead = std::move(admit(prepare, 1)[0]);
  Key key{lead.program, size_class(lead.call)};
  if (std::optional<size_t> known = winner_for(key)) {
    if (*known == lead.index) return lead;
    // A remembered winner's requirements may hold for one size of a class and not for another, so check them again.
    std::vector<Entrant> again = admit(prepare, 1, *known);
    if (!again.empty() && again[0].index == *known) return std::move(again[0]);
  }
  std::vector<Entrant> entrants = admit(prepare, candidates_);
  Device device = lead.call.device;
  if (device.kind() != Device::Kind::cuda) return remember(key, first_that_compiles(entrants));
  std::string on_disk = disk_key(entrants);
  std::vector<std::string> remembered = read_cached(on_disk, 1);
  for (const Entrant& entrant : entrants) {
    if (remembered == std::vector{cat(entrant.index)}) return remember(key, entrant);
  }
  if (CallObserver::is_watching() || is_capturing(stream, device)) {
    Entrant stand_in = first_that_compiles(entrants);
    stand_in.is_settled = false;
    return stand_in;
  }
  const Entrant& winner = fastest(entrants, stream, progress_);
  write_cached(on_disk, {cat(winner.index)});
  return remember(key, winner);
}

}  // namespace tegula::runtime
