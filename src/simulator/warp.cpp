#include "simulator/warp.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/control.h"
#include "ir/print_format.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

namespace {

int bytes_of(const Type& type) {
  return type.space == Space::registers ? static_cast<int>(product(type.shape)) * size_of(type.dtype) : 0;
}

uint64_t bits_of(Number number, DType dtype) {
  uint64_t bits = 0;
  write_number(&bits, dtype, number);
  return bits;
}

}  // namespace

Launch::Launch(const Function& function, const Arguments& arguments, bool dry)
    : function(function), arguments(arguments), memory(function, arguments), slots(function.value_count()), dry(dry) {
  auto allot = [&](const Values& values) {
    for (Value value : values)
      slots[value.id] = std::exchange(slot_count, slot_count + std::max((bytes_of(function.type(value)) + 7) / 8, 1));
  };
  walk(function.body, [&](const Op& op) {
    allot(op.results);
    for (const Region& region : op.regions) allot(region.arguments);
  });
}

Warp::Warp(Launch& launch, int rank, int number)
    : launch_(launch),
      function_(launch.function),
      rank_(rank),
      first_thread_(number * warp_size),
      agent_((rank * launch.function.launched_warps() + number) * agents_per_warp),
      registers_(launch.slot_count) {}

void Warp::start() {
  to_release_ = to_acquire_ = {};
  frames_.clear();
  enter({nullptr, &function_.body, all_lanes});
  clock_ = {};
  now_ = 1;
  fenced_ = wgmma_fences_ = 0;
  groups_ = {};
  last_tma_store_ = nullptr;
  wgmma_states_.assign(function_.value_count(), {});
}

const Op* Warp::position() const { return frames_.empty() ? nullptr : frames_.back().region->ops[frames_.back().next]; }

Moment Warp::moment(const Op& op, int lane) const {
  return {{&op, launch_.cluster, static_cast<int16_t>(rank_), static_cast<int16_t>(first_thread_ + lane), agent_, now_},
          &clock_};
}

void Warp::require_all_lanes(const Op& op, LaneMask lanes) const {
  if (lanes == all_lanes) return;
  fail_at(op.where, "divergent ", op.code, ": only some threads of warp ", number(), " of block ", block(),
          " reach it");
}

int Warp::bytes(Value value) const { return bytes_of(function_.type(value)); }

LaneMask Warp::where_true(Value condition, LaneMask among) {
  LaneMask mask = 0;
  for (int lane = 0; lane < warp_size; ++lane) mask |= static_cast<LaneMask>((*registers(condition))[lane]) << lane;
  return mask & among;
}

void Warp::assign(Value target, Value source, LaneMask lanes) {
  wgmma_states_[target.id] = wgmma_states_[source.id];
  for (int word = 0; 8 * word < bytes(target); ++word) {
    for (int lane = 0; lane < warp_size; ++lane) {
      if (has_lane(lanes, lane)) registers(target)[word][lane] = registers(source)[word][lane];
    }
  }
}

bool Warp::run() {
  bool moved = false;
  for (gives_way_ = false; !frames_.empty() && !gives_way_; moved = true) {
    Frame& frame = frames_.back();
    if (frame.lanes == 0 || frame.next == frame.region->ops.size()) {
      leave_region();
      continue;
    }
    const Op& op = *frame.region->ops[frame.next];
    bool had_arrived = awaited_.has_value();
    if (!passes(op, frame.lanes)) return moved || had_arrived != awaited_.has_value();
    ++frame.next;
    ++launch_.instructions;
    execute(op, frame.lanes);
  }
  return moved;
}

void Warp::enter(Frame frame) {
  frames_.push_back(frame);
  if (!launch_.dry || frame.lanes == 0) return;
  Visits& visits = launch_.seen.visits[frame.region];
  visits.sampled += 1;
  visits.warps += frame.weight;
  visits.threads += frame.weight * std::popcount(frame.lanes);
}

int64_t Warp::sampled_iterations(const Op& loop, bool is_ragged) const {
  constexpr int64_t usual_iterations = 8, deepest_usual = 4, most_ragged_instructions = 50'000;
  int64_t depth = 0, instructions = 1;
  for (const Frame& frame : frames_) {
    depth += frame.most_iterations > 0 ? 1 : 0;
    instructions *= std::max<int64_t>(frame.most_iterations, 1);
  }
  // Each level of nesting multiplies the work, so deeply nested loops get only one iteration.
  if (depth >= deepest_usual) return 1;
  if (!is_ragged) return usual_iterations;
  // The first iterations of a ragged loop say nothing of the rest, so it runs for as long as can be afforded.
  int64_t in_body = 1;
  walk(loop.body(), [&](const Op&) { ++in_body; });
  return std::max(most_ragged_instructions / instructions / in_body, usual_iterations);
}

void Warp::enter_loop(const Op& op, LaneMask lanes) {
  auto loop = op.as<Loop>();
  assign(index_of(op), loop.begin, lanes);
  for (const Carried& variable : carried_by(op)) assign(variable.result, variable.initial, lanes);
  Frame frame{&op, &op.body(), lanes};
  if (launch_.dry) {
    std::set<double> lengths;
    for (int lane = 0; lane < warp_size; ++lane) {
      double span = static_cast<double>(integer(loop.end, lane)) - static_cast<double>(integer(loop.begin, lane));
      if (has_lane(lanes, lane)) lengths.insert(std::ceil(span / static_cast<double>(loop.step)));
    }
    frame.most_iterations = sampled_iterations(op, stop_condition(op) || lengths.size() > 1);
    double known_length = stop_condition(op) ? 0 : *lengths.rbegin();
    frame.weight = frames_.back().weight * std::max(known_length / static_cast<double>(frame.most_iterations), 1.0);
  }
  next_iteration(frame);
}

void Warp::next_iteration(Frame frame) {
  launch_.poller.poll();
  const Op& op = *frame.owner;
  Value counter = index_of(op), end = op.as<Loop>().end;
  for (int lane = 0; lane < warp_size; ++lane) {
    bool goes_on = integer(counter, lane) < integer(end, lane);
    if (!goes_on) frame.lanes &= ~(LaneMask{1} << lane);
  }
  if (frame.lanes == 0 || (launch_.dry && frame.iterations == frame.most_iterations)) return;
  for (const Carried& variable : carried_by(op)) assign(variable.argument, variable.result, frame.lanes);
  frame.next = 0;
  enter(frame);
}

void Warp::leave_region() {
  Frame frame = frames_.back();
  frames_.pop_back();
  if (frame.owner == nullptr && last_tma_store_ != nullptr &&
      clock_[agent_of(Queue::tma_stores)] < std::max(groups_of(Queue::tma_stores), 1))
    fail_at(last_tma_store_->where, "block ", block(),
            " ends with no wait for this store, which still reads its shared memory");
  if (frame.owner == nullptr) return;
  const Op& op = *frame.owner;
  for (size_t i = 0; i < op.results.size(); ++i) assign(op.results[i], frame.region->yields[i], frame.lanes);
  if (op.code != Code::loop) return;
  Value counter = index_of(op);
  DType dtype = function_.dtype(counter);
  Lanes step{};
  step.fill(op.as<Loop>().step);
  *registers(counter) = compute(Code::add, dtype, dtype, false, *registers(counter), step);
  if (Value stop = stop_condition(op)) {
    frame.lanes &= ~where_true(stop, frame.lanes);
    // The loop may be spinning until another warp does something, so let the others run.
    gives_way_ = true;
  }
  ++frame.iterations;
  next_iteration(frame);
}

void Warp::print(const Op& op, LaneMask lanes) {
  auto print = op.as<Print>();
  LaneMask printing = launch_.dry ? 0 : where_true(print.mask, lanes);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(printing, lane)) continue;
    std::vector<Number> numbers;
    for (Value number : print.numbers) numbers.push_back({static_cast<int64_t>((*registers(number))[lane])});
    print_line(function_, op, numbers);
  }
}

void Warp::warn_if(const Op& op, LaneMask lanes) {
  auto [condition, message] = op.as<WarnIf>();
  if (where_true(condition, lanes) != 0 && launch_.warned.insert(to_string(op.where)).second) warn({op.where, message});
}

void Warp::expect(const Op& op, LaneMask lanes) {
  auto expect = op.as<Expect>();
  LaneMask failing = lanes & ~where_true(expect.condition, lanes);
  if (failing == 0 || launch_.dry) return;
  fail_at(op.where, expect.message, ", in thread ", first_thread_ + std::countr_zero(failing), " of block ", block());
}

void Warp::exchange(const Op& op, LaneMask lanes) {
  require_all_lanes(op, lanes);
  if (op.code == Code::ballot) return registers(op.result())->fill(where_true(op.as<Ballot>().condition, lanes));
  auto shuffle = op.as<Shuffle>();
  for (int lane = 0; lane < warp_size; ++lane) {
    uint64_t source = (*registers(shuffle.lane))[lane] ^ (shuffle.is_xor ? lane : 0);
    (*registers(op.result()))[lane] = (*registers(shuffle.value))[source % warp_size];
  }
}

void Warp::step_counter(const Op& op, LaneMask lanes) {
  auto [counter, period] = op.as<Count>();
  for (int lane = 0; lane < warp_size; ++lane) {
    uint64_t& count = (*registers(counter))[lane];
    if (has_lane(lanes, lane)) (*registers(op.result()))[lane] = std::exchange(count, (count + 1) % period);
  }
}

void Warp::pack(const Op& op) {
  wgmma_states_[op.result().id] = {0, wgmma_fences_};
  int64_t filled = 0;
  for (Value part : op.as<Pack>().parts) {
    copy_bytes(op.result(), filled, part, 0, bytes(part));
    filled += bytes(part);
  }
}

/// The pieces are aligned, so a short one does not straddle two registers. A target's pieces come in order.
void Warp::copy_bytes(Value target, int64_t to, Value source, int64_t from, int count) {
  if (count > 8) {
    for (int done = 0; done < count; done += 8) copy_bytes(target, to + done, source, from + done, 8);
    return;
  }
  uint64_t field = count == 8 ? ~uint64_t{0} : (uint64_t{1} << 8 * count) - 1;
  for (int lane = 0; lane < warp_size; ++lane) {
    uint64_t& word = registers(target)[to / 8][lane];
    word = (to % 8 == 0 ? 0 : word) | (registers(source)[from / 8][lane] >> 8 * (from % 8) & field) << 8 * (to % 8);
  }
}

void Warp::execute(const Op& op, LaneMask lanes) {
  Value result = op.results.empty() ? Value{} : op.result();
  switch (op.code) {
    case Code::memory:
    case Code::last_iteration:
    case Code::await_last_kernel:
    case Code::prefetch_map:
    case Code::mbarrier_wait:
    case Code::barrier:
    case Code::ping_pong_wait:
    case Code::ping_pong_arrive:
    case Code::cluster_arrive:
    case Code::cluster_wait:
    case Code::local_buffer:
    case Code::constant_buffer:
    case Code::shared_buffer: return;
    case Code::constant: return registers(result)->fill(bits_of({op.as<Constant>().bits}, function_.dtype(result)));
    case Code::size:
    case Code::stride:
    case Code::scalar:
    case Code::extent:
    case Code::grid_reciprocal:
      return registers(result)->fill(
          bits_of(parameter_value(Parameter(op), launch_.arguments), function_.dtype(result)));
    case Code::thread_index: return std::iota(registers(result)->begin(), registers(result)->end(), first_thread_);
    case Code::block_index: return registers(result)->fill(launch_.cluster);
    case Code::block_rank: return registers(result)->fill(rank_);
    case Code::mbarrier_init: return initialise_mbarrier(op, lanes);
    case Code::mbarrier_arrive: return arrive_at_mbarrier(op, lanes);
    case Code::mbarrier_expect: return expect_bytes(op, lanes);
    case Code::mbarrier_complete: return complete_bytes(op, lanes);
    case Code::cp_async_arrive: return report_cp_asyncs(op, lanes);
    case Code::tensor_map:
    case Code::setmaxnreg: return;
    case Code::block_count: return registers(result)->fill(launch_.launched);
    case Code::warp_index: return registers(result)->fill(number());
    case Code::shared_address:
      return registers(result)->fill(launch_.memory.place_of(op.as<SharedAddress>().buffer, rank_, 0).address |
                                     rank_ << 24);
    case Code::elect: require_all_lanes(op, lanes); return void(*registers(result) = {1});
    case Code::counter: return registers(result)->fill(0);
    case Code::count: return step_counter(op, lanes);
    case Code::warp_barrier: return join_lanes();
    case Code::proxy_fence: return void(fenced_ = now_++);
    case Code::commit: return void(++groups_of(op.as<Commit>().queue));
    case Code::wait: return wait(op.as<Wait>());
    case Code::wgmma_fence: return void(++wgmma_fences_);
    case Code::cp_async: return cp_async(op, lanes);
    case Code::tma_load: return tma_load(op, lanes);
    case Code::tma_store: return tma_store(op, lanes);
    case Code::ldmatrix:
    case Code::stmatrix: require_all_lanes(op, lanes); return move_matrices(op);
    case Code::mma: require_all_lanes(op, lanes); return mma(op);
    case Code::wgmma: require_all_lanes(op, lanes); return wgmma(op);
    case Code::register_fence:
      require_finished(op, op.as<RegisterFence>().value);
      return assign(result, op.as<RegisterFence>().value, all_lanes);
    case Code::opaque: return assign(result, op.as<Opaque>().value, all_lanes);
    case Code::release_fence: return release_fence();
    case Code::acquire_fence: return acquire_fence();
    case Code::sample: return sample(op);
    case Code::print: return print(op, lanes);
    case Code::assembly:
      if (!launch_.dry) fail_at(op.where, "only a GPU runs inline PTX, and this is '", op.as<Assembly>().ptx, '\'');
      return registers(result)->fill(0);
    case Code::select: {
      auto [condition, then, otherwise] = op.as<Select>();
      assign(result, otherwise, all_lanes);
      return assign(result, then, where_true(condition, all_lanes));
    }
    case Code::pack: return pack(op);
    case Code::extract: {
      auto [whole, first] = op.as<Extract>();
      require_finished(op, whole);
      return copy_bytes(result, 0, whole, first * size_of(function_.dtype(result)), bytes(result));
    }
    case Code::round_pair: {
      auto [low, high] = op.as<RoundPair>();
      return void(*registers(result) = round_pair(function_.dtype(result), *registers(low), *registers(high)));
    }
    case Code::select_pair: {
      auto [a, b, then, otherwise, comparison] = op.as<SelectPair>();
      for (int lane = 0; lane < warp_size; ++lane) {
        uint64_t mask = mask_of_pair(comparison, function_.dtype(a), (*registers(a))[lane], (*registers(b))[lane]);
        (*registers(result))[lane] = ((*registers(then))[lane] & mask) | ((*registers(otherwise))[lane] & ~mask);
      }
      return;
    }
    case Code::warn_if: return warn_if(op, lanes);
    case Code::expect: return expect(op, lanes);
    case Code::ballot:
    case Code::shuffle: return exchange(op, lanes);
    case Code::update:
    case Code::read:
    case Code::read_shifted:
    case Code::write_dsmem:
    case Code::write: return access(op, lanes);
    case Code::fma: {
      auto [a, b, c] = op.as<Fma>();
      *registers(result) = multiply_add(function_.dtype(result), *registers(a), *registers(b), *registers(c));
      return;
    }
    case Code::loop: return enter_loop(op, lanes);
    case Code::branch: {
      LaneMask taken = where_true(op.as<Branch>().condition, lanes);
      double weight = frames_.back().weight;
      enter({&op, &op.arm(false), lanes & ~taken, 0, 0, weight});
      return enter({&op, &op.arm(true), taken, 0, 0, weight});
    }
    default:
      if (!is_elementwise(op.code)) internal_error(cat("the simulator has no rule for ", op.code));
      *registers(result) =
          compute(op.code, function_.dtype(op.operands.front()), function_.dtype(result),
                  !function_.shape(result).empty(), *registers(op.operands.front()), *registers(op.operands.back()));
  }
}

}  // namespace tegula::simulator
