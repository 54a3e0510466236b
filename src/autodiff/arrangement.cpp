#include "autodiff/arrangement.h"

#include <algorithm>

#include "autodiff/rules.h"
#include "ir/control.h"

namespace tegula::autodiff {
namespace {

using Kind = Route::Kind;
using Start = Buffer::Start;

bool has_fixed_point(const Routes& routes) {
  return std::ranges::count(routes.of, Kind::fixed_point, &Route::kind) > 0;
}

/// The first is the one that the sweep uses.
std::vector<Buffer> buffers_for(int argument, const Routes& routes, int stage) {
  const Route& route = routes.of[argument];
  DType dtype = routes.forward.signature.arguments[argument].dtype;
  Buffer own{argument, cotangent_type(dtype), Start::zeros};
  own.keeps_strides = route.keeps_strides;
  own.is_gradient = routes.request.wanted[argument];
  if (may_leave_gaps(route)) own.start = Start::anything;
  if (routes.request.seeded[argument]) own.start = Start::cotangent;
  if (route.kind == Kind::stored || route.kind == Kind::accumulated || route.kind == Kind::loaded ||
      route.kind == Kind::replaced || route.kind == Kind::none)
    own.dtype = dtype;
  if (route.kind == Kind::parts) own.parts_of = stage;
  own.is_written = route.kind != Kind::loaded;
  Buffer other = own;
  other.is_gradient = false;
  if (route.kind == Kind::fixed_point) other.dtype = i64;
  // If the gradient is to be differentiated, the caller adds up the parts, and so knows the derivative of that.
  if (route.kind == Kind::fixed_point || (route.kind == Kind::parts && !routes.request.is_differentiable)) {
    own = {.argument = argument, .dtype = dtype, .start = Start::anything, .is_gradient = true};
    return {other, own};
  }
  if (route.kind == Kind::replaced) {
    other.is_written = false;
    return {own, other};
  }
  // The sweep that measures the terms of fixed-point sums uses up a shadow of its own.
  if (route.kind == Kind::shadow && has_fixed_point(routes)) return {own, other};
  return route.kind != Kind::none || own.is_gradient ? std::vector{own} : std::vector<Buffer>{};
}

Input input_for(int argument, const std::deque<Routes>& stages) {
  Input input{argument, false, false};
  for (const Routes& routes : stages) {
    input.is_read = input.is_read || routes.of[argument].is_read;
    input.keeps_strides = input.keeps_strides || routes.of[argument].keeps_strides;
  }
  return input;
}

}  // namespace

Arrangement::Arrangement(const Saveable& kernel, const std::deque<Routes>& stages, const std::vector<ir::Type>& sums,
                         const std::vector<bool>& is_saved) {
  auto count = static_cast<int>(stages.front().of.size());
  // The last is for the number of parts.
  positions.assign(stages.size(), {std::vector(count + 1, -1), std::vector<std::vector<int>>(count)});
  auto place = [&](int argument, int position) {
    for (Positions& own : positions) own.of[argument] = position;
  };
  auto add = [&](const Buffer& buffer) {
    buffers.push_back(buffer);
    return static_cast<int>(inputs.size() + buffers.size()) - 1;
  };
  for (int i = 0; i < kernel.first_residual(); ++i) {
    Input input = input_for(i, stages);
    Kind kind = stages.front().of[i].kind;
    bool has_stand_in = !input.is_read && (kind == Kind::loaded || kind == Kind::shadow);
    if (kernel.function.signature.arguments[i].kind == ir::ArgumentTraits::Kind::constant || has_stand_in) continue;
    place(i, static_cast<int>(inputs.size()));
    inputs.push_back(input);
  }
  // Stages that add to one gradient by atomics share its buffer.
  std::map<int, int> sums_of;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    Positions& own = positions[stage];
    for (int i = 0; i < kernel.first_residual(); ++i) {
      bool adds = stages[stage].of[i].kind == Kind::atomics;
      if (adds && sums_of.contains(i)) {
        own.buffers_of[i] = {sums_of[i]};
        continue;
      }
      if (adds) sums_of[i] = static_cast<int>(inputs.size() + buffers.size());
      for (Buffer buffer : buffers_for(i, stages[stage], stage)) {
        if (adds) buffer.keeps_strides = input_for(i, stages).keeps_strides;
        int position = own.buffers_of[i].emplace_back(add(buffer));
        if (own.of[i] < 0) place(i, position);
        if (buffer.parts_of >= 0) own.of.back() = position;
      }
    }
    // An empty array gives the number of parts, if no weight's does.
    if (stages[stage].serial.has_parts && own.of.back() < 0)
      own.of.back() = add({.argument = -1, .dtype = f32, .start = Start::anything, .parts_of = stage, .tile = {0}});
    if (std::ranges::any_of(stages[stage].of, [](const Route& route) { return route.segments.has_value(); }))
      own.overlaps = add({.argument = -1, .dtype = i32, .start = Start::zeros, .tile = {1}});
    if (has_fixed_point(stages[stage]))
      own.bounds = add({.argument = -1, .dtype = i64, .start = Start::zeros, .tile = {int64_t{2} * count}});
  }
  int argument = kernel.first_residual();
  for (int i = 0; i < std::ssize(kernel.residuals); ++i, ++argument) {
    const Residual& residual = kernel.residuals[i];
    if (!is_saved[i]) continue;
    place(argument, add({.argument = -1,
                         .dtype = residual.type.dtype,
                         .start = Start::anything,
                         .residual = i,
                         .sizes = residual.sizes,
                         .tile = residual.type.shape}));
  }
  for (const ir::Type& sum : sums) {
    int position = add({.argument = -1,
                        .dtype = sum.dtype,
                        .start = Start::anything,
                        .sizes = grid_options(kernel.function).extents,
                        .tile = sum.shape});
    for (Positions& own : positions) own.buffers_of[argument] = {position};
    place(argument++, position);
  }
}

}  // namespace tegula::autodiff
