// What each subcommand does. Each throws an Error for bad input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tegula::tool {

struct RunOptions {
  std::string operation;
  std::vector<std::string> inputs;
  std::string output, device;
};
void run_command(const RunOptions& options);

struct ExplainOptions {
  std::string operation;
  std::vector<std::string> inputs;
  std::string target = "sm_90a", emit, after, html;
  std::optional<std::string> json;
};
void explain_command(const ExplainOptions& options);

struct LayoutOptions {
  std::string expression, svg;
  bool table = false;
  std::vector<int64_t> tile;
  int element_bytes = 0;
};
void layout_command(const LayoutOptions& options);

void info_command();

struct BenchOptions {
  std::string filter, json;
  /// The seed of a sweep, which replaces the fixed cases.
  std::optional<uint32_t> seed;
  int count = 40;
  bool lists = false;
};
void bench_command(const BenchOptions& options);

}  // namespace tegula::tool
