// The host's C++ for one program: what runtime/launch_plan.cpp and runtime/launcher.cpp do at run time.
#pragma once

#include "runtime/program.h"

namespace tegula::ahead {

struct Architecture {
  ir::Target target;
  /// If false, a program that needs more shared memory than the chip has is left out for that chip, with a note.
  bool is_required;
};

/// Defines `int name(const Argument* a, void* stream)`, with its machine code for each of `architectures`.
std::string program_text(const std::string& name, const runtime::Program& program,
                         const std::vector<Architecture>& architectures);

/// `return fail(code, "reason");`
std::string failure(const char* code, const std::string& reason);

}  // namespace tegula::ahead
