// The memory behind arrays.
#pragma once

#include <cstdlib>
#include <functional>

#include "tegula/array.h"

namespace tegula::detail {

class Storage {
 public:
  /// Allocates. Host memory is aligned as a GPU's is, so the simulator sees the same sectors.
  Storage(int64_t bytes, Device device, Device pinned_for = Device::cpu());
  /// Borrows.
  Storage(char* begin, int64_t bytes, Device device) : begin_(begin), bytes_(bytes), device_(device), owns_(false) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  char* begin() const { return begin_; }
  int64_t bytes() const { return bytes_; }
  /// The simulator's flags for the bytes from `address` on, or null if every byte counts as written.
  uint8_t* initialised(const char* address) const {
    return initialised_ ? initialised_.get() + (address - begin_) : nullptr;
  }
  /// For when the host can write where the simulator does not see it.
  void assume_initialised() { initialised_.reset(); }

  /// For borrowed memory: what to do when the last array of it goes.
  void release_with(std::function<void()> release) { release_ = std::move(release); }

  void upload(const void* source, int64_t bytes);
  void download(void* destination, const char* address, int64_t bytes) const;

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  void copy(void* destination, const void* source, int64_t bytes) const;

  char* begin_ = nullptr;
  int64_t bytes_;
  Device device_, pinned_for_ = Device::cpu();
  bool owns_ = true;
  std::function<void()> release_;
  std::unique_ptr<uint8_t, Free> initialised_;
};

/// The runtime's access to an array's parts. Unlike `Array::data`, it does not make the simulator count the memory as
/// written.
struct ArrayAccess {
  static char* data(const Array& array) { return array.data_; }
  static void set_data(Array& array, char* data) { array.data_ = data; }
  static Storage& storage(const Array& array) { return *array.storage_; }
};

/// While one lives, `Array::empty` and `scratch` on its thread take their memory from it.
class Allocator {
 public:
  Allocator();
  virtual ~Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  static Allocator* current();
  virtual Array allocate(const Shape& shape, DType dtype, Device device) = 0;

 private:
  Allocator* outer_;
};

/// The offsets of a view's lowest element, and of one past its highest. They are both 0 if it is empty.
std::pair<int64_t, int64_t> offset_range(const Shape& shape, const Shape& strides);

}  // namespace tegula::detail
