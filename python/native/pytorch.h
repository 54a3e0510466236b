// PyTorch, through DLPack's C exchange API and a few of its Python functions. Nothing here is built against it.
#pragma once

#include "dlpack.h"
#include "tegula/array.h"
#include "tegula/stream.h"

namespace tegula::python {

namespace nb = nanobind;

namespace pytorch {

/// `dtypes` is in the order of DType.
void start(nb::handle module, const nb::list& dtypes);
bool is_tensor(nb::handle object);

dltensor describe(nb::handle tensor);
inline char* address_of(const dltensor& view) { return static_cast<char*>(view.data) + view.byte_offset; }
bool is_dense_like(const dltensor& view, const Shape& shape, DType dtype);
Stream current_stream(Device device);

/// This takes half as long as `new_empty`, which must read a shape.
nb::object empty_like(nb::handle model);
nb::object new_empty(nb::handle model, const Shape& shape, DType dtype);

/// An array like it with no memory, if it is on PyTorch's device meta.
std::optional<Array> meta_array(nb::handle tensor);

}  // namespace pytorch

}  // namespace tegula::python
