// Runs a plan on arrays. python/tegula/torch/_derived.py does the same on PyTorch's tensors.
#include "tegula/backward.h"

#include <algorithm>
#include <deque>

#include "autodiff/flat.h"
#include "autodiff/plan.h"
#include "autodiff/rules.h"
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

namespace autodiff {
namespace {

/// `parts` has one more axis than `total`, in front. With one part it converts, and with none it clears.
void sum_parts(Tensor parts, Tensor total, int64_t rows) {
  int64_t width = 2048 / rows;
  Tile i = grid({ceil_div(element_count(total), width)})[0];
  std::vector<Operand> at = coordinates_of(total, i * width + arange(width));
  Tile sums = zeros({rows, width}, cotangent_type(parts.dtype()));
  for (Tile first : range(0, parts.size(0), rows)) {
    std::vector<Operand> in_parts = at;
    in_parts.insert(in_parts.begin(), first + arange(rows).unsqueeze(1));
    sums += load(parts.at(in_parts)).fill(0).to(sums.dtype());
  }
  store(total.at(at), sum(sums, 0).squeeze(0).to(total.dtype()));
}

bool is_dense(const Array& array) { return array.strides() == dense_strides(array.shape()); }

/// `parts` is like `total`, or has `count` of those one after the other.
void gather_into(const Array& total, const Array& parts, int64_t count, const Stream& stream) {
  static const Kernel& kernel = *new Kernel(sum_parts, "sum_parts");
  bool has_axis = parts.rank() > total.rank(), is_flat = is_dense(total) && is_dense(parts);
  Shape shape = is_flat ? Shape{total.element_count()} : total.shape(), strides = is_flat ? Shape{1} : parts.strides();
  Array target = is_flat ? total.as_strided(shape, strides) : total;
  shape.insert(shape.begin(), count);
  if (is_flat || !has_axis) strides.insert(strides.begin(), count > 1 ? total.element_count() : 0);
  kernel.on(stream)(parts.as_strided(shape, strides), target, count > 1 ? 64 : 1);
}

class Execution {
 public:
  Execution(const Plan& plan, const runtime::Call& call, const std::vector<const Array*>& gradients,
            const Stream& stream)
      : plan_(plan), call_(call), gradients_(gradients), stream_(stream), parts_(plan.parts_for(call)) {}

  void run(std::span<const detail::Argument> passed) {
    std::vector<detail::Argument> arguments;
    for (const Input& input : plan_.inputs()) {
      const detail::Argument& whole = passed[call_.parameters[input.argument]];
      bool is_texture = whole.type != nullptr && *whole.type == typeid(Texels);
      arguments.push_back(is_texture ? whole : call_.given[input.argument]);
    }
    std::deque<Array> arrays;
    for (const Buffer& buffer : plan_.buffers())
      arguments.push_back(detail::Argument::of(arrays.emplace_back(start(buffer))));
    for (const Kernel& kernel : plan_.kernels()) detail::KernelAccess::call(kernel, stream_, arguments);
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Buffer& buffer = plan_.buffers()[i];
      if (buffer.is_gradient && !suits(buffer))
        gather_into(*gradients_[buffer.argument], arrays[i], buffer.has_parts ? parts_ : 1, stream_);
    }
  }

 private:
  const Array& array_of(const Buffer& buffer) const {
    return *static_cast<const Array*>(call_.given[buffer.argument].object);
  }

  /// Whether the caller's own array can be the buffer. The second of two shadows must start from the same values.
  bool suits(const Buffer& buffer) const {
    if (buffer.argument < 0 || buffer.has_parts || buffer.is_written != buffer.is_gradient) return false;
    const Array& gradient = *gradients_[buffer.argument];
    return gradient.dtype() == buffer.dtype &&
           (!buffer.keeps_strides || gradient.strides() == array_of(buffer).strides());
  }

  Array allocate(const Buffer& buffer) const {
    Shape shape = buffer.argument < 0 ? Shape{buffer.length} : array_of(buffer).shape();
    if (buffer.has_parts) shape.insert(shape.begin(), parts_);
    if (!buffer.keeps_strides) return scratch(shape, buffer.dtype, call_.device, stream_);
    const Shape& strides = array_of(buffer).strides();
    auto [begin, end] = detail::offset_range(shape, strides);
    return scratch({end - begin}, buffer.dtype, call_.device, stream_).as_strided(shape, strides, -begin);
  }

  Array start(const Buffer& buffer) const {
    Array array = suits(buffer) ? *gradients_[buffer.argument] : allocate(buffer);
    if (buffer.start == Buffer::Start::zeros) gather_into(array, array, 0, stream_);
    if (buffer.start == Buffer::Start::cotangent && !suits(buffer))
      gather_into(array, *gradients_[buffer.argument], 1, stream_);
    return array;
  }

  const Plan& plan_;
  const runtime::Call& call_;
  const std::vector<const Array*>& gradients_;
  const Stream& stream_;
  int64_t parts_;
};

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

void Backward::run(const detail::BackwardArguments& arguments) const {
  detail::KernelCache& kernel = detail::KernelAccess::cache(state_->kernel);
  runtime::Call call;
  call.bind(kernel.source, arguments.forward);
  const runtime::Program& program = autodiff::program_to_differentiate(kernel, call);
  std::vector<const Array*> gradients = autodiff::gradients_of(kernel.source, call, arguments);
  autodiff::Request request{{}, {}, state_->options.deterministic};
  for (size_t i = 0; i < gradients.size(); ++i) {
    bool is_written = std::ranges::count(program.written(), i) > 0;
    request.wanted.push_back(gradients[i] != nullptr && (!is_written || program.loaded().contains(i)));
    request.seeded.push_back(gradients[i] != nullptr && is_written);
  }
  autodiff::Execution(state_->plans.plan_for(program, call, request), call, gradients, stream_).run(arguments.forward);
}

}  // namespace tegula
