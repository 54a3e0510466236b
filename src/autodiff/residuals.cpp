// Finds what a kernel could save. saving.cpp and reading.cpp write the two functions that store and load it.
#include "autodiff/residuals.h"

#include <algorithm>

#include "autodiff/bytes.h"
#include "autodiff/rescaled_sums.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/parameters.h"
#include "ir/uses.h"
#include "ir/views.h"

namespace tegula::autodiff {
namespace {

using namespace ir;
using Spacing = Residual::Spacing;

/// Whether it would compute the same if it ran again without its stores to arguments.
bool is_repeatable(const Function& function) {
  std::set<Value> written = written_memories(function);
  std::vector<int> uses = count_uses(function);
  bool repeats = !has_own_rings(function);
  walk(function.body, [&](const Op& op) {
    if (op.code != Code::load_view && (op.code != Code::atomic_view || uses[op.result().id] == 0)) return;
    Value memory = memory_of_access(function, op);
    repeats = repeats && !(argument_number(function, memory) && written.contains(memory));
  });
  return repeats;
}

class Finder {
 public:
  explicit Finder(Function& function)
      : function_(function), uses_(count_uses(function)), extents_(grid_options(function).extents) {
    walk(function.body, [&](const Op& op) {
      for (Value operand : op.operands) users_[operand] = &op;
    });
  }

  /// A loop inside another, or in `threads`, would have results for each time that it runs.
  void search(const Region& region) {
    for (const Op* op : region.ops) {
      if (op->code == Code::loop) add_loop(*op);
      if (op->code != Code::branch) continue;
      for (const Region& arm : op->regions) search(arm);
    }
  }

  std::vector<Residual> found;

 private:
  bool fits(Value value, size_t further_axes) const {
    return extents_.size() + further_axes + function_.shape(value).size() <= max_rank;
  }

  void add_loop(const Op& loop) {
    bool rescales = !find_all(loop.body(), Code::rescale).empty();
    // The gradient may come to such a loop with another shift than the forward kernel did, and so leave with other
    // sums.
    if (rescales && find_rescaled_sums(function_, loop).empty()) return;
    for (size_t i = 0; i < loop.results.size(); ++i) {
      Value value = rescales ? loop.results[i] : reduced(loop.results[i]);
      if (fits(value, 0))
        found.push_back(
            {Residual::Kind::result, &loop, value, {dtype_to_save(loop, i, value), function_.shape(value)}, extents_});
    }
    auto has_room = [&](Value result) { return fits(result, 1); };
    if (!rescales && !loop.results.empty() && std::ranges::all_of(loop.results, has_room)) add_tapes(loop);
  }

  /// The weighted sum of a softmax is no more exact than its weights, which were rounded to the values' type.
  DType dtype_to_save(const Op& loop, size_t variable, Value value) const {
    const Op* sum = function_.defined_by(loop.body().yields[variable], Code::add);
    const Op* dot = sum != nullptr ? function_.defined_by(sum->as<Binary>().b, Code::dot) : nullptr;
    auto is_its = [&](const RescaledSums& softmax) { return softmax.sums.contains(variable); };
    bool is_rounded = dot != nullptr && is_half(function_.dtype(dot->as<Dot>().a)) &&
                      std::ranges::any_of(find_rescaled_sums(function_, loop), is_its);
    return function_.dtype(is_rounded ? dot->as<Dot>().a : value);
  }

  /// A tile that is only reduced is smaller after that.
  Value reduced(Value tile) const {
    Value smallest = tile;
    while (uses_[tile.id] == 1 && users_.contains(tile)) {
      const Op& user = *users_.at(tile);
      if (user.code != Code::reduce && user.code != Code::reshape && user.code != Code::convert) break;
      // A user in another region would have a result for each time that it runs.
      if (owners_.at(&user) != owners_.at(function_[tile].definition)) break;
      tile = user.result();
      if (user.code == Code::reduce) smallest = tile;
    }
    return smallest;
  }

  void add_tapes(const Op& loop) {
    constexpr int64_t most_slots = 32, least_slots = 4, block_bytes = 8192;
    int64_t state = 0, moved = 0;
    for (const Carried& variable : carried_by(loop)) {
      // No gradient needs a variable that is only added to.
      const Op* next = function_.defined_by(variable.next, Code::add);
      bool is_sum = next != nullptr && uses_[variable.next.id] == 1 && uses_[variable.argument.id] == 1 &&
                    users_[variable.argument] == next;
      if (!is_sum) state += bytes_of(function_.type(variable.result));
    }
    walk(loop.body(), [&](const Op& op) {
      bool is_access = op.code == Code::load_view || effect_of(op.code) == Effect::writes;
      // What many blocks load says little about the size of the data.
      if (is_access && axes_ignored_by(function_, {accessed_memory(op)}).empty())
        moved += bytes_of(function_.type(accessed_memory(op)));
    });
    int64_t slots = std::clamp(block_bytes / std::max<int64_t>(state, 1), least_slots, most_slots);
    auto form = loop.as<Loop>();
    Residual tape{Residual::Kind::tape, &loop, {}, {i64}, extents_};
    if (stop_condition(loop) || !is_known_on_host(function_, form.begin) || !is_known_on_host(function_, form.end)) {
      tape.spacing = Spacing::first;
      tape.slots = slots;
    } else if (state > 2 * moved) {
      // A slot for every iteration would take much more memory than the kernel's own data.
      tape.spacing = Spacing::even;
      tape.slots = slots;
    }
    tape.sizes.push_back(slots_of(tape));
    if (stop_condition(loop)) {
      found.push_back({Residual::Kind::count, &loop, index_of(loop), {i64}, extents_});
    }
    for (Value argument : carried_arguments(loop)) {
      tape.value = argument;
      tape.type = function_.type(argument);
      found.push_back(tape);
    }
  }

  /// Only the host computes it, so its operations stand in no region.
  Value slots_of(const Residual& tape) {
    Region nowhere;
    Builder builder(function_, nowhere);
    if (tape.spacing == Spacing::first) return builder.integer(tape.slots);
    auto form = tape.loop->as<Loop>();
    auto plain = [&](Code code, Value a, Value b) { return builder.define({code, Binary{a, b}}, {i64}); };
    Value length = plain(Code::add, plain(Code::subtract, form.end, form.begin), builder.integer(form.step - 1));
    Value count = plain(Code::divide, length, builder.integer(form.step));
    return tape.spacing == Spacing::all ? count : plain(Code::min, count, builder.integer(tape.slots));
  }

  Function& function_;
  std::vector<int> uses_;
  Values extents_;
  std::map<Value, const Op*> users_;
  std::map<const Op*, const Op*> owners_ = find_owners(function_);
};

}  // namespace

Saveable::Saveable(const Function& traced, bool may_save) : function(TraceRewriter(traced).run()) {
  if (!may_save || find_grid(function) == nullptr || !is_repeatable(function)) return;
  Finder finder(function);
  finder.search(block_region(function));
  residuals = std::move(finder.found);
}

int add_argument(Signature& signature, DType dtype, size_t rank, ArgumentTraits::Kind kind) {
  auto number = static_cast<uint16_t>(signature.arguments.size());
  signature.arguments.push_back({kind, dtype, static_cast<uint8_t>(rank), vector_bytes, number});
  return number;
}

}  // namespace tegula::autodiff
