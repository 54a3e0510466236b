// Warnings are for code that is legal, and probably does not do what its author meant.
#pragma once

#include <string>

#include "tegula/error.h"

namespace tegula {

struct Warning {
  SourceLine where;
  /// The cause and the fix.
  std::string text;
};

/// "kernel.cpp:12: the text"
std::string to_string(const Warning& warning);

/// Passes it to the handler, which may throw. Hold no lock here, since the handler may run Python.
void warn(const Warning& warning);

/// For the whole process. The default handler writes each different warning once, to the standard error. Returns the
/// handler that was in place.
using WarningHandler = void (*)(const Warning&);
WarningHandler set_warning_handler(WarningHandler handler);

/// Puts a handler in place for as long as it lives.
class WarningScope {
 public:
  explicit WarningScope(WarningHandler handler) : outer_(set_warning_handler(handler)) {}
  ~WarningScope() { set_warning_handler(outer_); }
  WarningScope(const WarningScope&) = delete;
  WarningScope& operator=(const WarningScope&) = delete;

 private:
  WarningHandler outer_;
};

}  // namespace tegula
