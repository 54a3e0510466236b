#include "autodiff/plan.h"

#include <algorithm>

#include "autodiff/kernels.h"
#include "autodiff/rules.h"
#include "ir/access.h"
#include "ir/control.h"
#include "runtime/chips.h"
#include "runtime/host_values.h"
#include "runtime/overlap.h"
#include "support/numbers.h"
#include "support/standard_floats.h"

namespace tegula::autodiff {
namespace {

using Kind = Route::Kind;
using Start = Buffer::Start;

/// The first is the one that the sweep uses.
std::vector<Buffer> buffers_for(int argument, DType dtype, const Route& route, const Request& request, bool measures) {
  Buffer own{argument, cotangent_type(dtype), Start::zeros};
  own.keeps_strides = route.keeps_strides;
  own.is_gradient = request.wanted[argument];
  if (route.reaches && (route.kind == Kind::stored || route.kind == Kind::parts)) own.start = Start::anything;
  if (request.seeded[argument]) own.start = Start::cotangent;
  if (route.kind == Kind::stored || route.kind == Kind::loaded || route.kind == Kind::replaced ||
      route.kind == Kind::none)
    own.dtype = dtype;
  own.has_parts = route.kind == Kind::parts;
  own.is_written = route.kind != Kind::loaded;
  Buffer other = own;
  other.is_gradient = false;
  if (route.kind == Kind::fixed_point) {
    other.dtype = i64;
    own = {.argument = argument, .dtype = dtype, .start = Start::anything, .is_gradient = true};
    return {other, own};
  }
  if (route.kind == Kind::replaced) {
    other.is_written = false;
    return {own, other};
  }
  // The sweep that measures the terms of fixed-point sums uses up a shadow of its own.
  if (route.kind == Kind::shadow && measures) return {own, other};
  return route.kind != Kind::none || own.is_gradient ? std::vector{own} : std::vector<Buffer>{};
}

Arrangement arrange(const ir::Signature& signature, const Routes& routes, const Request& request) {
  auto count = static_cast<int>(signature.arguments.size());
  bool measures = std::ranges::count(routes.of, Kind::fixed_point, &Route::kind) > 0;
  Arrangement all{{}, {}, std::vector(count, -1), std::vector<std::vector<int>>(count)};
  for (int i = 0; i < count; ++i) {
    const Route& route = routes.of[i];
    bool has_stand_in = !route.is_read && (route.kind == Kind::loaded || route.kind == Kind::shadow);
    if (signature.arguments[i].kind == ir::ArgumentTraits::Kind::constant || has_stand_in) continue;
    all.positions[i] = static_cast<int>(all.inputs.size());
    all.inputs.push_back({i, route.is_read, route.keeps_strides});
  }
  auto next_position = [&] { return static_cast<int>(all.inputs.size() + all.buffers.size()); };
  for (int i = 0; i < count; ++i) {
    for (const Buffer& buffer : buffers_for(i, signature.arguments[i].dtype, routes.of[i], request, measures)) {
      if (all.positions[i] < 0) all.positions[i] = next_position();
      if (buffer.has_parts && std::ssize(all.positions) == count) all.positions.push_back(next_position());
      all.buffers_of[i].push_back(next_position());
      all.buffers.push_back(buffer);
    }
  }
  if (!measures) return all;
  all.bounds = next_position();
  all.buffers.push_back({.argument = -1, .dtype = i64, .start = Start::zeros, .length = int64_t{2} * count});
  return all;
}

/// How many blocks a multiprocessor needs. One with dots takes all of it; others must have enough loads in flight.
int64_t resident_blocks(const ir::Function& function) {
  constexpr int64_t bytes_in_flight = 32768;
  if (!find_all(function.body, ir::Code::dot).empty()) return 1;
  int64_t bytes = 1;
  for (const ir::Op* loop : block_region(function).ops) {
    if (loop->code != ir::Code::loop) continue;
    walk(loop->body(), [&](const ir::Op& op) {
      if (op.code != ir::Code::load_view && op.code != ir::Code::store_view) return;
      const ir::Type& type = function.type(accessed_memory(op));
      bytes += product(type.shape) * size_of(type.dtype);
    });
  }
  return std::clamp<int64_t>(ceil_div(bytes_in_flight, bytes), 2, 16);
}

}  // namespace

Plan::Plan(const runtime::Program& program, const runtime::Call& call, const Request& request)
    : routes_(std::make_shared<Routes>(program.traced(), request)),
      arrangement_(std::make_shared<Arrangement>(arrange(call.signature, *routes_, request))) {
  resident_blocks_ = resident_blocks(routes_->forward);
  const runtime::Source& forward = program.source();
  std::vector<detail::Parameter> parameters;
  for (const Input& input : inputs()) {
    detail::Parameter::Kind kind = forward.parameters[call.parameters[input.argument]].kind;
    bool is_tensor = kind != detail::Parameter::Kind::scalar && kind != detail::Parameter::Kind::texture;
    parameters.push_back({is_tensor ? detail::Parameter::Kind::tensor : kind});
  }
  parameters.resize(parameters.size() + buffers().size(), {detail::Parameter::Kind::tensor});
  auto add = [&](const char* suffix, void (*write)(const Routes&, const Arrangement&)) {
    auto function = [write, routes = routes_, arrangement = arrangement_, where = forward.where](const void* const*) {
      detail::Trace::OnOneLine trace({0, where});
      write(*routes, *arrangement);
      trace->function.is_derived = true;
    };
    kernels_.push_back(detail::KernelAccess::make({function, parameters, forward.name + suffix, forward.where}));
  };
  if (std::ranges::all_of(routes_->of, [](const Route& route) { return route.kind == Kind::none; })) return;
  auto may_leave_gaps = [&](const Buffer& buffer) {
    return buffer.start == Start::anything && routes_->of[buffer.argument].kind != Kind::fixed_point;
  };
  if (std::ranges::any_of(buffers(), may_leave_gaps)) add("_zeros", write_zeros);
  if (has_fixed_point()) add("_bounds", write_bounds);
  add("_backward", write_gradients);
  if (has_fixed_point()) add("_from_fixed", write_floats);
}

void Plan::check(const runtime::Source& source, const runtime::Call& call) const {
  for (const Buffer& buffer : buffers()) {
    if (!buffer.keeps_strides || !runtime::overlaps_itself(call.arguments.values[buffer.argument])) continue;
    fail_at(source.where, source.name, " reads argument ", buffer.argument + 1,
            " by its strides, so that has a gradient ",
            "only if no two of its elements share memory; pass a dense copy");
  }
}

int64_t Plan::parts_for(const runtime::Call& call) const {
  // A part should take several indices, since it stores its sums, and those are read again.
  constexpr int64_t least_indices = 8;
  if (routes_->serial_axes.empty()) return 1;
  runtime::HostValues values;
  std::vector<int> places;
  for (ir::Value extent : grid_options(routes_->by_blocks).extents)
    places.push_back(values.add(routes_->by_blocks, extent));
  const std::vector<ir::Number>& extents = values.evaluate(call.arguments);
  int64_t serial = 1, others = 1;
  for (int axis = 0; axis < std::ssize(places); ++axis) {
    int64_t& count = std::ranges::count(routes_->serial_axes, axis) > 0 ? serial : others;
    count = std::min(count * std::clamp<int64_t>(extents[places[axis]].bits, 1, ir::narrow_limit), ir::narrow_limit);
  }
  int64_t processors = runtime::target_of(call.device).multiprocessors;
  int64_t blocks = processors * std::clamp<int64_t>(serial * others / least_indices / processors, 1, resident_blocks_);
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

const Plan& Plans::plan_for(const runtime::Program& program, const runtime::Call& call, const Request& request) {
  std::lock_guard lock(mutex_);
  StandardFloats standard;
  const Plan& plan = plans_.try_emplace({&program, request}, program, call, request).first->second;
  plan.check(program.source(), call);
  return plan;
}

}  // namespace tegula::autodiff
