#include "tegula/control.h"

#include "ir/parameters.h"
#include "language/promotion.h"
#include "language/trace.h"
#include "support/text.h"

namespace tegula {
namespace {

using detail::Trace;
using ir::Code;
using ir::Value;

constexpr int max_threads = 1024;

ir::Grid grid_with(const GridOptions& options) {
  ir::Grid grid{{}, {}};
  grid.threads = options.threads;
  grid.blocks = options.blocks;
  grid.stages = options.stages;
  grid.paired = options.paired;
  grid.generic_dots = options.generic_dots;
  grid.wgmma = options.wgmma;
  grid.fast_math = options.fast_math;
  if (options.ping_pong) grid.ping_pong = *options.ping_pong ? ir::PingPong::on : ir::PingPong::off;
  return grid;
}

void check_for_launch(const Trace& trace, const ir::Values& values, const char* function) {
  if (trace.depth() > 0)
    fail_at(trace.where(), function, " is settled at launch, so it cannot be inside range or when");

  for (Value value : values) {
    if (is_known_on_host(trace.function, value)) continue;
    fail_at(trace.where(), function, " is settled at launch, so it can depend only on sizes and scalar arguments");
  }
}

}  // namespace

std::vector<Tile> detail::declare_grid(const std::vector<Operand>& extents, GridOptions options, SourceLine where) {
  Trace& trace = Trace::at(where);
  if (const ir::Op* first = trace.grid()) {
    fail_at(where, "a kernel has one grid, and this one's is at ", first->where);
  }
  if (options.threads < 0 || options.threads > max_threads || options.threads % warp_size != 0) {
    fail_at(where, "a block's threads must be a multiple of 32 up to ", max_threads, ", not ", options.threads);
  }
  if (options.stages < 0) fail_at(where, "a pipeline cannot have ", options.stages, " stages");
  if (options.blocks < 0 || options.blocks > ir::max_cluster_blocks) {
    fail_at(where, "a cluster has up to ", ir::max_cluster_blocks, " blocks, not ", options.blocks);
  }
  ir::Grid grid = grid_with(options);
  for (const Operand& extent : extents) {
    // The last axis is the fastest by default. `order_grid` may change that.
    grid.order.insert(grid.order.begin(), std::ssize(grid.extents));
    grid.extents.push_back(index_value(trace, trace.term(extent), "a grid's extent"));
  }
  check_for_launch(trace, grid.extents, "grid");
  for (const ir::Op* op : trace.function.body.ops) {
    if (op->code == Code::shared_buffer && options.blocks > 1)
      fail_at(op->where, "shared() belongs to one block, and this kernel runs in clusters");
    if (op->code == Code::print) fail_at(where, "grid must come before the print at ", op->where);
    if (has_effect(*op, ir::Effect::writes)) fail_at(where, "grid must come before the store at ", op->where);
  }
  std::vector<Tile> index;
  for (Value value : trace.begin_grid(grid)) index.push_back(trace.wrap(value));
  return index;
}

std::vector<Tile> grid(const Tiles& tiles, GridOptions options, SourceLine where) {
  std::vector<Operand> counts;
  counts.reserve(tiles.shape().size());
  for (int axis = 0; axis < std::ssize(tiles.shape()); ++axis) counts.emplace_back(tiles.count(axis, where), where);
  return grid(counts, options, where);
}

void require(const Operand& condition, const std::string& message) {
  Trace& trace = Trace::at(condition);
  Value holds = condition_value(trace, trace.term(condition), "require");
  std::string text = message.empty() ? "the arguments do not meet this requirement" : message;
  // A plain C++ condition, such as one on a rank or a type, is checked at once, since the tracing that follows may rely
  // on it.
  if (auto known = trace.function.constant(holds)) {
    if (known->bits == 0) fail_at(trace.where(), text);
    return;
  }
  check_for_launch(trace, {holds}, "require");
  trace.append(ir::Require{holds, text});
}

Range range(const Operand& begin, const Operand& end, int64_t step) {
  SourceLine where = Trace::at(end).where();
  if (step == 0 || step <= -ir::narrow_limit || step >= ir::narrow_limit)
    fail_at(where, "a range's step must be from 1 to 2^30 - 1, or the negative of that, not ", step);
  return {begin, end, step};
}

Range range(const Operand& end) { return range(0, end); }

Range::Iterator Range::begin() {
  Trace& trace = Trace::at(end_);
  Value first = index_value(trace, trace.term(begin_), "a range's begin"),
        last = index_value(trace, trace.term(end_), "a range's end");
  // The IR's loops count up. -1 minus an index reverses the order, and cannot overflow.
  auto upward = [&](Value index) {
    return step_ > 0 ? index : trace.apply(Code::subtract, {trace.integer(-1), index});
  };
  first = upward(first);
  // Clamp the end, so that the last increment of the index cannot overflow.
  last = trace.apply(Code::min, {upward(last), trace.integer(INT64_MAX - std::abs(step_))});
  index_.emplace(trace.wrap(upward(trace.open_loop(first, last, std::abs(step_)))));
  return {this};
}

void Range::close() {
  Trace& trace = Trace::at(end_);
  index_.reset();
  if (Value has_broken = trace.end_iteration()) trace.append(ir::LastIteration{has_broken});
  trace.close_loop();
}

Range::~Range() {
  if (!index_ || Trace::current() == nullptr) return;
  Trace::current()->spoil_region(
      "break or return inside this range: its body is traced once, and cannot leave early; "
      "use break_if, or put the rest of the body under when()");
}

void loop_while(const std::function<Tile()>& condition, const std::function<void()>& body, SourceLine where) {
  auto holds = [&] {
    Operand result(condition(), where);
    return condition_value(Trace::at(where), Trace::at(where).term(result), "loop_while");
  };
  Trace& trace = Trace::at(where);
  trace.trace_then(holds(), [&] {
    trace.open_loop(trace.integer(0), trace.integer(ir::endless), 1);
    body();
    Value has_broken = trace.end_iteration();
    // After a break, the condition is not evaluated: its loads may no longer be valid.
    if (has_broken) trace.begin_branch(trace.apply(Code::bit_not, {has_broken}));
    Value is_last = trace.apply(Code::bit_not, {holds()});
    if (has_broken) is_last = trace.end_branch({is_last}, {trace.truth(true)}).front();
    trace.append(ir::LastIteration{is_last});
    trace.close_loop();
  });
}

void break_if(const Operand& condition) {
  Trace& trace = Trace::at(condition);
  trace.skip_rest_if(condition_value(trace, trace.term(condition), "break_if"), true);
}

void continue_if(const Operand& condition) {
  Trace& trace = Trace::at(condition);
  trace.skip_rest_if(condition_value(trace, trace.term(condition), "continue_if"), false);
}

When when(const Operand& condition, const std::function<void()>& body) {
  Trace& trace = Trace::at(condition);
  return When(trace.trace_then(condition_value(trace, trace.term(condition), "when"), body));
}

void When::otherwise(const std::function<void()>& body, SourceLine where) && {
  Trace::at(where).trace_otherwise(branch_, body);
}

}  // namespace tegula
