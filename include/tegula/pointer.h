// The offsets level: tiles of addresses, with masks that the author writes.
#pragma once

#include "tegula/tensor.h"

namespace tegula {

/// A tile of addresses in one argument: `x.data() + offsets`, counted in elements. Nothing keeps them inside it; the
/// devices reference and sim report those that leave it.
class Pointer {
 public:
  Pointer(const Pointer& other) = default;
  /// Inside `range` or `when`, a pointer must stay with its argument.
  Pointer& operator=(const Pointer& other) &;

  DType dtype() const { return tensor_.dtype(); }
  Pointer operator+(const Operand& offsets) const;
  Pointer operator-(const Operand& offsets) const;
  Pointer& operator+=(const Operand& offsets) { return *this = *this + offsets; }
  Pointer& operator-=(const Operand& offsets) { return *this = *this - offsets; }

  /// The addresses where `mask` holds, for an atomic operation. The others are absent.
  Window where(const Operand& mask) const;

  /// The tensor whose first element is at this one address. Only its own extents keep its accesses inside the argument.
  Tensor view(const std::vector<Operand>& sizes, const std::vector<Operand>& strides,
              SourceLine where = SourceLine()) const;

 private:
  friend class Tensor;
  friend class detail::Trace;
  Pointer(Tensor tensor, const Tile& offsets) : tensor_(std::move(tensor)), offsets_(offsets) {}
  Tensor tensor_;
  Tile offsets_;
};

struct LoadOptions {
  Operand mask = true;
  /// What the elements that are not loaded hold. They are present.
  Operand other = false;
};

struct StoreOptions {
  Operand mask = true;
};

Tile load(const Pointer& pointer, const LoadOptions& options = {}, SourceLine where = SourceLine());
void store(const Pointer& pointer, const Operand& value, const StoreOptions& options = {});

}  // namespace tegula
