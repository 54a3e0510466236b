// The host's C++ for one program: what runtime/launch_plan.cpp and runtime/launcher.cpp do at run time.
#pragma once

#include "runtime/program.h"

namespace tegula::ahead {

/// Defines `int name(const Argument* a, void* stream)`, with its machine code for each of `targets`.
std::string program_text(const std::string& name, const runtime::Program& program,
                         const std::vector<ir::Target>& targets);

/// `return fail(code, "reason");`
std::string failure(const char* code, const std::string& reason);

}  // namespace tegula::ahead
