#include "explain/listing.h"

#include <filesystem>
#include <fstream>

namespace tegula::detail {
namespace {

constexpr int context_lines = 3;

Json lines_near(const std::string& path, const std::set<int>& used) {
  std::error_code ignored;
  Json::List lines;
  if (!std::filesystem::is_regular_file(path, ignored)) return lines;
  std::ifstream file(path);
  std::string text;
  for (int number = 1; number <= *used.rbegin() + context_lines && std::getline(file, text); ++number) {
    if (text.ends_with('\r')) text.pop_back();
    auto nearest = used.lower_bound(number - context_lines);
    if (nearest != used.end() && *nearest <= number + context_lines)
      lines.push_back(Json::object({{"line", number}, {"text", text}}));
  }
  return lines;
}

}  // namespace

Json source_listing(const ir::Function& function) {
  std::map<std::string, std::set<int>> used;
  walk(function.body, [&](const ir::Op& op) {
    if (op.code != ir::Code::constant && !is_parameter(op.code)) used[op.where.file].insert(op.where.line);
  });
  return Json::list_of(used, [](const auto& file) {
    return Json::object({{"file", file.first}, {"lines", lines_near(file.first, file.second)}});
  });
}

}  // namespace tegula::detail
