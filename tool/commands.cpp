#include "commands.h"

#include <iostream>

#include "bench.h"
#include "explain/layout_picture.h"
#include "operations.h"
#include "support/files.h"
#include "support/text.h"
#include "sweep.h"
#include "tegula/layout.h"
#include "tegula/report.h"

namespace tegula::tool {
namespace {

std::string text_of(const Report& report, const ExplainOptions& options) {
  if (options.emit == "ir") return options.after.empty() ? report.ir() : report.ir_after(options.after);
  if (options.emit == "cuda") return report.cuda();
  if (options.emit == "ptx") return report.ptx();
  return report.text();
}

}  // namespace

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
  if (!options.after.empty() && options.emit != "ir")
    fail("--after names a pass whose IR to print, so it needs --emit ir");
  const Operation& operation = find_operation(options.operation, options.inputs.size());
  std::vector<Array> inputs;
  inputs.reserve(options.inputs.size());
  for (const std::string& text : options.inputs) inputs.push_back(described_array(text));
  std::vector<Report> reports = explain([&] { operation.run(inputs); }, options.target);
  if (!options.html.empty()) replace_file(options.html, {to_html(reports)});
  if (options.json)
    options.json->empty() ? void(std::cout << to_json(reports)) : replace_file(*options.json, {to_json(reports)});
  if (options.emit.empty() && (options.json || !options.html.empty())) return;
  for (const Report& report : reports) std::cout << text_of(report, options);
}

void layout_command(const LayoutOptions& options) {
  Layout layout(options.expression);
  if (!options.table) std::cout << to_string(layout) << '\n';
  if (!options.table && options.svg.empty()) {
    if (options.tile.empty() && options.element_bytes == 0) return;
    fail("--threads and --banks say what to draw, so they need --svg or --table");
  }
  // A swizzle mostly moves vectors of 16 bytes, which gives away the size of an element.
  int base = layout.swizzle().base(), guessed = layout.swizzle().bits() == 0 ? 0
                                                : base >= 1 && base <= 4     ? 16 >> base
                                                                             : 4;
  int element_bytes = options.element_bytes > 0 ? options.element_bytes : guessed;
  detail::LayoutPicture picture = !options.tile.empty()
                                      ? detail::LayoutPicture::of_threads(layout, options.tile[0], options.tile[1])
                                  : element_bytes > 0 ? detail::LayoutPicture::of_banks(layout, element_bytes)
                                                      : detail::LayoutPicture::of_offsets(layout);
  if (options.table) std::cout << picture.table();
  if (!options.svg.empty()) replace_file(options.svg, {picture.svg()});
}

void bench_command(const BenchOptions& options) {
  std::string figures = options.seed
                            ? bench::sweep({*options.seed, options.count, options.filter, options.lists}, std::cout)
                            : to_json(bench::run(options.filter, std::cout));
  if (!options.json.empty()) replace_file(options.json, {figures});
}

}  // namespace tegula::tool
