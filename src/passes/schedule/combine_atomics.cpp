#include "passes/schedule/combine_atomics.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "passes/analysis/coalesced.h"
#include "passes/schedule/persistent.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A tensor whose updates are combined.
struct Bins {
  Value memory;
  int argument;
  int64_t capacity;
  Atomic kind;
  SourceLine where;
  /// The block's copy, and whether the tensor's offsets all lie within it.
  Value buffer = {}, fits = {};
};

/// What keeps the whole kernel's blocks from looping over the grid, if anything does.
const char* why_not_persistent(const Function& function) {
  if (function.schedule.is_frugal) return "shared memory is short";
  if (pipelines_loads(function) || function.schedule.producer_warps > 0) return "the kernel's loads are pipelined";
  if (function.schedule.blocks > 1) return "the kernel runs in clusters";
  bool sees_other_blocks = false;
  walk(function.body, [&](const Op& op) {
    bool fetches =
        op.code == Code::atomic && !op.results.empty() && function.type(Access(op).memory).space == Space::global;
    sees_other_blocks = sees_other_blocks || fetches || op.code == Code::assembly || op.code == Code::release_fence;
  });
  return sees_other_blocks ? "its blocks may wait for each other" : nullptr;
}

std::vector<Bins> find_bins(Function& function) {
  std::vector<Bins> found;
  for (const auto& [argument, capacity] : function.capacities) {
    std::vector<const Op*> accesses;
    walk(function.body, [&, number = argument](const Op& op) {
      if (is_access(op.code) && argument_number(function, Access(op).memory) == number) accesses.push_back(&op);
    });
    auto first = std::ranges::find(accesses, Code::atomic, &Op::code);
    if (capacity == 0 || first == accesses.end() || find_grid(function) == nullptr) continue;
    Access model(**first);
    const char* obstacle = why_not_persistent(function);
    if (std::ranges::any_of(accesses,
                            [&](const Op* op) { return Access(*op).atomic != model.atomic || !op->results.empty(); }))
      obstacle = "the kernel also reads that tensor, or updates it in another way";
    if (obstacle != nullptr) {
      function.remark((*first)->where,
                      "these atomic updates of a small tensor are not combined within the block, since ", obstacle);
    } else {
      found.push_back({model.memory, argument, capacity, model.atomic.value(), (*first)->where});
    }
  }
  return found;
}

class Combiner {
 public:
  Combiner(Function& function, std::vector<Bins> all)
      : function_(function), builder_(function, function.body), all_(std::move(all)) {}

  void run() {
    Region work = make_persistent(function_);
    for (Bins& bins : all_) start(bins);
    function_.body.ops.insert(function_.body.ops.end(), work.ops.begin(), work.ops.end());
    edit_in_place(function_, [&](Builder& builder, Op& op) {
      auto bins =
          op.code == Code::atomic ? std::ranges::find(all_, op.as<AtomicUpdate>().memory, &Bins::memory) : all_.end();
      if (bins == all_.end()) return builder.keep(op);
      builder.branch(bins->fits, [&](bool fits) {
        auto update = op.as<AtomicUpdate>();
        if (fits) update.memory = bins->buffer;
        builder.append(update);
        return Values{};
      });
    });
    for (const Bins& bins : all_) finish(bins);
  }

 private:
  DType dtype(const Bins& bins) const { return function_.dtype(bins.memory); }
  Value identity(const Bins& bins) {
    return builder_.constant(dtype(bins), identity_of(combiner_of(bins.kind).value(), dtype(bins)));
  }

  /// Builds a loop in which each thread takes one element of the copy at a time.
  void for_each_bin(const Bins& bins,
                    const std::function<void(Value offsets, Value mask, const Distribution&)>& build) {
    int threads = function_.threads();
    AccessPattern singly = AccessPattern::dense({threads}, vector_bytes);
    Value end = builder_.select(bins.fits, builder_.make(Extent{bins.argument, true}, {i64}), builder_.integer(0));
    Loop loop{builder_.integer(0), end, {}, threads};
    Region body;
    builder_.enter(body);
    Value offsets = builder_.add(builder_.iota(threads), builder_.loop_index(loop));
    function_[offsets].distinct = true;
    build(offsets, builder_.apply(Code::less, {offsets, end}), coalesced(singly, {function_.body.warps}));
    builder_.leave();
    builder_.append_with_body(loop, body);
  }

  void start(Bins& bins) {
    builder_.where = bins.where;
    bins.buffer = builder_.define(SharedBuffer{}, {dtype(bins), {bins.capacity}, Space::shared});
    auto extent = [&](bool is_end) { return builder_.make(Extent{bins.argument, is_end}, {i64}); };
    bins.fits = builder_.both(builder_.apply(Code::equal, extent(false), 0),
                              builder_.apply(Code::less, extent(true), bins.capacity + 1));
    for_each_bin(bins, [&](Value offsets, Value mask, const Distribution& layout) {
      Value nothing = builder_.define(Convert{builder_.broadcast(identity(bins), layout.shape())}, dtype(bins), layout);
      builder_.append(Store{bins.buffer, offsets, mask, nothing, {}, 1, Overlap::never});
    });
    // Otherwise `insert_barriers` would put this barrier before the first update, inside the loop over the grid.
    builder_.append(Barrier{});
  }

  /// An element that was never updated is skipped, which also spares the gaps of a tensor that is not dense.
  void finish(const Bins& bins) {
    builder_.where = bins.where;
    builder_.append(Barrier{});
    for_each_bin(bins, [&](Value offsets, Value mask, const Distribution& layout) {
      Value total = builder_.define(Load{bins.buffer, offsets, mask}, dtype(bins), layout), compared = total,
            nothing = identity(bins);
      if (is_half(dtype(bins))) {
        compared = builder_.define({Code::cast, Cast{total}}, f32, layout);
        nothing = builder_.cast(nothing, f32);
      }
      Value has_changed = builder_.define({Code::not_equal, Binary{compared, nothing}}, boolean, layout);
      Value is_needed = builder_.define({Code::bit_and, Binary{has_changed, mask}}, boolean, layout);
      builder_.append(AtomicUpdate{bins.memory, offsets, is_needed, total, {}, bins.kind});
    });
  }

  Function& function_;
  Builder builder_;
  std::vector<Bins> all_;
};

}  // namespace

void combine_atomics(Function& function, const Target& target) {
  std::vector<Bins> all = find_bins(function);
  if (all.empty()) return;
  // CUDA reserves some shared memory in each block.
  int64_t bytes = 1024;
  for (const Bins& bins : all) bytes += bins.capacity * size_of(function.dtype(bins.memory));
  int64_t blocks =
      std::min<int64_t>(target.thresholds.combining_warps / function.body.warps, target.shared_bytes / bytes);
  function.schedule.persistent_blocks = static_cast<int>(std::max<int64_t>(blocks, 1));
  Combiner(function, std::move(all)).run();
}

}  // namespace tegula::passes
