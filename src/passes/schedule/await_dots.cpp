#include "passes/schedule/await_dots.h"

#include <algorithm>
#include <utility>

#include "ir/control.h"
#include "ir/fragments.h"
#include "ir/uses.h"
#include "passes/analysis/registers.h"
#include "passes/schedule/runs.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// What a loop leaves unfinished at the end of an iteration.
struct Tail {
  int64_t dots = 0;
  /// The variables that those dots give.
  std::vector<Carried> sums = {};
  /// The rings whose stages they may be reading.
  Values rings = {};
  /// Whether the run is the whole of the loop's work.
  bool is_alone = false;
  /// Whether the registers hold it together with the next iteration's first run.
  bool overlaps = true;
};

class Awaiter {
 public:
  Awaiter(Function& function, const Target& target)
      : function_(function), builder_(function, function.body), uses_(count_uses(function)) {
    for (const Op* loop : find_all(function.body, Code::loop))
      tails_[loop] = tail_of(*loop, tile_registers(function, target));
  }

  void run() { build(function_.body, nullptr); }

 private:
  /// A sum that the tensor cores may be writing, and the list of results or arguments that defines it.
  struct Running {
    Values* owners;
    Value sum;
  };
  struct Deferred {
    Release release;
    bool is_from_last_iteration;
  };

  Tail tail_of(const Op& loop, int64_t budget) const {
    const Region& body = loop.body();
    std::vector<Run> runs = find_runs(function_, body);
    if (runs.empty() || has_work(function_, body, 0, runs.front().first) ||
        has_work(function_, body, runs.back().last, body.ops.size()))
      return {};
    Tail tail{.is_alone = runs.size() == 1};
    std::set<Value> unused_sums;
    int64_t registers = live_registers(function_, *body.ops[runs.front().first], *body.ops[runs.front().last]);
    for (size_t i = runs.back().first; i < body.ops.size(); ++i) {
      const Op& op = *body.ops[i];
      if (op.code == Code::take) return {};
      if (op.code == Code::release) tail.rings.push_back(op.as<Release>().ring);
      if (op.code != Code::dot) continue;
      auto dot = op.as<Dot>();
      // A lone run would write its operand's registers for the next iteration while this one's dot still reads them.
      if (uses_[op.result().id] != 1 || (tail.is_alone && function_[dot.a].distribution)) return {};
      ++tail.dots;
      registers += registers_of(function_, dot.a);
      unused_sums.erase(dot.accumulator);
      unused_sums.insert(op.result());
    }
    for (const Carried& variable : carried_by(loop)) {
      if (!unused_sums.contains(variable.next)) continue;
      if (tail.is_alone && (uses_[variable.argument.id] != 1 || first_accumulator(variable.next) != variable.argument))
        return {};
      tail.sums.push_back(variable);
    }
    tail.overlaps = tail.is_alone || registers <= budget;
    return tail.sums.size() == unused_sums.size() ? tail : Tail{};
  }

  /// What a chain of dots, each of which adds onto the last, starts from.
  Value first_accumulator(Value sum) const {
    std::optional<Dot> dot = function_.match<Dot>(sum);
    return dot ? first_accumulator(dot->accumulator) : sum;
  }

  void wait(int64_t pending) { builder_.append(Wait{Queue::wgmma, pending}); }

  void release_deferred(bool all) {
    std::erase_if(deferred_, [&](const Deferred& each) {
      if (all || each.is_from_last_iteration) builder_.append(each.release);
      return all || each.is_from_last_iteration;
    });
  }

  /// Waits for every dot. Each sum then passes a register fence, so that its users come after the wait.
  void finish() {
    if (running_.empty()) return;
    wait(0);
    release_deferred(true);
    for (const auto& [owners, sum] : std::exchange(running_, {})) {
      Value unfinished = function_.new_value(function_.type(sum));
      function_[unfinished] = function_[sum];
      std::ranges::replace(*owners, sum, unfinished);
      builder_.redefine(sum, RegisterFence{unfinished});
    }
  }

  void start_dot(Op& dot, bool must_drain) {
    Value onto = dot.as<Dot>().accumulator;
    auto running = std::ranges::find(running_, onto, &Running::sum);
    if (running != running_.end() && uses_[onto.id] > 1) finish();
    if (must_drain) wait(0);
    std::erase_if(running_, [&](const Running& each) { return each.sum == onto; });
    builder_.keep(dot);
    running_.insert(running_.begin(), {&dot.results, dot.result()});
    // Release the last iteration's stages after issuing this wgmma: releasing first would delay the issue.
    if (must_drain) release_deferred(false);
  }

  /// Whether a `take` would wait for a stage that only a deferred release can empty.
  bool would_block(const Take& take) const {
    auto held = std::ranges::count_if(deferred_, [&](const Deferred& each) { return each.release.ring == take.ring; });
    return held >= function_.definition<RingOfStages>(take.ring).stages;
  }

  void assume_running(const Tail& tail, Values& owners, Value Carried::*sum, Value has_run) {
    for (const Carried& variable : tail.sums) running_.push_back({&owners, variable.*sum});
    for (Value ring : tail.rings) deferred_.push_back({{ring, has_run}, true});
  }

  /// The operations that a wait comes before: for each run that is not left running, the first after it but releases.
  std::set<const Op*> find_waits(const Region& region, const Tail& tail) const {
    std::vector<Run> runs = find_runs(function_, region);
    if (tail.dots > 0) runs.pop_back();
    std::set<const Op*> waits;
    for (const Run& run : runs) {
      auto next = std::find_if(region.ops.begin() + static_cast<int64_t>(run.last) + 1, region.ops.end(),
                               [](const Op* op) { return op->code != Code::release; });
      if (next != region.ops.end()) waits.insert(*next);
    }
    return waits;
  }

  void build(Region& region, const Op* owner) {
    Tail tail = tails_[owner];
    std::set<const Op*> waits = find_waits(region, tail);
    std::vector<Op*> ops = std::exchange(region.ops, {});
    builder_.enter(region, owner != nullptr ? owner->code : Code::loop);
    if (tail.dots > 0)
      assume_running(tail, region.arguments, &Carried::argument,
                     builder_.apply(Code::less, {owner->as<Loop>().begin, index_of(*owner)}));
    bool must_drain = !tail.overlaps;
    for (Op* op : ops) {
      builder_.where = op->where;
      if (is_wgmma(*op)) {
        start_dot(*op, std::exchange(must_drain, false));
      } else if (op->code == Code::release && !running_.empty()) {
        deferred_.push_back({op->as<Release>(), false});
      } else {
        if (waits.contains(op) || (op->code == Code::take && would_block(op->as<Take>()))) finish();
        keep(*op);
      }
    }
    if (tail.dots == 0) finish();
    if (tail.is_alone) {
      wait(tail.dots);
      release_deferred(false);
    }
    running_.clear();
    deferred_.clear();
    builder_.leave();
  }

  void keep(Op& op) {
    for (Region& inner : op.regions) {
      if (op.code != Code::produce) build(inner, &op);
    }
    builder_.where = op.where;
    builder_.keep(op);
    const Tail& tail = tails_[&op];
    if (tail.dots == 0) return;
    assume_running(tail, op.results, &Carried::result,
                   builder_.apply(Code::less, {op.as<Loop>().begin, op.as<Loop>().end}));
    finish();
  }

  Function& function_;
  Builder builder_;
  std::vector<int> uses_;
  std::map<const Op*, Tail> tails_;
  std::vector<Running> running_;
  std::vector<Deferred> deferred_;
};

}  // namespace

void await_dots(Function& function, const Target& target) {
  if (std::ranges::any_of(find_all(function.body, Code::dot), [](const Op* dot) { return is_wgmma(*dot); }))
    Awaiter(function, target).run();
}

}  // namespace tegula::passes
