// Writes an ahead-of-time library's header and source.
#include <algorithm>
#include <cstdio>

#include "ahead/function_text.h"
#include "cpu/prelude.h"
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

void write_library(const std::string& folder, const std::string& name, const std::string& prefix,
                   std::vector<ir::Target> targets) {
  if (example_calls().empty())
    fail("the SOURCES of ", name, " have no TEGULA_AHEAD_OF_TIME(name, function, arguments...)");
  // The newest that a GPU can run comes first.
  std::ranges::sort(targets, std::greater(), &ir::Target::name);
  std::string declarations, definitions;
  runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& example) {
    ahead::FunctionText text = ahead::function_text(program, example, targets);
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
               {"#include <dlfcn.h>\n#include <pthread.h>\n#include <string.h>\n\n#include \"", name,
                ".h\"\n\nnamespace tegula_", prefix, " {\n\n", ahead::arguments_text, "\n", ahead::launch_text, "\n",
                cpu::prelude, definitions, "\nextern \"C\" ", reason, " { return last_error; }\n\n}\n"});
}

}  // namespace

bool detail::add_ahead_of_time(const char* name, void (*example_call)()) {
  auto [entry, is_new] = example_calls().emplace(name, example_call);
  if (!is_new) entry->second = nullptr;
  return is_new;
}

int detail::write_ahead_of_time(int count, char** words) try {
  if (count < 5) fail("it takes a folder, a library's name, that name as an identifier, and the targets");
  std::vector<ir::Target> targets;
  for (int i = 4; i < count; ++i) targets.push_back(ir::Target::named(words[i]));
  write_library(words[1], words[2], words[3], targets);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tegula_add_kernels: %s\n", error.what());
  return 1;
}

}  // namespace tegula
