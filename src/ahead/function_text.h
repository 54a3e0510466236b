// One C function: it checks its arguments, and hands them to the first of a few programs whose assumptions they meet.
#pragma once

#include "ahead/program_text.h"

namespace tegula::ahead {

struct FunctionText {
  std::string declaration, definition;
};

/// `program` is the one for the call `example`.
FunctionText function_text(const runtime::Program& program, const runtime::Call& example,
                           const std::vector<Architecture>& architectures);

}  // namespace tegula::ahead
