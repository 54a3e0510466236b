// The `tegula` command's flags and help.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"
#include "operations.h"

namespace tegula::tool {
namespace {

void add_run(CLI::App& app, RunOptions& options) {
  CLI::App* command = app.add_subcommand("run", "Run an operation on .npy files");
  command->add_option("OP", options.operation, "The operation")->required();
  command->add_option("IN", options.inputs, "Its inputs, as NumPy saves them")->required();
  command->add_option("-o,--output", options.output, "The .npy file to write; it stays as it was if anything fails")
      ->required();
  command->add_option("--device", options.device,
                      "cuda, cuda:N, cpu, or sim for the checking simulator; by default the best present");
  command->footer(list_operations() + "\nExample:\n  tegula run trilinear feats.npy points.npy -o out.npy");
  command->callback([&] { run_command(options); });
}

void add_explain(CLI::App& app, ExplainOptions& options) {
  CLI::App* command = app.add_subcommand("explain", "Show what the compiler infers for an operation; needs no GPU");
  command->add_option("OP", options.operation, "The operation")->required();
  command->add_option("IN", options.inputs, "Its inputs: .npy files, or descriptions like f32[65536,8,256]")
      ->required();
  command->add_option("--target", options.target, "The chip to compile for, sm_80 or later")->capture_default_str();
  command->add_option("--emit", options.emit, "Print only this text")->check(CLI::IsMember({"ir", "cuda", "ptx"}));
  command->add_option("--after", options.after,
                      "With --emit ir: print it as it is after this pass, such as infer_layouts");
  command->add_option("--html", options.html, "Write one page with the findings, the source and pictures to this file");
  command
      ->add_option_function<std::string>(
          "--json", [&](const std::string& path) { options.json = path; },
          "Write that page's data to this file, or with no file to the standard output")
      ->expected(0, 1);
  command->footer(list_operations() + "\nExample:\n  tegula explain transpose 'bf16[16384,16384]' --html report.html");
  command->callback([&] { explain_command(options); });
}

void add_layout(CLI::App& app, LayoutOptions& options) {
  CLI::App* command = app.add_subcommand("layout", "Evaluate an expression of the layout algebra, in CuTe's notation");
  command->add_option("EXPR", options.expression, "A layout such as (4,8):(8,1), or a function of layouts")->required();
  command->add_option("--svg", options.svg, "Draw it in this file, as a grid of offsets");
  command->add_flag("--table", options.table, "Print that grid");
  CLI::Option* threads = command
                             ->add_option("--threads", options.tile,
                                          "ROWS,COLUMNS: draw who holds each element of this tile; EXPR maps (thread, "
                                          "value) to a column-major index")
                             ->delimiter(',')
                             ->expected(2);
  command
      ->add_option("--banks", options.element_bytes,
                   "Show each offset's shared-memory bank, for elements of this many bytes; a swizzle implies it")
      ->check(CLI::IsMember({1, 2, 4, 8, 16}))
      ->excludes(threads);
  command->footer(
      "Functions:\n"
      "  coalesce(A)  complement(A, N)  right_inverse(A)  left_inverse(A)  slice(A, (1,_))  composition(A, B)\n"
      "  logical_divide(A, B)  zipped_divide  tiled_divide  logical_product(A, B)  zipped_product  tiled_product\n"
      "B is a layout, a shape such as (2,4), or one layout for each mode: <2:1,4:2>. Sw<3,3,3> o A swizzles A.\n"
      "\nExample:\n  tegula layout 'composition((6,2):(8,2), (4,3):(3,1))'");
  command->callback([&] { layout_command(options); });
}

void add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* command =
      app.add_subcommand("bench", "Time each operation beside a copy and a naive kernel, or cuBLAS; needs a GPU");
  command->add_option("FILTER", options.filter, "Run only the cases whose name contains this");
  command->add_option("--json", options.json, "Also write the figures to this file");
  CLI::Option* sweep =
      command->add_option("--sweep", options.seed,
                          "With this seed, draw random shapes, types, strides and axes in place of the fixed cases");
  command->add_option("--count", options.count, "How many problems a sweep draws for each operation")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str()
      ->needs(sweep);
  command->add_flag("--list", options.lists, "Only name the sweep's problems, which needs no GPU")->needs(sweep);
  command->footer("Example:\n  tegula bench transpose --json transpose.json\n  tegula bench softmax --sweep 7");
  command->callback([&] { bench_command(options); });
}

int run(int argc, char** argv) {
  CLI::App app("Tegula: tile kernels for GPUs, in plain C++.", "tegula");
  app.set_version_flag("--version", "tegula " TEGULA_VERSION);
  app.footer("`tegula COMMAND --help` says more. Compiled kernels are kept in TEGULA_CACHE_DIR, or ~/.cache/tegula.");
  app.require_subcommand(0, 1);
  RunOptions run_options;
  ExplainOptions explain_options;
  LayoutOptions layout_options;
  BenchOptions bench_options;
  add_run(app, run_options);
  add_explain(app, explain_options);
  add_layout(app, layout_options);
  app.add_subcommand("info", "Show the GPU with its measured bandwidth, NVRTC and the cache; or what is missing")
      ->footer("Example:\n  tegula info")
      ->callback(info_command);
  add_bench(app, bench_options);
  CLI11_PARSE(app, argc, argv);
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return 1;
  }
  if (!std::cout.flush()) throw Error("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace tegula::tool

int main(int argc, char** argv) {
  try {
    return tegula::tool::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "tegula: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "tegula: " << error.what() << '\n';
  }
  return 1;
}
