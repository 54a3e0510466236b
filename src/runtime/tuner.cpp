#include "tegula/tuner.h"

#include "runtime/kernel_cache.h"
#include "runtime/observers.h"
#include "runtime/tuning.h"
#include "support/text.h"

namespace tegula {

class detail::TunerState {
 public:
  TunerState(const Kernel& kernel, std::vector<Tuner::Candidate> candidates)
      : kernel_(kernel), candidates_(std::move(candidates)), tuning_(candidates_.size()) {
    if (candidates_.empty()) fail_at(kernel_.cache_->source.where, "a tuner needs at least one candidate");
  }

  size_t call(const Stream& stream, std::span<Argument> arguments) {
    auto prepare = [&](size_t index, runtime::Call& call) -> const runtime::Program& {
      arguments.back() = candidates_[index].argument;
      return kernel_.cache_->prepare(call, arguments);
    };
    runtime::Entrant winner = tuning_.choose(prepare, stream);
    if (!runtime::CallObserver::notify(*winner.program, winner.call)) winner.program->run(winner.call, stream);
    return winner.index;
  }

 private:
  Kernel kernel_;
  std::vector<Tuner::Candidate> candidates_;
  runtime::Tuning tuning_;
};

std::shared_ptr<detail::TunerState> Tuner::make_state(const Kernel& kernel, std::vector<Candidate> candidates) {
  return std::make_shared<detail::TunerState>(kernel, std::move(candidates));
}

size_t Tuner::call(const Stream& stream, std::span<detail::Argument> arguments) const {
  return state_->call(stream, arguments);
}

}  // namespace tegula
