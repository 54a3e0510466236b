#include "commands.h"

#include <iostream>

#include "bench.h"
#include "operations.h"
#include "support/files.h"
#include "support/text.h"
#include "tegula/layout.h"
#include "tegula/report.h"

namespace tegula::tool {

void run_command(const RunOptions& options) {
  const Operation& operation = find_operation(options.operation, options.inputs.size());
  Device device = options.device.empty() ? Device::best() : Device::named(options.device);
  std::vector<Array> inputs;
  inputs.reserve(options.inputs.size());
  for (const std::string& path : options.inputs) inputs.push_back(Array::read_npy(path, device));
  std::optional<Array> result;
  Traffic traffic = count_traffic([&] { result = operation.run(inputs); });
  result->write_npy(options.output);
  std::cerr << cat(options.output, ": ", *result, " from ", operation.name, " on ", device, '\n');
  if (device != Device::sim()) return;
  std::cerr << cat("no race or stray access; ", traffic.loads.sectors, " sectors loaded, ", traffic.stores.sectors,
                   " stored, ", traffic.bank_conflicts, " bank conflicts\n");
}

void explain_command(const ExplainOptions& options) {
  const Operation& operation = find_operation(options.operation, options.inputs.size());
  std::vector<Array> inputs;
  inputs.reserve(options.inputs.size());
  for (const std::string& text : options.inputs) inputs.push_back(described_array(text));
  for (const Report& report : explain([&] { operation.run(inputs); }, options.target)) {
    std::cout << (options.emit == "ir"     ? report.ir()
                  : options.emit == "cuda" ? report.cuda()
                  : options.emit == "ptx"  ? report.ptx()
                                           : report.text());
  }
}

void layout_command(const std::string& expression) { std::cout << to_string(Layout(expression)) << '\n'; }

void bench_command(const BenchOptions& options) {
  bench::Results results = bench::run(options.filter, std::cout);
  if (!options.json.empty()) replace_file(options.json, {to_json(results)});
}

}  // namespace tegula::tool
