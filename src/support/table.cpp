#include "support/table.h"

#include <algorithm>

#include "support/text.h"

namespace tegula {

std::string format_table(const Table& table, const std::string& indent) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  std::string text;
  for (const std::vector<std::string>& row : table) {
    text += indent;
    for (size_t i = 0; i < row.size(); ++i) text += i + 1 < row.size() ? padded(row[i], widths[i]) : row[i];
    text += '\n';
  }
  return text;
}

}  // namespace tegula
