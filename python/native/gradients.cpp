// Plans for derived gradients. Python runs them, so that PyTorch sees each step.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "bindings.h"

namespace tegula::python {

void bind_gradients(nb::module_& module) {
  using autodiff::Buffer;
  using autodiff::Input;
  using autodiff::Plan;
  nb::class_<Input>(module, "Input")
      .def_ro("argument", &Input::argument)
      .def_ro("is_read", &Input::is_read)
      .def_ro("keeps_strides", &Input::keeps_strides);
  nb::class_<Buffer>(module, "Buffer")
      .def_ro("argument", &Buffer::argument)
      .def_prop_ro("dtype", [](const Buffer& buffer) { return static_cast<int>(buffer.dtype); })
      .def_prop_ro("starts_as_zeros", [](const Buffer& buffer) { return buffer.start == Buffer::Start::zeros; })
      .def_prop_ro("starts_as_cotangent", [](const Buffer& buffer) { return buffer.start == Buffer::Start::cotangent; })
      .def_ro("is_written", &Buffer::is_written)
      .def_ro("keeps_strides", &Buffer::keeps_strides)
      .def_ro("has_parts", &Buffer::has_parts)
      .def_ro("is_gradient", &Buffer::is_gradient)
      .def_ro("length", &Buffer::length);
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("inputs", &Plan::inputs, nb::rv_policy::copy)
      .def_prop_ro("buffers", &Plan::buffers, nb::rv_policy::copy)
      .def_prop_ro("has_fixed_point", &Plan::has_fixed_point)
      .def_prop_ro("kernels",
                   [](const Plan& plan) { return std::vector<Callable>(plan.kernels().begin(), plan.kernels().end()); })
      .def_prop_ro("constant_sizes", [](const Plan& plan) {
        std::vector<std::pair<int, int>> sizes;
        for (const ir::SizeGuard& guard : plan.constant_sizes()) sizes.emplace_back(guard.argument, guard.axis);
        return sizes;
      });
  nb::class_<ForwardCall>(module, "ForwardCall")
      .def_prop_ro("loaded", [](const ForwardCall& forward) { return forward.program->loaded(); })
      .def(
          "plan",
          [](const ForwardCall& forward, const std::vector<bool>& wanted, const std::vector<bool>& seeded,
             bool is_deterministic) -> const Plan& {
            return forward.kernel.plans->plan_for(*forward.program, forward.call, {wanted, seeded, is_deterministic});
          },
          nb::rv_policy::reference)
      .def("parts_for", [](const ForwardCall& forward, const Plan& plan) { return plan.parts_for(forward.call); });
}

}  // namespace tegula::python
