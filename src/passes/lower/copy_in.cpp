// Copies from global to shared memory: by TMA, by `cp.async`, or through registers where they are too narrow for that.
#include <utility>

#include "ir/parameters.h"
#include "ir/ranges.h"
#include "ir/tma.h"
#include "passes/analysis/coalesced.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

class ThreadCopy {
 public:
  ThreadCopy(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        copy_(op.as<CopyIn>()),
        tile_(lowering, copy_.tile),
        memory_(lowering.scalar(copy_.memory)),
        pattern_{tile_.format.shape, lowering.contiguity[copy_.offsets.id], size_of(tile_.format.dtype),
                 max_vector_width(lowering.output, memory_)} {}

  void run() {
    // NVRTC hoists arithmetic out of loops by itself, but not the reads of a gather's indices.
    bool hoisted = std::exchange(builder_.hoists, lowering_.looked_up.contains(copy_.offsets));
    Distribution shares = shares_of_one_pass();
    int64_t rows = shares.shape()[outer()];
    if (rows == tile_.format.rows()) {
      copy_rows(shares, builder_.integer(0));
    } else {
      Loop passes{builder_.integer(0), builder_.integer(tile_.format.rows()), {}, rows};
      Region body;
      builder_.enter(body);
      copy_rows(shares, builder_.loop_index(passes));
      builder_.leave();
      builder_.append_with_body(passes, body);
    }
    builder_.hoists = hoisted;
    if (copy_.mbarriers) report_to_mbarrier();
    if (copy_.tma || widest_ == vector_bytes || shares.registers() * pattern_.element_bytes < vector_bytes) return;
    lowering_.output.remark(
        op_.where, "this load ", pattern_.why_narrow(widest_),
        widest_ < least_cp_async_bytes ? ". That is too narrow for cp.async, so it passes through registers" : "");
  }

 private:
  int outer() const { return 1 - tile_.format.inner; }

  void report_to_mbarrier() {
    if (copy_.tma) {
      // A stand-in for TMA is finished here, so that the consumers need no proxy fence for its sake in every iteration.
      builder_.append(Commit{Queue::cp_async});
      builder_.append(Wait{Queue::cp_async, 0});
    } else {
      builder_.append(CpAsyncArrive{lowering_.scalar(copy_.mbarriers), lowering_.scalar(copy_.index)});
    }
    if (copy_.tma || has_written_) builder_.fence(Code::proxy_fence);
  }

  /// Producers have few registers for addresses, so they take a large tile in several passes of a loop. A copy that
  /// only stands in for TMA at an edge is kept shorter still.
  Distribution shares_of_one_pass() const {
    int64_t most_vectors = copy_.tma ? 2 : 16;
    for (AccessPattern pass = pattern_;; pass.shape[outer()] /= 2) {
      Distribution shares = coalesced(pass, {std::min(lowering_.warps, lowering_.source.body.warps)});
      bool is_short = shares.registers() <= most_vectors * pass.vector_width();
      if (!lowering_.is_producer || is_short || pass.shape[outer()] % (2 * swizzle_rows) != 0) return shares;
    }
  }

  void copy_rows(const Distribution& shares, Value first_row) {
    std::vector<Values> coordinates;
    for (int index = 0; index < shares.registers(); ++index) {
      Values& at = coordinates.emplace_back(lowering_.coordinates(shares, index));
      at[outer()] = builder_.add(at[outer()], first_row);
      places_.push_back(tile_.place(builder_, at));
    }
    offsets_ = lowering_.elements_at(copy_.offsets, coordinates);
    masks_ = lowering_.elements_at(copy_.mask, coordinates);
    Value owns = lowering_.owns(shares);
    // The writes are deferred, so that all the reads are in flight together.
    std::vector<Write> writes;
    for (int index = 0, width = 0; index < shares.registers(); index += width) {
      for (width = pattern_.max_width; width > 1 && !is_vector(index, width);) width /= 2;
      int bytes = width * pattern_.element_bytes;
      widest_ = std::max(widest_, bytes);
      Sum to = places_[index];
      Value takes_part = lowering_.without_padding(owns, shares, index);
      if (bytes >= least_cp_async_bytes) {
        builder_.append(CpAsync{tile_.buffer, builder_.apply(Code::add, to.base, to.offset), takes_part, memory_,
                                offsets_[index], masks_[index], bytes});
        continue;
      }
      Read read{memory_, offsets_[index], builder_.both(takes_part, masks_[index])};
      Value data = builder_.define({Code::read, read}, {tile_.format.dtype, width == 1 ? Shape{} : Shape{width}});
      writes.push_back({tile_.buffer, to.base, takes_part, data, to.offset});
    }
    for (const Write& write : writes) builder_.append({Code::write, write});
    has_written_ = !writes.empty();
  }

  bool is_vector(int first, int width) {
    auto is_aligned = [&](Value offset) { return divisor(lowering_.output.range(offset)) >= width; };
    const Sum& place = places_[first];
    bool holds = first + width <= std::ssize(places_) && is_aligned(offsets_[first]) && is_aligned(place.base) &&
                 place.offset % width == 0;
    for (int i = 1; holds && i < width; ++i) {
      holds = offsets_[first + i] == builder_.apply(Code::add, offsets_[first], i) &&
              masks_[first + i] == masks_[first] && places_[first + i].base == place.base &&
              places_[first + i].offset == place.offset + i;
    }
    return holds;
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  CopyIn copy_;
  TileInShared tile_;
  Value memory_;
  AccessPattern pattern_;
  /// For each element that this thread copies in one pass.
  Values offsets_, masks_;
  std::vector<Sum> places_;
  int widest_ = 0;
  bool has_written_ = false;
};

}  // namespace

void with_tma_if_usable(Lowering& lowering, Value tma, const std::function<void(const TmaWindow&)>& by_tma,
                        const std::function<void()>& by_threads) {
  Builder& builder = lowering.builder;
  auto window = lowering.output.definition<TmaWindow>(lowering.scalar(tma));
  builder.branch(all_true(builder, window.usable), [&](bool is_usable) {
    if (is_usable) {
      by_tma(window);
    } else {
      by_threads();
    }
    return Values{};
  });
}

void lower_copy_in(Lowering& lowering, const Op& op) {
  auto copy = op.as<CopyIn>();
  auto by_threads = [&] { ThreadCopy(lowering, op).run(); };
  if (!copy.tma) return by_threads();
  with_tma_if_usable(
      lowering, copy.tma, [&](const TmaWindow& window) { load_by_tma(lowering, copy, window); }, by_threads);
}

}  // namespace tegula::passes
