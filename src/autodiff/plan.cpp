#include "autodiff/plan.h"

#include <algorithm>

#include "autodiff/bytes.h"
#include "autodiff/kernels.h"
#include "autodiff/stages.h"
#include "ir/access.h"
#include "ir/control.h"
#include "language/trace.h"
#include "passes/pipeline.h"
#include "runtime/chips.h"
#include "runtime/overlap.h"
#include "support/numbers.h"
#include "support/standard_floats.h"

namespace tegula::autodiff {
namespace {

using Kind = Route::Kind;

std::vector<detail::Parameter> parameters_for(const runtime::Source& forward, const runtime::Call& call,
                                              const std::vector<Input>& inputs, size_t buffers) {
  std::vector<detail::Parameter> parameters;
  for (const Input& input : inputs) {
    detail::Parameter::Kind kind = forward.parameters[call.parameters[input.argument]].kind;
    bool is_tensor = kind != detail::Parameter::Kind::scalar && kind != detail::Parameter::Kind::texture;
    parameters.push_back({is_tensor ? detail::Parameter::Kind::tensor : kind});
  }
  parameters.resize(parameters.size() + buffers, {detail::Parameter::Kind::tensor});
  return parameters;
}

Kernel derived_kernel(const runtime::Source& forward, const std::string& suffix,
                      const std::vector<detail::Parameter>& parameters, const std::function<void()>& write) {
  auto function = [write, where = forward.where](const void* const* /*arguments*/) {
    detail::Trace::OnOneLine trace({0, where});
    trace->function.is_derived = true;
    write();
  };
  return detail::KernelAccess::make({function, parameters, forward.name + suffix, forward.where});
}

/// Of a call with this arrangement, and any strides.
ir::Signature signature_of(const ir::Signature& forward, const Arrangement& arrangement) {
  ir::Signature signature;
  for (const Input& input : arrangement.inputs) {
    const ir::ArgumentTraits& traits = forward.arguments[input.argument];
    add_argument(signature, traits.dtype, traits.rank, traits.kind);
  }
  for (const Buffer& buffer : arrangement.buffers) {
    size_t rank = buffer.sizes.size() + buffer.tile.size() + (buffer.parts_of >= 0 ? 1 : 0);
    add_argument(signature, buffer.dtype, rank + (buffer.argument >= 0 ? forward.arguments[buffer.argument].rank : 0));
  }
  return signature;
}

/// How many blocks a multiprocessor needs. One with dots takes all of it; others must have enough loads in flight.
int64_t resident_blocks(const ir::Function& function) {
  constexpr int64_t bytes_in_flight = 32768, most_resident = 64, cheap_elements = 8192;
  if (!find_all(function.body, ir::Code::dot).empty()) return 1;
  int64_t bytes = 1, weights = 0;
  for (const ir::Op* loop : block_region(function).ops) {
    if (loop->code == ir::Code::load_view) weights += product(function.shape(loop->result()));
    if (loop->code != ir::Code::loop) continue;
    // Loads do not run ahead through an inner loop, so only other blocks can hide their latency.
    if (!find_all(loop->body(), ir::Code::loop).empty()) return most_resident;
    bytes += bytes_moved(function, loop->body());
  }
  // The parts of small weights, or of none, cost next to nothing, and more blocks hide more latency.
  int64_t cheap = std::min(cheap_elements / std::max<int64_t>(weights, 1), most_resident / 2);
  return std::max(std::clamp<int64_t>(ceil_div(bytes_in_flight, bytes), 2, 16), cheap);
}

}  // namespace

Plan::Sizes::Sizes(const ir::Function& function, const ir::Values& values) {
  for (ir::Value value : values) places_.push_back(host_.add(function, value));
}

Shape Plan::Sizes::at(const runtime::Call& call) const {
  const std::vector<ir::Number>& all = host_.evaluate(call.arguments);
  Shape sizes;
  for (int place : places_) sizes.push_back(std::max<int64_t>(all[place].bits, 0));
  return sizes;
}

Plan::Plan(const runtime::Program& program, const runtime::Call& call, const Request& request)
    : derivation_(std::make_shared<Derivation>(Derivation{{program.traced(), !request.is_differentiable}})) {
  auto& [kernel, routes, arrangement] = *derivation_;
  Stages stages(kernel.for_gradient(), request);
  for (const Stage& stage : stages.list) {
    bool is_whole = routes.size() < request.is_whole.size() && request.is_whole[routes.size()];
    const Routes& own = routes.emplace_back(stage, !is_whole);
    resident_blocks_.push_back(resident_blocks(own.forward));
    grid_extents_.emplace_back(own.by_blocks, grid_options(own.by_blocks).extents);
  }
  arrangement.emplace(kernel, routes, stages.sums, std::vector(kernel.residuals.size(), true));
  if (!kernel.residuals.empty()) arrangement = Arrangement(kernel, routes, stages.sums, find_needed_residuals());
  for (const Buffer& buffer : buffers()) buffer_sizes_.emplace_back(forward(), buffer.sizes);
  add_kernels(program.source(), call);
  add_savers(program, call);
}

/// Writes the gradient as if everything were saved, and sees what it loads once its dead code is gone.
std::vector<bool> Plan::find_needed_residuals() const {
  const Saveable& kernel = derivation_->kernel;
  ir::Signature signature = signature_of(kernel.function.signature, *derivation_->arrangement);
  std::vector<bool> is_needed(kernel.residuals.size());
  for (size_t stage = 0; stage < derivation_->stages.size(); ++stage) {
    const Positions& positions = derivation_->arrangement->positions[stage];
    detail::Trace trace("trial", signature, std::vector(signature.arguments.size(), Shape(ir::max_rank)));
    {
      detail::Trace::OnOneLine line({0, find_grid(kernel.function)->where});
      write_gradients({kernel, derivation_->stages[stage], positions});
    }
    trace.function.is_derived = true;
    ir::Function masked = passes::prepare(trace.finish()).masked;
    for (size_t i = 0; i < is_needed.size(); ++i)
      is_needed[i] = is_needed[i] || reads_argument(masked, positions.of[kernel.first_residual() + i]);
  }
  return is_needed;
}

void Plan::add_kernels(const runtime::Source& forward, const runtime::Call& call) {
  std::vector<detail::Parameter> parameters = parameters_for(forward, call, inputs(), buffers().size());
  for (size_t stage = 0; stage < derivation_->stages.size(); ++stage) {
    auto add = [&](const char* suffix, void (*write)(const Writing&)) {
      std::string name = stage == 0 ? suffix : cat("_", stage + 1, suffix);
      kernels_.push_back(derived_kernel(forward, name, parameters, [write, stage, all = derivation_] {
        write({all->kernel, all->stages[stage], all->arrangement->positions[stage]});
      }));
    };
    const std::vector<Route>& routes = derivation_->stages[stage].of;
    if (std::ranges::all_of(routes, [](const Route& route) { return route.kind == Kind::none; })) continue;
    bool measures = derivation_->arrangement->positions[stage].bounds >= 0;
    if (std::any_of(routes.begin(), routes.begin() + derivation_->kernel.first_residual(), may_leave_gaps))
      add("_zeros", write_zeros);
    if (derivation_->arrangement->positions[stage].overlaps >= 0) add("_overlaps", write_overlaps);
    if (measures) add("_bounds", write_bounds);
    add("_backward", write_gradients);
    if (std::ranges::count(routes, Kind::parts, &Route::kind) > 0 &&
        !derivation_->stages[stage].request.is_differentiable)
      add("_totals", write_totals);
    if (measures) add("_from_fixed", write_floats);
  }
}

void Plan::add_savers(const runtime::Program& program, const runtime::Call& call) {
  const Saveable& kernel = derivation_->kernel;
  std::vector<Input> taken;
  std::vector<int> positions(kernel.first_residual() + kernel.residuals.size(), -1);
  int count = 0;
  for (int i = 0; i < kernel.first_residual(); ++i) {
    if (call.signature.arguments[i].kind == ir::ArgumentTraits::Kind::constant) continue;
    positions[i] = count++;
    taken.push_back({i, program.loaded().contains(i), derivation_->stages.front().of[i].keeps_strides});
  }
  for (const Buffer& buffer : buffers()) {
    if (buffer.residual >= 0) positions[kernel.first_residual() + buffer.residual] = count++;
  }
  if (count == std::ssize(taken)) return;
  auto saver = [&](const char* suffix, bool keeps_results) {
    return derived_kernel(program.source(), suffix, parameters_for(program.source(), call, taken, count - taken.size()),
                          [=, all = derivation_] { all->kernel.write(positions, keeps_results); });
  };
  savers_ = {taken, saver("", true), saver("_again", false)};
}

bool Plan::has_fixed_point() const {
  return std::ranges::any_of(derivation_->arrangement->positions,
                             [](const Positions& each) { return each.bounds >= 0; });
}

void Plan::check(const runtime::Source& source, const runtime::Call& call) const {
  for (const Buffer& buffer : buffers()) {
    if (!buffer.keeps_strides || !runtime::overlaps_itself(call.arguments.values[buffer.argument])) continue;
    fail_at(source.where, source.name, " reads argument ", buffer.argument + 1,
            " by its strides, so that has a gradient ",
            "only if no two of its elements share memory; pass a dense copy");
  }
}

std::vector<Shape> Plan::own_axes(const runtime::Call& call) const {
  std::vector<Shape> all;
  for (size_t i = 0; i < buffers().size(); ++i) {
    const Buffer& buffer = buffers()[i];
    Shape& axes = all.emplace_back(buffer_sizes_[i].at(call));
    axes.insert(axes.end(), buffer.tile.begin(), buffer.tile.end());
    if (buffer.parts_of >= 0) axes.insert(axes.begin(), parts_for(buffer.parts_of, call));
  }
  return all;
}

std::vector<bool> Plan::could_be_whole(const runtime::Call& call) const {
  std::vector<bool> flags(derivation_->stages.size());
  for (int stage = 0; stage < std::ssize(derivation_->stages); ++stage)
    flags[stage] = derivation_->stages[stage].serial.has_parts && parts_for(stage, call) == 1;
  return flags;
}

int64_t Plan::parts_for(int stage, const runtime::Call& call) const {
  // A part should take several indices, since it stores its sums, and those are read again.
  constexpr int64_t least_indices = 8;
  const Routes& routes = derivation_->stages[stage];
  Shape extents = grid_extents_[stage].at(call);
  int64_t serial = 1, others = 1;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    int64_t& count = std::ranges::count(routes.serial.axes, axis) > 0 ? serial : others;
    count = std::min(count * std::clamp<int64_t>(extents[axis], 1, ir::narrow_limit), ir::narrow_limit);
  }
  int64_t processors = runtime::target_of(call.device).multiprocessors;
  int64_t blocks =
      processors * std::clamp<int64_t>(serial * others / least_indices / processors, 1, resident_blocks_[stage]);
  return std::clamp<int64_t>(blocks / others, 1, serial);
}

const runtime::Program& program_to_differentiate(detail::KernelCache& kernel, runtime::Call& call) {
  std::vector<std::pair<size_t, size_t>> twins;
  for (size_t i = 0; i < call.signature.arguments.size(); ++i) {
    ir::ArgumentTraits& traits = call.signature.arguments[i];
    if (traits.kind != ir::ArgumentTraits::Kind::tensor || traits.same_as == i) continue;
    twins.emplace_back(traits.same_as, i);
    traits.same_as = static_cast<uint16_t>(i);
  }
  const runtime::Program& program = kernel.program_for(call);
  for (auto [first, second] : twins) {
    if (std::ranges::count(program.written(), first) + std::ranges::count(program.written(), second) == 0) continue;
    fail_at(kernel.source.where, "argument ", first + 1, " and argument ", second + 1, " of ", kernel.source.name,
            " are one tensor, which it writes, so it has no gradient; pass a copy for one");
  }
  return program;
}

const Plan& Plans::plan_for(const runtime::Program& program, const runtime::Call& call, Request request) {
  std::lock_guard lock(mutex_);
  StandardFloats standard;
  if (request.shared_bytes == 0) request.shared_bytes = runtime::target_of(call.device).shared_bytes;
  auto find = [&] { return &plans_.try_emplace({&program, request}, program, call, request).first->second; };
  const Plan* plan = find();
  request.is_whole = plan->could_be_whole(call);
  if (std::ranges::count(request.is_whole, true) > 0) plan = find();
  plan->check(program.source(), call);
  return *plan;
}

}  // namespace tegula::autodiff
