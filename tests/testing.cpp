#include "testing.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <random>

#include "reference.h"
#include "runtime/disk_cache.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/warnings.h"

namespace tegula {

void OnDevice::SetUp() {
  if (device() == Device::cuda() && Device::best() != device()) GTEST_SKIP() << "no GPU";
}

Array OnDevice::filled(double value, const Shape& shape, DType dtype) {
  return array(Doubles(product(shape), value), shape, dtype);
}

Array OnDevice::counting(const Shape& shape, DType dtype, double first) {
  Doubles values(product(shape));
  std::iota(values.begin(), values.end(), first);
  return array(values, shape, dtype);
}

Array OnDevice::random(const Shape& shape, DType dtype) {
  std::mt19937 engine(++seed_);
  Doubles values(product(shape));
  for (double& value : values) {
    value = static_cast<double>(engine());
    value = is_float(dtype) ? value / 0x1p30 - 2 : std::fmod(value, dtype == boolean ? 2 : 50);
  }
  return array(values, shape, dtype);
}

std::string device_name(const testing::TestParamInfo<Device>& info) { return to_string(info.param); }

std::string line_at(int offset, SourceLine where) { return to_string(SourceLine(where.file, where.line + offset)); }

testing::AssertionResult matches(const Array& actual, const Doubles& expected) {
  double error = reference::error_of(actual, expected);
  if (error <= reference::tolerance(actual.dtype())) return testing::AssertionSuccess();
  return testing::AssertionFailure() << to_string(actual) << " has the error " << error << "\n  actual "
                                     << testing::PrintToString(values_of(actual)) << "\nexpected "
                                     << testing::PrintToString(expected);
}

testing::AssertionResult refuses(const std::function<void()>& work, const std::vector<std::string>& parts) {
  try {
    work();
  } catch (const Error& error) {
    for (const std::string& part : parts) {
      if (auto result = contains(error.what(), part); !result) return result;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was refused";
}

[[maybe_unused]] const WarningHandler default_handler =
    set_warning_handler([](const Warning& warning) { ADD_FAILURE() << "warning: " << to_string(warning); });

std::string warnings_of(const std::function<void()>& work) {
  static std::string lines;
  lines.clear();
  WarningScope scope([](const Warning& warning) { lines += to_string(warning) + '\n'; });
  work();
  return lines;
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  return testing::AssertionResult(count_of(text, part) > 0) << "looked for '" << part << "' in:\n" << text;
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

testing::AssertionResult compiles_cleanly(const Report& report, const std::string& target, int spilled_bytes) {
  cuda::Binary binary = runtime::compile_cached(report.cuda(), ir::Target::named(target));
  if (cuda::resources_of(binary).spilled_bytes <= spilled_bytes && binary.log.find("C75") == std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << binary.log << report.text();
}

}  // namespace tegula

// A forked child initialises the gate of support/forks.cpp again, and ThreadSanitizer still takes it to be locked.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() { return "mutex:ForkSafeMutex"; }
