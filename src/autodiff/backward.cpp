// Runs a plan on arrays. python/tegula/torch/_derived.py does the same on PyTorch's tensors.
#include "tegula/backward.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "autodiff/flat.h"
#include "autodiff/plan.h"
#include "runtime/observers.h"
#include "runtime/storage.h"
#include "support/numbers.h"
#include "tegula/control.h"

namespace tegula {

class detail::BackwardState {
 public:
  BackwardState(Kernel kernel, BackwardOptions options) : kernel(std::move(kernel)), options(options) {}

  const Kernel kernel;
  const BackwardOptions options;
  autodiff::Plans plans;
};

/// The residuals of one forward call, by their numbers.
struct detail::Saved {
  const runtime::Program* program;
  std::map<int, Array> residuals = {};
};

namespace autodiff {
namespace {

void convert_elements(Tensor /*from*/, Tensor to) {
  constexpr int64_t width = 2048;
  Tile i = grid({ceil_div(element_count(to), width)})[0];
  store(flat_tile(1, width, i), load(flat_tile(0, width, i)).to(to.dtype()));
}

void clear_elements(Tensor to) {
  constexpr int64_t width = 2048;
  store(flat_tile(0, width, grid({ceil_div(element_count(to), width)})[0]), 0);
}

/// From the axis with the longest stride to that with the shortest.
std::vector<int> order_in_memory(const Array& array) {
  std::vector<int> axes(array.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater<>(), [&](int axis) { return std::abs(array.strides()[axis]); });
  return axes;
}

void convert(const Array& from, const Array& to, const Stream& stream) {
  static const Kernel& kernel = *new Kernel(convert_elements, "convert_elements");
  kernel.on(stream)(from.permute(order_in_memory(to)), to.permute(order_in_memory(to)));
}

void clear(const Array& array, const Stream& stream) {
  static const Kernel& kernel = *new Kernel(clear_elements, "clear_elements");
  kernel.on(stream)(array.permute(order_in_memory(array)));
}

/// For each of the call's arguments: its gradient, or null.
std::vector<const Array*> gradients_of(const runtime::Source& source, const runtime::Call& call,
                                       const detail::BackwardArguments& arguments) {
  std::vector<const Array*> gradients(call.given.size());
  size_t i = 0;
  for (const auto& [array, gradient] : arguments.gradients) {
    while (call.given[i].object != array) ++i;
    if (!is_float(array->dtype()) || gradient.dtype() != array->dtype() || gradient.shape() != array->shape() ||
        gradient.device() != array->device()) {
      fail_at(source.where, "argument ", i + 1, " of ", call.describe(source), " has the gradient ",
              to_string(gradient), "; both must be floats of one type and shape, on one device");
    }
    gradients[i++] = &gradient;
  }
  return gradients;
}

class Execution {
 public:
  Execution(detail::BackwardState& state, const detail::BackwardArguments& arguments, const Stream& stream)
      : passed_(arguments.forward), stream_(stream), kernel_(state.kernel) {
    detail::KernelCache& kernel = detail::KernelAccess::cache(kernel_);
    call_.bind(kernel.source, passed_);
    program_ = &program_to_differentiate(kernel, call_);
    gradients_ = gradients_of(kernel.source, call_, arguments);
    Request request{{}, {}, state.options.deterministic};
    for (size_t i = 0; i < gradients_.size(); ++i) {
      bool is_written = std::ranges::count(program_->written(), i) > 0;
      request.wanted.push_back(gradients_[i] != nullptr && (!is_written || program_->loaded().contains(i)));
      request.seeded.push_back(gradients_[i] != nullptr && is_written);
    }
    plan_ = &state.plans.plan_for(*program_, call_, request);
    own_axes_ = plan_->own_axes(call_);
  }

  detail::Saved save(bool with_results) const {
    detail::Saved saved{program_};
    const std::optional<Plan::Savers>& savers = plan_->savers();
    if (!savers && with_results) detail::KernelAccess::call(kernel_, stream_, passed_);
    if (!savers) return saved;
    std::vector<detail::Argument> arguments = arguments_for(savers->inputs);
    for (size_t i = 0; i < own_axes_.size(); ++i) {
      if (int residual = plan_->buffers()[i].residual; residual >= 0)
        arguments.push_back(detail::Argument::of(saved.residuals.emplace(residual, allocate(i)).first->second));
    }
    detail::KernelAccess::call(with_results ? savers->with_results : savers->alone, stream_, arguments);
    return saved;
  }

  /// Whether it is from a call like this one, and has all that this one needs.
  bool can_use(const detail::Saved& saved) const {
    for (size_t i = 0; i < own_axes_.size(); ++i) {
      int number = plan_->buffers()[i].residual;
      auto residual = saved.residuals.find(number);
      if (number >= 0 && (residual == saved.residuals.end() || residual->second.shape() != own_axes_[i])) return false;
    }
    return saved.program == program_;
  }

  void run(const detail::Saved& saved) const {
    const std::vector<Buffer>& buffers = plan_->buffers();
    std::vector<detail::Argument> arguments = arguments_for(plan_->inputs());
    std::deque<Array> arrays;
    for (size_t i = 0; i < buffers.size(); ++i) {
      arrays.push_back(buffers[i].residual >= 0 ? saved.residuals.at(buffers[i].residual) : start(i));
      arguments.push_back(detail::Argument::of(arrays.back()));
    }
    for (const Kernel& kernel : plan_->kernels()) detail::KernelAccess::call(kernel, stream_, arguments);
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].is_gradient && !suits(buffers[i])) convert(arrays[i], *gradients_[buffers[i].argument], stream_);
    }
  }

 private:
  std::vector<detail::Argument> arguments_for(const std::vector<Input>& inputs) const {
    std::vector<detail::Argument> arguments;
    for (const Input& input : inputs) {
      const detail::Argument& whole = passed_[call_.parameters[input.argument]];
      bool is_texture = whole.type != nullptr && *whole.type == typeid(Texels);
      arguments.push_back(is_texture ? whole : call_.given[input.argument]);
    }
    return arguments;
  }

  const Array& array_of(const Buffer& buffer) const {
    return *static_cast<const Array*>(call_.given[buffer.argument].object);
  }

  /// Whether the caller's own array can be the buffer. The second of two shadows must start from the same values.
  bool suits(const Buffer& buffer) const {
    if (buffer.argument < 0 || buffer.parts_of >= 0 || buffer.is_written != buffer.is_gradient) return false;
    const Array& gradient = *gradients_[buffer.argument];
    return gradient.dtype() == buffer.dtype &&
           (!buffer.keeps_strides || gradient.strides() == array_of(buffer).strides());
  }

  Array allocate(size_t number) const {
    const Buffer& buffer = plan_->buffers()[number];
    Shape shape = buffer.argument < 0 ? Shape{} : array_of(buffer).shape();
    shape.insert(shape.begin(), own_axes_[number].begin(), own_axes_[number].end());
    if (buffer.argument < 0 || buffer.parts_of >= 0) return scratch(shape, buffer.dtype, call_.device, stream_);
    if (!buffer.keeps_strides) {
      // The kernel's tiles suit the order in which the argument's axes lie.
      std::vector<int> order = order_in_memory(array_of(buffer));
      Shape strides(shape.size());
      for (int64_t stride = 1; int axis : std::vector(order.rbegin(), order.rend()))
        strides[axis] = std::exchange(stride, stride * shape[axis]);
      return scratch(shape, buffer.dtype, call_.device, stream_).as_strided(shape, strides);
    }
    const Shape& strides = array_of(buffer).strides();
    auto [begin, end] = detail::offset_range(shape, strides);
    return scratch({end - begin}, buffer.dtype, call_.device, stream_).as_strided(shape, strides, -begin);
  }

  Array start(size_t number) const {
    const Buffer& buffer = plan_->buffers()[number];
    Array array = suits(buffer) ? *gradients_[buffer.argument] : allocate(number);
    if (buffer.start == Buffer::Start::zeros) clear(array, stream_);
    if (buffer.start == Buffer::Start::cotangent && !suits(buffer))
      convert(*gradients_[buffer.argument], array, stream_);
    return array;
  }

  std::span<const detail::Argument> passed_;
  const Stream& stream_;
  const Kernel& kernel_;
  runtime::Call call_;
  const runtime::Program* program_;
  std::vector<const Array*> gradients_;
  const Plan* plan_;
  std::vector<Shape> own_axes_;
};

}  // namespace
}  // namespace autodiff

void detail::BackwardArguments::add(const std::vector<WithGradient>& pairs) {
  std::vector<Array>& list = *lists.emplace_back(std::make_unique<std::vector<Array>>());
  list.reserve(pairs.size());
  for (const WithGradient& pair : pairs) gradients.emplace_back(&list.emplace_back(pair.array), pair.gradient);
  add(list);
}

Backward::Backward(const Kernel& kernel, BackwardOptions options)
    : state_(std::make_shared<detail::BackwardState>(kernel, options)) {}

Backward Backward::on(const Stream& stream) const {
  Backward other = *this;
  other.stream_ = stream;
  return other;
}

Backward Backward::run_forward(const detail::BackwardArguments& arguments) const {
  Backward other = *this;
  other.saved_ = std::make_shared<detail::Saved>(autodiff::Execution(*state_, arguments, stream_).save(true));
  return other;
}

void Backward::run(const detail::BackwardArguments& arguments) const {
  autodiff::Execution execution(*state_, arguments, stream_);
  execution.run(saved_ && execution.can_use(*saved_) ? *saved_ : execution.save(false));
}

}  // namespace tegula
