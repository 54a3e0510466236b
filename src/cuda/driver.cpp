#include "cuda/driver.h"

#include "cuda/library.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

const Library& driver_library() {
  static const Library library({"libcuda.so.1"});
  return library;
}

std::string describe_status(const Driver& driver, int status) {
  const char* text = nullptr;
  driver.error_string(status, &text);
  return cat(text != nullptr ? text : "unknown error", " (CUDA error ", status, ')');
}

Driver bind_driver() {
  Driver driver{};
  driver.bind([](const char* symbol) { return driver_library().find(symbol); });
  driver.version(&driver.cuda_version);
  return driver;
}

const Driver& start_driver() {
  const Driver* driver = Driver::installed();
  if (driver == nullptr)
    fail("no NVIDIA driver was found (", driver_library().failure(), "); the devices cpu and sim need none");
  if (driver->cuda_version < least_driver_version) {
    fail("the NVIDIA driver is for CUDA ", version_text(driver->cuda_version), ", and Tegula needs one for ",
         version_text(least_driver_version), " or later");
  }
  if (int status = driver->initialise(0); status != 0)
    fail("the NVIDIA driver did not start: ", describe_status(*driver, status));
  return *driver;
}

}  // namespace

const Driver* Driver::installed() {
  if (!driver_library().is_loaded()) return nullptr;
  static const Driver driver = bind_driver();
  return &driver;
}

const Driver& Driver::get() {
  static const Driver& driver = start_driver();
  return driver;
}

std::string version_text(int cuda_version) { return cat(cuda_version / 1000, '.', cuda_version % 1000 / 10); }

void check(int status, const char* action) {
  if (status != 0) fail(action, " failed: ", describe_status(Driver::get(), status));
}

int device_attribute(int ordinal, int which) {
  int device = 0, value = 0;
  check(Driver::get().device(&device, ordinal), "opening the GPU");
  check(Driver::get().device_attribute(&value, which, device), "asking about the GPU");
  return value;
}

int capability_of(int ordinal) {
  return 10 * device_attribute(ordinal, device_capability_major) + device_attribute(ordinal, device_capability_minor);
}

}  // namespace tegula::cuda
