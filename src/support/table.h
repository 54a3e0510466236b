#pragma once

#include <string>
#include <vector>

namespace tegula {

using Table = std::vector<std::vector<std::string>>;

/// One line a row, with the columns lined up.
std::string format_table(const Table& table, const std::string& indent = "");

}  // namespace tegula
