// Writes an ahead-of-time library's header and source.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "ahead/function_text.h"
#include "cpu/prelude.h"
#include "cuda/nvrtc.h"
#include "embedded.h"
#include "runtime/observers.h"
#include "support/files.h"
#include "support/text.h"
#include "tegula/export.h"

namespace tegula {
namespace {

using ExampleCalls = std::map<std::string, void (*)()>;

ExampleCalls& example_calls() {
  static ExampleCalls calls;
  return calls;
}

/// Every kernel must compile for the first two. The later families are added where NVRTC knows
/// them, so that neither an older NVRTC nor a large kernel stops a build that did not ask for them.
std::vector<ahead::Architecture> default_architectures() {
  std::vector<ahead::Architecture> all{{ir::Target::named("sm_80"), true}, {ir::Target::named("sm_90a"), true}};
  for (const char* name : {"sm_100", "sm_120"}) {
    if (ir::Target target = ir::Target::named(name); cuda::can_compile_for(target)) all.push_back({target, false});
  }
  return all;
}

/// The source that every library starts with. Its files become one, in which nothing of Tegula's is left to include.
std::string runtime_text() {
  std::string text =
      cat("namespace tegula::ir {\nconstexpr int max_rank = ", ir::max_rank, ", vector_bytes = ", ir::vector_bytes,
          ";\nconstexpr int64_t narrow_limit = ", ir::narrow_limit, ", wide_limit = ", ir::wide_limit,
          ", max_launch_blocks = ", ir::max_launch_blocks, ";\n}\n");
  for (const char* file : ahead::runtime_texts) {
    std::istringstream lines(file);
    text += '\n';
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("#include") && line != "#pragma once") text += line + '\n';
    }
  }
  return text;
}

void write_library(const std::string& folder, const std::string& name, const std::string& prefix,
                   std::vector<ahead::Architecture> architectures) {
  if (example_calls().empty())
    fail("the SOURCES of ", name, " have no TEGULA_AHEAD_OF_TIME(name, function, arguments...)");
  // Newest first, since a GPU takes the first code that it can run.
  std::ranges::sort(architectures, std::greater(), [](const ahead::Architecture& each) { return each.target.name; });
  std::string declarations, definitions;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& example) {
    ahead::FunctionText text = ahead::function_text(program, example, architectures);
    declarations += text.declaration;
    definitions += text.definition;
  });
  for (const auto& [function, call] : example_calls()) {
    if (call == nullptr) fail("two kernels of ", name, " are called ", function);
    call();
  }
  std::string reason = cat("const char* ", prefix, "_last_error(void)");
  const char* opening =
      "/* Made by tegula_add_kernels. Each function queues one kernel on a CUstream, which may be NULL. */\n";
  replace_file(
      cat(folder, '/', name, ".h"),
      {opening, "#pragma once\n\n", ahead::types_text, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n", declarations,
       "\n/* Why this thread's last failing call failed. */\n", reason, ";\n\n#ifdef __cplusplus\n}\n#endif\n"});
  replace_file(cat(folder, '/', name, ".cpp"),
               {"#include <dlfcn.h>\n#include <pthread.h>\n#include <stddef.h>\n#include <string.h>\n\n#include \"",
                name, ".h\"\n\nnamespace tegula_", prefix, " {\n\n", runtime_text(), "\n", cpu::prelude, definitions,
                "\nextern \"C\" ", reason, " { return last_error; }\n\n}\n"});
}

}  // namespace

bool detail::add_ahead_of_time(const char* name, void (*example_call)()) {
  auto [entry, is_new] = example_calls().emplace(name, example_call);
  if (!is_new) entry->second = nullptr;
  return is_new;
}

int detail::write_ahead_of_time(int count, char** words) try {
  if (count < 4) fail("it takes a folder, a library's name, that name as an identifier, and any targets");
  std::vector<ahead::Architecture> named;
  for (int i = 4; i < count; ++i) named.push_back({ir::Target::named(words[i]), true});
  write_library(words[1], words[2], words[3], named.empty() ? default_architectures() : named);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tegula_add_kernels: %s\n", error.what());
  return 1;
}

}  // namespace tegula
