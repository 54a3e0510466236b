#include "tegula/tuner.h"

#include <algorithm>
#include <bit>
#include <future>
#include <map>
#include <thread>

#include "ir/printer.h"
#include "runtime/chips.h"
#include "runtime/disk_cache.h"
#include "runtime/kernel_cache.h"
#include "runtime/observers.h"
#include "runtime/trial.h"
#include "support/forks.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::Argument;
using runtime::Call;
using runtime::Program;

/// A candidate that has not been refused so far.
struct Entrant {
  size_t index;
  const Program* program;
  Call call;
};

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
    if (runtime::is_target_assumed()) {
      passes::compile(entrant.program->masked(), runtime::target_of(entrant.call.device));
    } else {
      entrant.program->compile();
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// If none compiles, the first is returned, and running it says why.
size_t first_that_compiles(const std::vector<Entrant>& entrants) {
  auto found = std::find_if(entrants.begin(), entrants.end(), compiles);
  return (found != entrants.end() ? *found : entrants[0]).index;
}

size_t fastest(const std::vector<Entrant>& entrants, const Stream& stream) {
  std::vector<uint8_t> fits(entrants.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, entrants.size()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < entrants.size(); i = next++) fits[i] = compiles(entrants[i]) ? 1 : 0;
    });
  }
  for (std::future<void>& worker : workers) worker.get();
  std::pair<double, size_t> best{std::numeric_limits<double>::infinity(), entrants[0].index};
  for (size_t i = 0; i < entrants.size(); ++i) {
    if (fits[i] != 0)
      best = std::min(best, {time_on_copies(*entrants[i].program, entrants[i].call, stream), entrants[i].index});
  }
  return best.second;
}

}  // namespace

class detail::TunerState {
 public:
  TunerState(const Kernel& kernel, std::vector<Tuner::Candidate> candidates)
      : kernel_(kernel), candidates_(std::move(candidates)) {
    if (candidates_.empty()) fail_at(kernel_.cache_->source.where, "a tuner needs at least one candidate");
  }

  size_t call(const Stream& stream, std::span<Argument> arguments) {
    size_t index = choose(stream, arguments);
    arguments.back() = candidates_[index].argument;
    kernel_.call(stream, arguments);
    return index;
  }

 private:
  /// The first `most` candidates whose traces and requirements take these arguments.
  std::vector<Entrant> admit(std::span<Argument> arguments, size_t most, size_t first = 0) {
    std::vector<Entrant> entrants;
    std::exception_ptr refusal;
    for (size_t index = first; index < candidates_.size() && entrants.size() < most; ++index) {
      arguments.back() = candidates_[index].argument;
      try {
        Call call;
        const Program& program = kernel_.cache_->prepare(call, arguments);
        entrants.push_back({index, &program, std::move(call)});
      } catch (const Error&) {
        if (!refusal) refusal = std::current_exception();
      }
    }
    if (entrants.empty() && first == 0) std::rethrow_exception(refusal);
    return entrants;
  }

  size_t choose(const Stream& stream, std::span<Argument> arguments) {
    std::lock_guard lock(mutex_);
    if (runtime::is_target_assumed()) return first_that_compiles(admit(arguments, candidates_.size()));
    // The first candidate's program serves as the key for the signature and the other constants.
    Entrant lead = admit(arguments, 1)[0];
    std::pair key{lead.program, size_class(lead.call)};
    // A remembered winner's requirements may hold for one size of a class and not for another, so check them again.
    if (auto known = winners_.find(key); known != winners_.end()) {
      std::vector<Entrant> again = known->second == lead.index ? std::vector{lead} : admit(arguments, 1, known->second);
      if (!again.empty() && again[0].index == known->second) return known->second;
    }
    std::vector<Entrant> entrants = admit(arguments, candidates_.size());
    Device device = lead.call.device;
    if (device.kind() != Device::Kind::cuda) return winners_[key] = first_that_compiles(entrants);
    std::string on_disk = disk_key(entrants);
    std::vector<std::string> remembered = runtime::read_cached(on_disk, 1);
    for (const Entrant& entrant : entrants) {
      if (remembered == std::vector{cat(entrant.index)}) return winners_[key] = entrant.index;
    }
    if (runtime::CallObserver::is_watching() || is_capturing(stream, device)) return first_that_compiles(entrants);
    size_t winner = fastest(entrants, stream);
    runtime::write_cached(on_disk, {cat(winner)});
    return winners_[key] = winner;
  }

  Kernel kernel_;
  std::vector<Tuner::Candidate> candidates_;
  ForkSafeMutex mutex_;
  std::map<std::pair<const Program*, Shape>, size_t> winners_;
};

std::shared_ptr<detail::TunerState> Tuner::make_state(const Kernel& kernel, std::vector<Candidate> candidates) {
  return std::make_shared<detail::TunerState>(kernel, std::move(candidates));
}

size_t Tuner::call(const Stream& stream, std::span<Argument> arguments) const {
  return state_->call(stream, arguments);
}

}  // namespace tegula
