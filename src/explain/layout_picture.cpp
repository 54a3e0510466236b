#include "explain/layout_picture.h"

#include <algorithm>
#include <cstdlib>

#include "support/table.h"
#include "support/text.h"

namespace tegula::detail {
namespace {

constexpr int64_t most_cells = 65536, bank_count = 32, bank_bytes = 4;

/// Neighbouring numbers get hues that are far apart.
int hue_of(int64_t number) { return static_cast<int>((210 + 137 * (number % 360)) % 360); }

/// A light colour, under black text.
std::string pastel(int hue) {
  std::vector<std::string> channels;
  for (int peak : {0, 120, 240}) {
    int distance = std::abs((hue - peak + 540) % 360 - 180);
    channels.push_back(cat(170 + 80 * std::clamp(120 - distance, 0, 60) / 60));
  }
  return cat("rgb(", joined(channels, ","), ')');
}

std::string as_xml(const std::string& text) {
  std::string escaped;
  for (char c : text) escaped += c == '<' ? "&lt;" : c == '>' ? "&gt;" : cat(c);
  return escaped;
}

}  // namespace

LayoutPicture::LayoutPicture(std::string title, int64_t rows, int64_t columns)
    : title_(std::move(title)), rows_(rows), columns_(columns) {
  if (rows < 1 || columns < 1 || rows > most_cells / columns)
    fail("a picture has from 1 to ", most_cells, " cells, not ", rows, " x ", columns, "; draw a slice or a tile");
  cells_.resize(rows * columns);
}

LayoutPicture LayoutPicture::of_offsets(const Layout& layout) {
  int64_t rows = layout.rank() > 1 ? layout.mode(0).size() : 1;
  LayoutPicture picture(to_string(layout), rows, layout.size() / std::max<int64_t>(rows, 1));
  std::vector<double> offsets(layout.size());
  for (int64_t i = 0; i < layout.size(); ++i) offsets[i] = static_cast<double>(layout(i));
  auto [least, most] = std::minmax_element(offsets.begin(), offsets.end());
  for (int64_t i = 0; i < layout.size(); ++i)
    picture.at(i) = {cat(layout(i)), "",
                     220 - static_cast<int>(200 * (offsets[i] - *least) / std::max(*most - *least, 1.0))};
  return picture;
}

LayoutPicture LayoutPicture::of_banks(const Layout& layout, int element_bytes) {
  LayoutPicture picture = of_offsets(layout);
  picture.title_ += cat(", with the banks of ", element_bytes, "-byte elements");
  for (int64_t i = 0; i < layout.size(); ++i) {
    int64_t bank = floor_mod(layout(i), bank_count * bank_bytes) * element_bytes / bank_bytes % bank_count;
    // Narrow elements move in vectors of 16 bytes, whose four banks look alike.
    int hue = element_bytes >= bank_bytes ? hue_of(bank) : (hue_of(bank / 4) + 8 * static_cast<int>(bank % 4)) % 360;
    picture.at(i) = {cat(layout(i)), cat('b', bank), hue};
  }
  return picture;
}

LayoutPicture LayoutPicture::of_threads(const Layout& layout, int64_t rows, int64_t columns) {
  LayoutPicture picture(cat(layout, ", as threads and values"), rows, columns);
  if (layout.rank() != 2 || layout.size() > 32 * most_cells)
    fail("a thread-value layout has two modes and at most ", 32 * most_cells, " coordinates, unlike ", layout);
  // Downwards, so that of several holders the first is shown.
  for (int64_t thread = layout.mode(0).size(); thread-- > 0;) {
    for (int64_t value = layout.mode(1).size(); value-- > 0;) {
      int64_t index = layout({thread, value});
      if (index < 0 || index >= rows * columns)
        fail("thread ", thread, " has the element ", index, ", which lies outside a tile of ", rows, " x ", columns);
      picture.at(index) = {cat('T', thread), cat('V', value), hue_of(thread)};
    }
  }
  return picture;
}

std::string LayoutPicture::table() const {
  Table lines(rows_);
  for (int64_t i = 0; i < std::ssize(cells_); ++i) {
    const Cell& cell = cells_[i];
    lines[i / columns_].push_back(cell.text.empty()     ? "."
                                  : cell.detail.empty() ? cell.text
                                                        : cat(cell.text, ':', cell.detail));
  }
  return format_table(lines);
}

std::string LayoutPicture::svg() const {
  constexpr int64_t letter = 7, left = 36, top = 46;
  int64_t width = 24, height = 22;
  for (const Cell& cell : cells_) {
    width = std::max(width, letter * std::ssize(cell.text) + 6);
    if (!cell.detail.empty()) height = 30;
  }
  auto label = [](int64_t x, int64_t y, const std::string& text, const char* style) {
    return cat("<text x=\"", x, "\" y=\"", y, '"', style, '>', text, "</text>");
  };
  const char* faint = " fill=\"#555\" font-size=\"9\"";
  int64_t whole_width = std::max(left + columns_ * width, left + 8 * std::ssize(title_)) + 8,
          whole_height = top + rows_ * height + 8;
  std::string text = cat("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"", whole_width, "\" height=\"",
                         whole_height, "\" font-family=\"monospace\" font-size=\"11\" text-anchor=\"middle\">\n",
                         "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
                         label(left, 18, as_xml(title_), " text-anchor=\"start\" font-size=\"13\""), '\n');
  for (int64_t column = 0; column < columns_; ++column)
    text += label(left + column * width + width / 2, top - 5, cat(column), faint);
  for (int64_t row = 0; row < rows_; ++row) {
    int64_t y = top + row * height;
    text += '\n' + label(left / 2, y + height / 2 + 3, cat(row), faint);
    for (int64_t column = 0, x = left; column < columns_; ++column, x += width) {
      const Cell& cell = cells_[row * columns_ + column];
      text += cat("<rect x=\"", x, "\" y=\"", y, "\" width=\"", width - 1, "\" height=\"", height - 1, "\" fill=\"",
                  cell.text.empty() ? "#eee" : pastel(cell.hue), "\"/>");
      if (!cell.text.empty()) text += label(x + width / 2, y + 14, cell.text, "");
      if (!cell.detail.empty()) text += label(x + width / 2, y + 25, cell.detail, faint);
    }
  }
  return text + "\n</svg>\n";
}

}  // namespace tegula::detail
