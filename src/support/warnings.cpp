#include "support/warnings.h"

#include <atomic>
#include <cstdio>
#include <set>

#include "support/forks.h"
#include "support/text.h"

namespace tegula {
namespace {

void write_once(const Warning& warning) {
  static ForkSafeMutex mutex;
  std::lock_guard lock(mutex);
  static std::set<std::string> written;
  std::string line = cat("tegula: warning: ", warning, '\n');
  if (written.insert(line).second) std::fputs(line.c_str(), stderr);
}

std::atomic<WarningHandler> warning_handler = write_once;

}  // namespace

std::string to_string(const Warning& warning) { return cat(warning.where, ": ", warning.text); }

void warn(const Warning& warning) { warning_handler.load()(warning); }

WarningHandler set_warning_handler(WarningHandler handler) { return warning_handler.exchange(handler); }

}  // namespace tegula
