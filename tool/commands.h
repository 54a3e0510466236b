// What each subcommand does. Each throws an Error for bad input.
#pragma once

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
  std::string target = "sm_90a", emit;
};
void explain_command(const ExplainOptions& options);

void layout_command(const std::string& expression);

struct BenchOptions {
  std::string filter, json;
};
void bench_command(const BenchOptions& options);

}  // namespace tegula::tool
