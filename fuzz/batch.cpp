#include "batch.h"

#include "cpu/emitter.h"
#include "cpu/host_compiler.h"
#include "cpu/prelude.h"
#include "support/text.h"
#include "trial.h"

namespace tegula::fuzz {

CpuBatch::CpuBatch(uint32_t first_seed, uint32_t count) {
  std::string all(cpu::prelude), table;
  auto note = [&](const std::string& source) {
    size_t number = numbers_.size();
    if (numbers_.try_emplace(source, number).second) {
      all += cat("#undef ", cpu::entry_name, "\n#define ", cpu::entry_name, " entry", number, "\nnamespace p", number,
                 " {", source.substr(cpu::prelude.size()), "}\n");
      table += cat("(void*)p", number, "::entry", number, ", ");
    }
    return nullptr;
  };
  observer_.emplace([&](const runtime::Program& program, const runtime::Call& /*call*/) {
    if (runtime::HostLauncher::can_compile(program.masked())) runtime::HostLauncher(program.masked(), note);
  });
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    try {
      Choices choices(seed);
      run_program(choices, Device::cpu());
    } catch (const std::exception&) {
      continue;  // It will fail again when it is judged.
    }
  }
  entries_ = cpu::load_symbol(cpu::compile_library(cat(all, "void* entries[] = {", table, "};\n"), false), "entries");

  observer_.emplace([this](const runtime::Program& program, const runtime::Call& call) {
    auto load = [&](const std::string& source) {
      if (!numbers_.contains(source)) return runtime::HostLauncher::load_through_cache(source);
      return std::shared_ptr<void>(entries_, static_cast<void**>(entries_.get())[numbers_[source]]);
    };
    if (call.device == Device::cpu() && runtime::HostLauncher::can_compile(program.masked())) {
      runtime::HostLauncher(program.masked(), load).run(call.arguments);
    } else {
      program.run(call, {});
    }
  });
}

}  // namespace tegula::fuzz
