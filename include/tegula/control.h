// What a kernel says about when its code runs. C++ `for` and `if` run while tracing; these run on the device.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tegula/tensor.h"

namespace tegula {

struct GridOptions {
  /// Threads in a block: a multiple of 32, up to 1024. The compiler chooses if this is 0.
  int threads = 0;
  /// Blocks in a cluster, over which each index's tiles are spread: up to 8, from sm_90 on. If this and `threads` are
  /// both 0, the compiler may use a cluster to reduce a large tile.
  int blocks = 0;
  /// The stages of the pipeline that runs a loop's loads ahead: how many iterations' tiles are in shared memory at
  /// once. If 0, the compiler chooses.
  int stages = 0;
  /// On sm_90, runs neighbouring blocks in clusters of two, which load each tile that they share just once, by TMA
  /// multicast. That pays where L2 is the limit, as with rows that are not aligned to 128 bytes. It is ignored where it
  /// could change results.
  bool paired = false;
  /// Compiles `dot` as for sm_80, whatever the chip.
  bool generic_dots = false;
  /// On sm_90, makes a block's warpgroups ping-pong: they take turns at the tensor cores, so that one multiplies while
  /// the others do the arithmetic between a loop's dots. By default they do so in loops that have several dots.
  std::optional<bool> ping_pong = {};
  /// If false, sm_90 runs `dot` as sm_100 and sm_120 do: by `mma.sync`, with TMA and producer warps.
  bool wgmma = true;
  /// Makes the rest of the kernel use the functions of `tegula::fast` in place of the precise ones, and of `/`.
  bool fast_math = false;
};

namespace detail {
std::vector<Tile> declare_grid(const std::vector<Operand>& extents, GridOptions options, SourceLine where);
}

/// Runs the rest of the kernel once for each index below `extents`, in any order, and returns the index as i64
/// scalars. The extents depend on sizes and scalar arguments only. A kernel with no grid runs once.
template <size_t Rank>
std::array<Tile, Rank> grid(const Operand (&extents)[Rank], GridOptions options = {}, SourceLine where = SourceLine()) {
  return detail::to_array(detail::declare_grid({extents, extents + Rank}, options, where),
                          std::make_index_sequence<Rank>());
}

/// The same for a vector of tiles or numbers, where the rank is known only while tracing.
template <class Extent>
std::vector<Tile> grid(const std::vector<Extent>& extents, GridOptions options = {}, SourceLine where = SourceLine()) {
  return detail::declare_grid({extents.begin(), extents.end()}, options, where);
}

/// Once for each tile.
std::vector<Tile> grid(const Tiles& tiles, GridOptions options = {}, SourceLine where = SourceLine());

template <size_t Rank>
std::array<Tile, Rank> grid(const TilesOfRank<Rank>& tiles, GridOptions options = {}, SourceLine where = SourceLine()) {
  return detail::to_array(grid(static_cast<const Tiles&>(tiles), options, where), std::make_index_sequence<Rank>());
}

/// Refuses each launch at which `condition` is false. It depends on sizes and scalar arguments only.
/// The compiler makes use of the sizes that it says are equal.
void require(const Operand& condition, const std::string& message = {});

/// What `range` returns. Use it only as `for (Tile k : range(...))`.
class Range {
 public:
  struct End {};
  struct Iterator {
    Range* range;
    Tile operator*() const { return *range->index_; }
    void operator++() { range->close(); }
    bool operator!=(End /*end*/) const { return range->index_.has_value(); }
  };

  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range();
  Iterator begin();
  static End end() { return {}; }

 private:
  friend Range range(const Operand& begin, const Operand& end, int64_t step);
  Range(const Operand& begin, const Operand& end, int64_t step) : begin_(begin), end_(end), step_(step) {}
  void close();

  Operand begin_, end_;
  int64_t step_;
  /// Held while the body is being traced.
  std::optional<Tile> index_;
};

/// A loop on the device over i64 indices from `begin` up to `end`, or down to it if `step` is negative. `end` itself is
/// left out. Its body is traced once.
Range range(const Operand& begin, const Operand& end, int64_t step = 1);
Range range(const Operand& end);

/// A while loop on the device. `condition` gives a bool scalar; it is traced twice, and `body` once.
void loop_while(const std::function<Tile()>& condition, const std::function<void()>& body,
                SourceLine where = SourceLine());

/// If the bool scalar holds, these leave the innermost `range` or `loop_while`, or go on with its next iteration. They
/// stand directly in the loop's body, and not under a `when`. Inside `threads`, each thread decides for itself.
void break_if(const Operand& condition);
void continue_if(const Operand& condition);

/// What `when` returns.
class When {
 public:
  void otherwise(const std::function<void()>& body, SourceLine where = SourceLine()) &&;

 private:
  friend When when(const Operand& condition, const std::function<void()>& body);
  explicit When(int branch) : branch_(branch) {}
  int branch_;
};

/// A branch on the device, on a scalar: `when(c, [&] { ... }).otherwise([&] { ... })`.
When when(const Operand& condition, const std::function<void()>& body);

}  // namespace tegula
