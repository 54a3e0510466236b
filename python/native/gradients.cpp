// Plans for derived gradients. Python runs them, so that PyTorch sees each step.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "autodiff/index_bounds.h"
#include "bindings.h"

namespace tegula::python {
namespace {

/// A number, or a tuple of an operation's name and its operands. None stands for anything but simple arithmetic.
nb::object formula_of(const ir::Function& function, ir::Value value) {
  const ir::Op& op = *function[value].definition;
  auto of = [&](ir::Value operand) { return formula_of(function, operand); };
  if (function.dtype(value) != i64) return nb::none();
  if (std::optional<autodiff::Quotient> quotient = autodiff::match_quotient(function, value)) {
    constexpr std::array names{"divide", "floor_div", "ceil_div"};
    return nb::make_tuple(names[static_cast<int>(quotient->rounding)], of(quotient->dividend), quotient->divisor);
  }
  switch (op.code) {
    case ir::Code::constant: return nb::int_(op.as<ir::Constant>().bits);
    case ir::Code::scalar: return nb::make_tuple("scalar", op.as<ir::Argument>().argument);
    case ir::Code::size:
      return nb::make_tuple("size", op.as<ir::ArgumentAxis>().argument, op.as<ir::ArgumentAxis>().axis);
    case ir::Code::add:
    case ir::Code::subtract:
    case ir::Code::multiply:
    case ir::Code::min:
    case ir::Code::max: return nb::make_tuple(cat(op.code).c_str(), of(op.operands[0]), of(op.operands[1]));
    default: return nb::none();
  }
}

/// For each buffer: those of its first axes that follow from the arguments. A graph with symbolic sizes needs them.
std::vector<std::vector<nb::object>> formulas_of(const autodiff::Plan& plan) {
  std::vector<std::vector<nb::object>> all;
  for (const autodiff::Buffer& buffer : plan.buffers()) {
    all.emplace_back();
    for (ir::Value size : buffer.sizes) all.back().push_back(formula_of(plan.forward(), size));
  }
  return all;
}

}  // namespace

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
      .def_prop_ro("has_parts", [](const Buffer& buffer) { return buffer.parts_of >= 0; })
      .def_ro("is_gradient", &Buffer::is_gradient)
      .def_ro("residual", &Buffer::residual);
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("inputs", &Plan::inputs, nb::rv_policy::copy)
      .def_prop_ro("buffers", &Plan::buffers, nb::rv_policy::copy)
      .def_prop_ro("has_fixed_point", &Plan::has_fixed_point)
      .def_prop_ro("kernels",
                   [](const Plan& plan) { return std::vector<Callable>(plan.kernels().begin(), plan.kernels().end()); })
      .def_prop_ro("savers",
                   [](const Plan& plan) {
                     const std::optional<Plan::Savers>& savers = plan.savers();
                     return savers ? nb::object(nb::make_tuple(savers->inputs, Callable(savers->with_results),
                                                               Callable(savers->alone)))
                                   : nb::none();
                   })
      .def_prop_ro("formulas", formulas_of)
      .def_prop_ro("constant_sizes", [](const Plan& plan) {
        std::vector<std::pair<int, int>> sizes;
        for (const ir::SizeGuard& guard : plan.forward().guards) sizes.emplace_back(guard.argument, guard.axis);
        return sizes;
      });
  nb::class_<ForwardCall>(module, "ForwardCall")
      .def_prop_ro("loaded", [](const ForwardCall& forward) { return forward.program->loaded(); })
      .def_prop_ro(
          "has_loops",
          [](const ForwardCall& forward) { return !find_all(forward.program->traced().body, ir::Code::loop).empty(); })
      .def(
          "plan",
          [](const ForwardCall& forward, const std::vector<bool>& wanted, const std::vector<bool>& seeded,
             bool is_deterministic, bool is_differentiable) -> const Plan& {
            return forward.kernel.plans->plan_for(
                *forward.program, forward.call,
                {wanted, seeded, is_deterministic, is_differentiable, {}, forward.shared_bytes});
          },
          nb::rv_policy::reference)
      .def("plan_for_gpu", [](ForwardCall& forward, int ordinal) { forward.call.device = Device::cuda(ordinal); })
      .def("plan_for_target",
           [](ForwardCall& forward, const char* name) { forward.shared_bytes = ir::Target::named(name).shared_bytes; })
      .def("own_axes", [](const ForwardCall& forward, const Plan& plan) { return plan.own_axes(forward.call); });
}

}  // namespace tegula::python
