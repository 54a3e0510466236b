// What the tests share.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "support/files.h"
#include "tegula/tegula.h"

namespace tegula {

inline void PrintTo(Device device, std::ostream* out) { *out << to_string(device); }
inline void PrintTo(const Layout& layout, std::ostream* out) { *out << to_string(layout); }

namespace detail {
struct Explanation;
}

using Doubles = std::vector<double>;
using Integers = std::vector<int64_t>;

/// A test that runs once on each device, and skips where there is no GPU.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override;
  static Device device() { return GetParam(); }

  static Array array(const Doubles& values, const Shape& shape, DType dtype = f32) {
    return Array::from(values, shape, dtype, device());
  }
  static Array array(const Doubles& values) { return array(values, {std::ssize(values)}); }
  static Array filled(double value, const Shape& shape, DType dtype = f32);
  /// 0, 1, 2, ... from `first` on.
  static Array counting(const Shape& shape, DType dtype = f32, double first = 0);
  /// Floats in [-2, 2), or integers below 50. Each call gives other values, the same in every run.
  Array random(const Shape& shape, DType dtype = f32);

 private:
  uint32_t seed_ = 0;
};

std::string device_name(const testing::TestParamInfo<Device>& info);

#define TEGULA_SUITE_ON(Suite, ...) \
  class Suite : public OnDevice {}; \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(__VA_ARGS__), device_name)
#define TEGULA_DEVICE_SUITE(Suite) \
  TEGULA_SUITE_ON(Suite, Device::reference(), Device::cpu(), Device::sim(), Device::cuda())
#define TEGULA_GPU_SUITE(Suite) TEGULA_SUITE_ON(Suite, Device::cuda())

inline Doubles values_of(const Array& array) { return array.to_vector<double>(); }
inline Array meta(const Shape& shape, DType dtype = f32) { return Array::empty(shape, dtype, Device::meta()); }
/// "file.cpp:12", as messages name a line of the calling file.
std::string line_at(int offset, SourceLine where = SourceLine());

/// Within a few roundings of the array's type.
testing::AssertionResult matches(const Array& actual, const Doubles& expected);
/// `work` throws an Error whose message holds each of `parts`.
testing::AssertionResult refuses(const std::function<void()>& work, const std::vector<std::string>& parts);
/// What `work` warns of, a line each. Anywhere else, a warning fails the test.
std::string warnings_of(const std::function<void()>& work);
testing::AssertionResult contains(const std::string& text, const std::string& part);
/// ptxas spills no more than this, and reports no loss of performance.
testing::AssertionResult compiles_cleanly(const Report& report, const std::string& target = "sm_90a",
                                          int spilled_bytes = 0);
int count_of(const std::string& text, const std::string& part);

}  // namespace tegula
