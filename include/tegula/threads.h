// The threads level: code that each thread runs for itself, as in CUDA or CuTe.
#pragma once

#include "tegula/layout.h"
#include "tegula/tensor.h"

namespace tegula {

class Threads;

/// One thread of the block. Its indices are i64 scalars.
class Thread {
 public:
  Tile index() const { return index_; }
  /// Its coordinates when the block is laid out in this shape, last axis fastest: `auto [y, x] = t.index({8, 32})`.
  template <size_t Rank>
  std::array<Tile, Rank> index(const int64_t (&shape)[Rank], SourceLine where = SourceLine()) const {
    return detail::to_array(coordinates(Shape(shape, shape + Rank), where), std::make_index_sequence<Rank>());
  }
  Tile lane() const;
  Tile warp() const;

 private:
  friend class Threads;
  friend class detail::Trace;
  explicit Thread(const Tile& index) : index_(index) {}
  std::vector<Tile> coordinates(const Shape& shape, SourceLine where) const;
  Tile index_;
};

/// What `threads` returns. Use it only as `for (Thread t : threads())`.
class Threads {
 public:
  struct End {};
  struct Iterator {
    Threads* region;
    Thread operator*() const { return region->thread(); }
    void operator++() { region->close(); }
    bool operator!=(End /*end*/) const { return region->is_open_; }
  };

  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();
  Iterator begin();
  static End end() { return {}; }

 private:
  friend Threads threads(SourceLine where);
  explicit Threads(SourceLine where) : where_(where) {}
  Thread thread() const;
  void close();

  SourceLine where_;
  bool is_open_ = false;
};

/// Runs its body in every thread of the block, whose size `grid` must state. Inside, each tile is one thread's own, and
/// `range` and `when` may differ between threads. The barriers inside are the author's; those around it are inferred.
Threads threads(SourceLine where = SourceLine());

/// A row-major array in the block's shared memory, not yet written. Tiles can be loaded from it and stored to it too.
Tensor shared(const Shape& shape, DType dtype, SourceLine where = SourceLine());

/// A row-major array in constant memory, which is fastest when a warp's threads all read one element. `values` are C++
/// numbers.
Tensor constant_array(const std::vector<Operand>& values, const Shape& shape, DType dtype,
                      SourceLine where = SourceLine());

/// The same tile, held as `TiledCopy(threads, values)` would share it out. The tiles around it follow where they can.
Tile pin(const Operand& tile, const Layout& threads, const Layout& values);

/// Runs a PTX instruction for each element: `ptx("popc.b32 %0, %1;", i32, {bits})`. %0 is the result. Operands
/// broadcast, and have at least 16 bits. Only a GPU can run it; the other devices refuse it.
Tile ptx(const std::string& instruction, DType result, const std::vector<Operand>& operands = {},
         SourceLine where = SourceLine());

// Only inside `threads`. Every thread of the block must reach a `barrier`, and every lane of a warp must reach a
// `shuffle` or a `ballot`.

/// A row-major array of this thread's own, not yet written. Unlike a tile, it takes run-time indices.
Tensor local_array(const Shape& shape, DType dtype, SourceLine where = SourceLine());
/// Threads in which `condition` holds skip the rest of `threads`. It cannot stand inside a `range` or `when` there.
void exit_if(const Operand& condition);
void barrier(SourceLine where = SourceLine());
/// `value` as another lane of this warp holds it. Lanes count modulo 32.
Tile shuffle(const Operand& value, const Operand& lane);
/// A u32 with a bit for each lane in which `condition` holds.
Tile ballot(const Operand& condition);

/// Shares out a window among threads, as CuTe's TiledCopy does. `threads` maps a position to a thread, and each thread
/// takes a block of `values`' shape there. The pattern repeats until it covers the window.
class TiledCopy {
 public:
  class Slice {
   public:
    /// This thread's elements, in their order in the window. Those past an edge are absent.
    Window source(const Window& window, SourceLine where = SourceLine()) const;
    Window destination(const Window& window, SourceLine where = SourceLine()) const { return source(window, where); }

   private:
    friend class TiledCopy;
    Slice() = default;
    Shape threads_, values_;
    std::vector<Tile> position_;
  };

  TiledCopy(Layout threads, Layout values, SourceLine where = SourceLine());
  Slice slice(const Operand& thread) const;

 private:
  Layout threads_, values_;
};

/// The tile at `index` as a tensor of its own, with constant sizes.
Tensor local_tile(const Tensor& tensor, const Shape& shape, const std::vector<Operand>& index,
                  SourceLine where = SourceLine());

/// One element for this thread in each repeat of `threads` over the window.
Window local_partition(const Window& window, const Layout& threads, const Operand& thread);

/// A load and a store, in vectors of up to 16 bytes.
void copy(const Window& from, const Window& to, SourceLine where = SourceLine());

}  // namespace tegula
