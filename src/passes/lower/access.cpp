// Loads, stores and atomics. Each register's offset and mask are simplified on their own; those that then differ by
// consecutive constants form a vector.
#include <algorithm>

#include "ir/access.h"
#include "ir/parameters.h"
#include "ir/ranges.h"
#include "passes/analysis/access_pattern.h"
#include "passes/analysis/vectors.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

constexpr int64_t max_constant_offset = int64_t{1} << 24;

class AccessLowering {
 public:
  AccessLowering(Lowering& lowering, const Op& op)
      : lowering_(lowering),
        builder_(lowering.builder),
        op_(op),
        access_(op),
        number_(lowering.access_numbers.at(&op)),
        memory_(lowering.scalar(underlying_memory(lowering.source, access_.memory))),
        dtype_(lowering.source.dtype(access_.data)),
        stored_dtype_(dtype_ == boolean ? u8 : dtype_) {}

  void run() {
    Distribution distribution = lowering_.source.distribution(access_.data);
    std::vector<int> element_of_register = collect_elements(distribution);
    std::vector<MaybeCut> maybe_cut;
    std::vector<std::pair<Vector, Value>> uncut_stores;
    std::vector<std::pair<Vector, bool>> vectors = find_vectors();
    remark_if_narrow(vectors);
    for (const auto& [vector, is_shifted] : vectors) {
      Values masks;
      for (int i : vector) masks.push_back(elements_[i].mask);
      bool is_uncut = std::count(masks.begin(), masks.end(), masks[0]) == std::ssize(masks);
      if (is_shifted) add_room_to_shift(vector, masks);
      Value is_whole = is_uncut && !is_shifted ? masks[0] : all_true(builder_, masks);
      if (op_.results.empty() && is_uncut) {
        uncut_stores.emplace_back(vector, is_whole);
        continue;
      }
      Value loaded = issue(vector, is_whole, is_shifted);
      if (is_uncut && !is_shifted) {
        deliver(vector, loaded);
      } else if (is_shifted) {
        // A shifted load gets its own edge branch, so that `sink_to_stores` can move it to its use.
        finish_singly({{vector, is_whole, loaded}});
      } else {
        maybe_cut.push_back({vector, is_whole, loaded});
      }
    }
    if (!maybe_cut.empty()) finish_singly(maybe_cut);
    // Issue the uncut stores after the edge branch. If they came first, ptxas would sink them past the branch anyway,
    // and keep their addresses and data in registers meanwhile.
    for (const auto& [vector, mask] : uncut_stores) issue(vector, mask);
    if (op_.results.empty()) return;
    Values registers;
    for (int i : element_of_register) {
      registers.push_back(i < 0 ? builder_.constant(dtype_, {}) : builder_.cast(elements_[i].data, dtype_));
    }
    lowering_.set(op_.result(), registers);
  }

 private:
  struct Element {
    Value offset, mask, data, expected;
  };
  using Vector = std::vector<int>;
  /// A vector that an edge may cut. It has already been issued, predicated on `is_whole`; the threads in which it is
  /// cut still have to access its elements one by one.
  struct MaybeCut {
    Vector vector;
    Value is_whole, loaded;
  };

  Space space() const { return lowering_.source.type(access_.memory).space; }

  int max_width() const {
    bool adds_vectors = access_.atomic == Atomic::add && op_.results.empty() && space() == Space::global &&
                        lowering_.target.vector_atomics && (dtype_ == f32 || is_half(dtype_));
    if (access_.writes && sharing_of(lowering_.source, access_.memory) == Sharing::st_async) return 1;
    bool has_vectors = access_.atomic ? adds_vectors : space() == Space::global || space() == Space::shared;
    return has_vectors ? max_vector_width(lowering_.output, memory_) : 1;
  }

  /// Groups the elements into vectors, each with whether it is a `read_shifted`. That reads a misaligned vector as two
  /// aligned ones and a shift, which pays for an input that would otherwise be read 4 bytes or fewer at a time.
  std::vector<std::pair<Vector, bool>> find_vectors() const {
    std::vector<ElementAddress> places = addresses();
    int full_width = vector_bytes / size_of(dtype_);
    std::vector<std::pair<Vector, bool>> vectors;
    // In a row of only one vector, an edge or the end of the row mostly cuts it.
    AccessPattern pattern = AccessPattern::of(lowering_.source, op_, lowering_.contiguity).merged();
    bool has_long_rows = !pattern.shape.empty() && pattern.shape[pattern.axes_by_stride()[0]] > full_width;
    if (full_width >= 4 && has_long_rows && lowering_.inputs.contains(access_.memory)) {
      std::vector<ElementAddress> as_if_aligned = places;
      for (ElementAddress& place : as_if_aligned) place.alignment = full_width;
      // The elements of a vector that is aligned stay together, whatever lies next to them.
      for (const Vector& vector : group_into_vectors(places, max_width())) {
        if (std::ssize(vector) < full_width) continue;
        for (int i : vector) as_if_aligned[i].base = -2 - i;
      }
      for (const Vector& vector : group_into_vectors(as_if_aligned, full_width)) {
        if (std::ssize(vector) < full_width || places[vector[0]].base < 0 ||
            4 * std::min<int64_t>(places[vector[0]].alignment, max_width()) > full_width)
          continue;
        vectors.emplace_back(vector, true);
        // A unique negative base keeps these elements out of the ordinary vectors below.
        for (int i : vector) places[i].base = -2 - i;
      }
    }
    for (const Vector& vector : group_into_vectors(places, max_width())) {
      if (places[vector[0]].base >= -1) vectors.emplace_back(vector, false);
    }
    return vectors;
  }

  /// Says so if a thread moves several elements of global memory, and none of them in a full vector.
  void remark_if_narrow(const std::vector<std::pair<Vector, bool>>& vectors) {
    size_t widest = 0;
    for (const auto& [vector, is_shifted] : vectors) widest = std::max(widest, vector.size());
    auto bytes = static_cast<int64_t>(widest) * size_of(dtype_);
    // A `copy_out` comes here only for the tiles at an edge.
    if (op_.code == Code::copy_out) return;
    if (space() != Space::global || access_.atomic || vectors.size() < 2 || bytes == vector_bytes) return;
    lowering_.output.remark(op_.where, "this ", access_.writes ? "store " : "load ",
                            AccessPattern::of(lowering_.source, op_, lowering_.contiguity).why_narrow(bytes));
  }

  /// Adds to `masks` the condition that the two aligned vectors which cover a misaligned one lie within the argument.
  void add_room_to_shift(const Vector& vector, Values& masks) {
    int argument = lowering_.output.definition<Argument>(memory_).argument;
    int64_t width = std::ssize(vector);
    Value offset = elements_[vector[0]].offset;
    auto extent = [&](bool is_end) { return builder_.make(Extent{argument, is_end}, {i64}); };
    masks.push_back(builder_.apply(Code::less_equal, {extent(false), builder_.apply(Code::add, offset, 1 - width)}));
    masks.push_back(builder_.apply(Code::less, {builder_.apply(Code::add, offset, 2 * width - 2), extent(true)}));
  }

  /// Returns each register's place in `elements_`, or -1 if it is never accessed.
  std::vector<int> collect_elements(const Distribution& distribution) {
    Values offsets = lowering_.elements(access_.offsets, distribution),
           masks = lowering_.elements(access_.mask, distribution);
    if (lowering_.source.defined_by(access_.memory, Code::shared_tile) != nullptr) {
      Value start = TileInShared(lowering_, access_.memory).start;
      for (Value& offset : offsets) offset = builder_.add(start, offset);
    }
    if (const Schedule& schedule = lowering_.source.schedule; schedule.packed_indices > 1 && space() == Space::shared) {
      int64_t share = schedule.shared_bytes / schedule.packed_indices / size_of(dtype_);
      Value start = builder_.apply(Code::multiply, builder_.index(Code::warp_index), share);
      for (Value& offset : offsets) offset = builder_.add(start, offset);
    }
    Values data = access_.writes ? lowering_.elements(access_.data, distribution) : Values(offsets.size());
    Value owns = access_.writes ? lowering_.owns(distribution) : builder_.truth(true);
    Values expected = access_.expected ? lowering_.elements(access_.expected, distribution) : Values(offsets.size());
    std::map<std::pair<Value, Value>, int> known;
    std::vector<int> places;
    for (int index = 0; index < distribution.registers(); ++index) {
      Value mask = lowering_.without_padding(builder_.both(masks[index], owns), distribution, index);
      if (lowering_.output.range(mask).max == 0) {
        places.push_back(-1);
        continue;
      }
      // Accesses with the same offset and mask are merged, but atomics must not be: each update counts.
      if (access_.atomic) known.clear();
      auto [entry, is_new] = known.try_emplace({offsets[index], mask}, std::ssize(elements_));
      if (is_new) elements_.push_back({offsets[index], mask, {}, expected[index]});
      if (access_.writes) elements_[entry->second].data = builder_.cast(data[index], stored_dtype_);
      places.push_back(entry->second);
    }
    return places;
  }

  std::vector<ElementAddress> addresses() const {
    std::vector<ElementAddress> list;
    for (const Element& element : elements_) {
      Sum sum = split_offset(lowering_.output, element.offset);
      list.push_back({sum.base.id, sum.offset, divisor(lowering_.output.range(element.offset))});
    }
    return list;
  }

  /// One instruction. Returns what it loads.
  Value issue(const Vector& vector, Value predicate, bool is_shifted = false) {
    Value offset = elements_[vector[0]].offset;
    Sum sum = split_offset(lowering_.output, offset);
    if (!sum.base || sum.offset > max_constant_offset || sum.offset < -max_constant_offset) sum = {offset};
    if (!access_.writes) {
      Type type{stored_dtype_, vector.size() == 1 ? Shape{} : Shape{std::ssize(vector)}};
      Read read{memory_, sum.base, predicate, sum.offset, number_};
      return builder_.define({is_shifted ? Code::read_shifted : Code::read, read}, type);
    }
    Values parts;
    for (int i : vector) parts.push_back(elements_[i].data);
    Value data = builder_.pack(parts);
    std::optional<Sharing> sharing = sharing_of(lowering_.source, access_.memory);
    if (sharing == Sharing::st_async || sharing == Sharing::replicated) {
      Value mbarrier = lowering_.output.definition<SharedBuffer>(memory_).mbarrier;
      for (int rank = 0; rank < lowering_.source.schedule.blocks; ++rank)
        builder_.append(WriteDsmem{memory_, sum.base, predicate, data, sum.offset, number_, rank, mbarrier});
      return {};
    }
    if (!access_.atomic) {
      builder_.append({Code::write, Write{memory_, sum.base, predicate, data, sum.offset, number_}});
      return {};
    }
    Update update{memory_,    sum.base, predicate,       data,
                  sum.offset, number_,  *access_.atomic, elements_[vector[0]].expected};
    const Op& issued = builder_.append(update, std::vector(op_.results.size(), Type{dtype_}));
    return issued.results.empty() ? Value{} : issued.result();
  }

  void deliver(const Vector& vector, Value loaded) {
    if (!loaded) return;
    for (int i = 0; i < std::ssize(vector); ++i) elements_[vector[i]].data = builder_.extract(loaded, i);
  }

  Value issue_singly(const MaybeCut& maybe_cut) {
    Value is_cut = builder_.apply(Code::bit_not, {maybe_cut.is_whole});
    Values parts;
    for (int i : maybe_cut.vector) parts.push_back(issue({i}, builder_.both(is_cut, elements_[i].mask)));
    return access_.writes ? Value{} : builder_.select(is_cut, builder_.pack(parts), maybe_cut.loaded);
  }

  /// Accesses the elements of cut vectors one by one, under a single branch that a thread with no cut vector skips.
  void finish_singly(const std::vector<MaybeCut>& vectors) {
    Values masks;
    for (const MaybeCut& each : vectors) masks.push_back(each.is_whole);
    Values loaded = builder_.branch(builder_.apply(Code::bit_not, {all_true(builder_, masks)}), [&](bool meets_edge) {
      Values packs;
      for (const MaybeCut& each : vectors) packs.push_back(meets_edge ? issue_singly(each) : each.loaded);
      return access_.writes ? Values{} : packs;
    });
    for (size_t i = 0; i < loaded.size(); ++i) deliver(vectors[i].vector, loaded[i]);
  }

  Lowering& lowering_;
  Builder& builder_;
  const Op& op_;
  Access access_;
  int number_;
  Value memory_;
  DType dtype_, stored_dtype_;
  std::vector<Element> elements_;
};

}  // namespace

void lower_access(Lowering& lowering, const Op& op) { AccessLowering(lowering, op).run(); }

}  // namespace tegula::passes
