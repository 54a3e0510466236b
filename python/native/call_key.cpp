#include "call_key.h"

#include <algorithm>

#include "plain.h"

namespace tegula::python {

void CallKey::add(nb::handle tensor) {
  append(tensor.is_none() ? 0 : 1);
  if (tensor.is_none() || !is_plain_) return;
  std::optional<dltensor> view = pytorch::plain_view(tensor);
  is_plain_ = view.has_value();
  if (!view) return;
  if (!first_.is_valid()) first_ = tensor;
  std::span<const int64_t> shape(view->shape, view->ndim);
  if (view->ndim > ir::max_rank || view->strides == nullptr || std::count(shape.begin(), shape.end(), 0) > 0 ||
      address_count_ == most_tensors) {
    is_repeatable_ = false;
    return;
  }
  char* address = pytorch::address_of(*view);
  int64_t same_as = std::find(addresses().begin(), addresses().end(), address) - addresses().begin();
  addresses_[address_count_++] = address;
  for (int64_t word : std::initializer_list<int64_t>{view->device.device_type, view->device.device_id, view->dtype.code,
                                                     view->dtype.bits, view->ndim,
                                                     reinterpret_cast<int64_t>(address) % ir::vector_bytes, same_as})
    append(word);
  for (int axis = 0; axis < view->ndim; ++axis) {
    append(shape[axis]);
    append(view->strides[axis]);
  }
}

}  // namespace tegula::python
