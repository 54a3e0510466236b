#include "exchange.h"

#include <algorithm>

#include "plain.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::python {
namespace {

using detail::ArrayAccess;

Array wrapped(const void* data, nb::dlpack::dtype type, int32_t device_type, int32_t device_id, Shape shape,
              const int64_t* strides) {
  const auto* dtype =
      std::find_if(all_dtypes.begin(), all_dtypes.end(), [&](DType each) { return encoded(each) == type; });
  if (dtype == all_dtypes.end())
    fail(type.code == 5 ? "complex numbers are" : "this element type is", " not supported");
  // Managed memory can be reached from both sides. It belongs to a GPU library, which expects the work on the GPU.
  bool is_on_gpu = device_type == dlpack_cuda || device_type == dlpack_managed;
  if (!is_on_gpu && device_type != dlpack_cpu && device_type != dlpack_pinned)
    fail("only arrays on the CPU or on a CUDA GPU are supported, and this one's DLPack device type is ", device_type);
  Device device = is_on_gpu ? Device::cuda(device_id) : Device::cpu();
  Shape steps(strides, strides + (strides != nullptr ? shape.size() : 0));
  // CuPy divides a negative stride in bytes as if it were unsigned.
  for (int64_t& step : steps)
    step = static_cast<int64_t>(static_cast<uint64_t>(step) * size_of(*dtype)) / size_of(*dtype);
  return Array::wrap(const_cast<void*>(data), *dtype, std::move(shape), device, std::move(steps));
}

bool is_aligned(const void* data, nb::dlpack::dtype type) {
  return reinterpret_cast<uintptr_t>(data) % std::max(type.bits / 8, 1) == 0;
}

/// Nothing if the tensor must be copied first. It refuses one that has no dense memory of its own.
std::optional<dltensor> view_of_values(nb::handle tensor) {
  if (std::optional<dltensor> view = pytorch::plain_view(tensor)) return view;
  if (!nb::cast<bool>(nb::module_::import_("tegula._tensors").attr("holds_its_values")(tensor))) return std::nullopt;
  return pytorch::describe(tensor);
}

}  // namespace

Array Exchange::placed(Array array) const {
  if (host_ != Device::sim()) return array;
  if (array.device() != Device::cpu()) fail("the simulator takes arrays on the CPU, not on ", array.device());
  return Array::wrap(array.data(), array.dtype(), array.shape(), *host_, array.strides());
}

Array Exchange::adopt(nb::handle tensor, const dltensor& view) {
  Array array = wrapped(pytorch::address_of(view), view.dtype, view.device.device_type, view.device.device_id,
                        {view.shape, view.shape + view.ndim}, view.strides);
  if (first_from_torch_.is_valid()) return array;
  first_from_torch_ = tensor;
  stream_ = pytorch::current_stream(array.device());
  return array;
}

/// Under a mode or a transform, a tensor that PyTorch has just made can lack memory although its model has some.
Array Exchange::adopt_new(nb::handle tensor) {
  std::optional<dltensor> view = view_of_values(tensor);
  if (!view) fail("PyTorch made a new tensor as a negative view, which a kernel cannot fill");
  return adopt(tensor, *view);
}

/// An object that is passed twice is copied once, so the kernel still sees one array.
nb::handle Exchange::copy_of(nb::handle object, const char* module) {
  for (const auto& [original, copy] : copies_) {
    if (original.is(object)) return copy;
  }
  return copies_.emplace_back(object, nb::module_::import_(module).attr("usable_copy")(object)).second;
}

Array Exchange::take_from_torch(nb::handle tensor) {
  // A report runs nothing, so a tracer misses nothing.
  if (thread_ == Thread::unchecked && host_ != Device::meta()) {
    if (pytorch::is_thread_plain()) {
      thread_ = Thread::cleared;
    } else {
      nb::module_::import_("tegula._tensors").attr("refuse_unseen_work")(tensor);
    }
  }
  std::optional<dltensor> view = view_of_values(tensor);
  if (view && is_aligned(pytorch::address_of(*view), view->dtype)) return adopt(tensor, *view);
  return adopt_new(copy_of(tensor, "tegula._tensors"));
}

Array Exchange::take_from_other(nb::handle object) {
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> view;
  auto borrow = [&](nb::handle from) {
    if (!nb::try_cast(from, writable, false)) return nb::try_cast(from, view, false);
    view = nb::ndarray<nb::ro>(writable);
    return true;
  };
  bool is_borrowed = borrow(object);
  if (!is_borrowed || !is_aligned(view.data(), view.dtype())) {
    nb::handle copy = copy_of(object, "tegula._exchange");
    writable = {};
    is_borrowed = borrow(copy);
  }
  if (!is_borrowed) {
    throw nb::type_error(
        cat("expected a tensor or an array of numbers that supports DLPack, not ", nb::inst_name(object).c_str())
            .c_str());
  }
  Array array = placed(wrapped(view.data(), view.dtype(), view.device_type(), view.device_id(),
                               {view.shape_ptr(), view.shape_ptr() + view.ndim()}, view.stride_ptr()));
  borrowed_.push_back(view);
  if (!writable.is_valid()) read_only_.push_back(&ArrayAccess::storage(array));
  if (array.device().kind() == Device::Kind::cuda) {
    foreign_gpu_ = array.device();
    on_foreign_gpu_.push_back(object);
  }
  return array;
}

Array Exchange::take(nb::handle object) {
  if (!first_.is_valid()) first_ = object;
  if (host_ == Device::meta() && nb::isinstance<Array>(object)) return nb::cast<Array>(object);
  if (!pytorch::is_tensor(object)) return take_from_other(object);
  std::optional<Array> shape_only = host_ == Device::meta() ? pytorch::meta_array(object) : std::nullopt;
  if (shape_only) return *shape_only;
  return placed(take_from_torch(object));
}

bool Exchange::is_read_only(const Array& array) const {
  return std::count(read_only_.begin(), read_only_.end(), &ArrayAccess::storage(array)) > 0;
}

void Exchange::return_written(nb::handle object) const {
  bool is_tensor = pytorch::is_tensor(object);
  if (is_tensor) pytorch::mark_written(object);
  for (const auto& [original, copy] : copies_) {
    if (original.is(object))
      nb::module_::import_(is_tensor ? "tegula._tensors" : "tegula._exchange").attr("copy_back")(original, copy);
  }
}

Array OwnMemory::allocate(const Shape& shape, DType dtype, Device device) {
  auto storage = std::make_shared<detail::Storage>(product(shape) * size_of(dtype), device);
  Array array = Array::wrap(storage->begin(), dtype, shape, device);
  ArrayAccess::storage(array).release_with([storage] {});
  return array;
}

Array Exchange::allocate(const Shape& shape, DType dtype, Device device) {
  if (!first_from_torch_.is_valid()) return OwnMemory().allocate(shape, dtype, device);
  nb::gil_scoped_acquire locked;
  nb::object tensor = pytorch::Maker(first_from_torch_, shape, dtype)(first_from_torch_);
  Array array = adopt_new(tensor);
  allocated_.emplace_back(&ArrayAccess::storage(array), tensor);
  return array;
}

// An array that was exported with no stream named is ready only for the default stream, and PyTorch's other streams do
// not wait for that one. Naming the stream makes the array's library order its pending work before ours.
void Exchange::start() const {
  if (stream_.handle() == nullptr) return;
  for (nb::handle array : on_foreign_gpu_)
    array.attr("__dlpack__")(nb::arg("stream") = reinterpret_cast<uintptr_t>(stream_.handle()));
}

void Exchange::finish() const {
  if (foreign_gpu_) foreign_gpu_->synchronize();
}

nb::object Exchange::give(const Array& array) const {
  for (const auto& [storage, tensor] : allocated_) {
    if (storage == &ArrayAccess::storage(array)) return tensor;
  }
  nb::capsule owner(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  bool is_on_gpu = array.device().kind() == Device::Kind::cuda;
  nb::ndarray<nb::array_api> exported(array.data(), shape.size(), shape.data(), owner, array.strides().data(),
                                      encoded(array.dtype()), is_on_gpu ? dlpack_cuda : dlpack_cpu,
                                      array.device().ordinal());
  return nb::module_::import_("tegula._exchange").attr("like")(first_, exported);
}

nb::object Exchange::give(const std::vector<Array>& arrays) const {
  nb::list results;
  for (const Array& array : arrays) results.append(give(array));
  return nb::tuple(results);
}

}  // namespace tegula::python
