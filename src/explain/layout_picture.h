// A layout as a grid of cells, for a terminal or as SVG.
#pragma once

#include <string>
#include <vector>

#include "tegula/layout.h"

namespace tegula::detail {

class LayoutPicture {
 public:
  /// Each coordinate's offset. The first mode runs down, and the others across.
  static LayoutPicture of_offsets(const Layout& layout);
  /// The same, with the shared-memory bank of each, for elements of this size.
  static LayoutPicture of_banks(const Layout& layout, int element_bytes);
  /// For a layout from (thread, value) to a column-major index in this tile: who holds each element.
  static LayoutPicture of_threads(const Layout& layout, int64_t rows, int64_t columns);

  std::string table() const;
  std::string svg() const;

 private:
  struct Cell {
    /// Empty if nothing maps here.
    std::string text = {}, detail = {};
    int hue = 0;
  };
  LayoutPicture(std::string title, int64_t rows, int64_t columns);
  Cell& at(int64_t column_major) { return cells_[column_major % rows_ * columns_ + column_major / rows_]; }

  std::string title_;
  int64_t rows_, columns_;
  std::vector<Cell> cells_;
};

}  // namespace tegula::detail
