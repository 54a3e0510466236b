// A copy from global to shared memory by TMA, in boxes. Where `keep_zeros` has found that the stage holds the zeros
// past an edge already, the boxes are narrow strips, as many as reach into the tensor.
#include "ir/tma.h"
#include "passes/lower/lowering.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

using namespace ir;

int64_t box_rows(int64_t share) {
  int64_t rows = std::min(share, max_box_extent);
  while (share % rows != 0) rows -= swizzle_rows;
  return rows;
}

class TmaLoading {
 public:
  TmaLoading(Lowering& lowering, const CopyIn& copy, const TmaWindow& window)
      : lowering_(lowering),
        builder_(lowering.builder),
        copy_(copy),
        window_(window),
        tile_(lowering, copy.tile),
        format_(tile_.format),
        mbarriers_(lowering.scalar(copy.mbarriers)),
        index_(lowering.scalar(copy.index)),
        leads_(copy.leads ? lowering.scalar(copy.leads) : builder_.truth(true)),
        blocks_(copy.multicasts ? 2 : 1),
        rank_(copy.multicasts ? builder_.index(Code::block_rank) : builder_.integer(0)),
        share_(format_.rows() / blocks_),
        panel_map_(add_tensor_map(builder_, window, format_, box_rows(share_))) {}

  void run() {
    // A thread that fills a stage alone has announced all its bytes already.
    if (copy_.leads) builder_.append(MbarrierExpect{mbarriers_, index_, leads_, bytes()});
    if (!copy_.is_refill || format_.row_bytes == 0 || strip() >= extent()) return load_all();
    Value inside = builder_.apply(Code::subtract, {window_.sizes[copy_.fixed_axis], window_.origins[copy_.fixed_axis]});
    // Each strip takes an instruction of its own, so it does not pay to leave out less than a quarter.
    Value is_worth_it = builder_.apply(Code::less, inside, extent() - round_up(extent() / 4, strip()) + 1);
    builder_.branch(builder_.both(lowering_.scalar(copy_.is_refill), is_worth_it), [&](bool is_trimmed) {
      if (is_trimmed) {
        load_strips(builder_.apply(Code::min, builder_.apply(Code::max, inside, 0), extent()));
      } else {
        load_all();
      }
      return Values{};
    });
  }

 private:
  int64_t bytes() const { return product(format_.shape) * size_of(format_.dtype); }
  bool trims_panels() const { return copy_.fixed_axis == window_.order[0]; }
  /// The tile's extent along the fixed axis, and a strip's.
  int64_t extent() const { return trims_panels() ? format_.shape[format_.inner] : format_.rows(); }
  int64_t strip() const {
    return trims_panels() ? format_.panel_width() : 2 * swizzle_rows * ceil_div(format_.rows(), 128);
  }

  void load_box(Value map, Value column, Value row) {
    Value offset = builder_.add(builder_.apply(Code::multiply, column, format_.rows()),
                                builder_.apply(Code::multiply, row, format_.panel_width()));
    builder_.append(TmaLoad{tile_.buffer, builder_.add(tile_.start, offset), leads_, map, mbarriers_, index_,
                            tma_coordinates(builder_, window_, column, row), copy_.multicasts});
  }

  void load_panel(Value column) {
    Value first = builder_.apply(Code::multiply, rank_, share_);
    for (int64_t row = 0; row < share_; row += box_rows(share_))
      load_box(panel_map_, column, builder_.apply(Code::add, first, row));
  }

  void for_each_panel(const std::function<void(Value column)>& load) {
    for (int64_t column = 0; column < format_.shape[format_.inner]; column += format_.panel_width())
      load(builder_.integer(column));
  }

  void load_all() {
    for_each_panel([&](Value column) { load_panel(column); });
  }

  /// Loads the strips that cover the first `inside` elements of the fixed axis. Paired blocks each take their share of
  /// a panel, but take strips of rows in turn.
  void load_strips(Value inside) {
    Value strips = builder_.apply(Code::divide, builder_.apply(Code::add, inside, strip() - 1), strip());
    Value loaded = builder_.apply(Code::multiply, strips, strip() * bytes() / extent());
    Value left_out = builder_.apply(Code::subtract, {builder_.integer(bytes()), loaded});
    builder_.append(MbarrierComplete{mbarriers_, index_, leads_, builder_.cast(left_out, i32)});
    Value strip_map = trims_panels() ? Value{} : add_tensor_map(builder_, window_, format_, strip());
    Loop loop = trims_panels() ? Loop{builder_.integer(0), strips} : Loop{rank_, strips, {}, blocks_};
    Region body;
    builder_.enter(body);
    Value start = builder_.apply(Code::multiply, builder_.loop_index(loop), strip());
    if (trims_panels()) {
      load_panel(start);
    } else {
      for_each_panel([&](Value column) { load_box(strip_map, column, start); });
    }
    builder_.leave();
    builder_.append_with_body(loop, body);
  }

  Lowering& lowering_;
  Builder& builder_;
  const CopyIn& copy_;
  const TmaWindow& window_;
  TileInShared tile_;
  const SharedFormat& format_;
  Value mbarriers_, index_, leads_;
  /// The blocks that share the copy, this one's place among them, and the rows of a panel that each loads.
  int64_t blocks_;
  Value rank_;
  int64_t share_;
  Value panel_map_;
};

}  // namespace

void load_by_tma(Lowering& lowering, const CopyIn& copy, const TmaWindow& window) {
  TmaLoading(lowering, copy, window).run();
}

}  // namespace tegula::passes
