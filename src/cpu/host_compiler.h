// The C++ compiler on this machine: TEGULA_CXX, else CXX, else the first of c++, g++ and clang++ on the PATH.
#pragma once

#include <memory>
#include <string>

namespace tegula::cpu {

/// Its path, or "" if there is none.
const std::string& host_compiler();
/// Everything but the source on which a library depends: the compiler, its options and the processor.
std::string host_identity();
/// Returns the bytes of a shared library.
std::string compile_library(const std::string& source, bool optimises = true);
/// Loads such bytes, for as long as the pointer to this symbol lives.
std::shared_ptr<void> load_symbol(const std::string& library, const char* name);

}  // namespace tegula::cpu
