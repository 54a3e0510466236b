#include "simulator/warp.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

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
  frames_.clear();
  enter({nullptr, &function_.body, all_lanes});
  clock_ = {};
  now_ = 1;
  fenced_ = mma_fences_ = 0;
  groups_ = {};
  last_box_store_ = nullptr;
  standings_.assign(function_.value_count(), {});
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
  standings_[target.id] = standings_[source.id];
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

int64_t Warp::sampled_trips() const {
  // Each level multiplies the work, so deep loops get only one.
  constexpr int64_t usual_trips = 8, deepest_usual = 4;
  auto is_loop = [](const Frame& frame) { return frame.owner != nullptr && frame.owner->code == Code::loop; };
  return std::count_if(frames_.begin(), frames_.end(), is_loop) < deepest_usual ? usual_trips : 1;
}

void Warp::enter_loop(const Op& op, LaneMask lanes) {
  assign(op.regions[0].arguments[0], op.operands[0], lanes);
  for (const Carried& variable : carried_by(op)) assign(variable.result, variable.initial, lanes);
  int lane = std::countr_zero(lanes);
  double span = static_cast<double>(integer(op.operands[1], lane)) - static_cast<double>(integer(op.operands[0], lane));
  double trips = stop_condition(op) ? 0 : std::ceil(span / static_cast<double>(op.attributes[0]));
  next_trip(op, lanes, 0, frames_.back().weight * std::max(trips / static_cast<double>(sampled_trips()), 1.0));
}

void Warp::next_trip(const Op& op, LaneMask lanes, int64_t trips, double weight) {
  launch_.poller.poll();
  Value counter = op.regions[0].arguments[0];
  for (int lane = 0; lane < warp_size; ++lane) {
    bool goes_on = integer(counter, lane) < integer(op.operands[1], lane);
    if (!goes_on) lanes &= ~(LaneMask{1} << lane);
  }
  if (lanes == 0 || (launch_.dry && trips == sampled_trips())) return;
  for (const Carried& variable : carried_by(op)) assign(variable.argument, variable.result, lanes);
  enter({&op, op.regions.data(), lanes, 0, trips, weight});
}

void Warp::leave_region() {
  Frame frame = frames_.back();
  frames_.pop_back();
  if (frame.owner == nullptr && last_box_store_ != nullptr &&
      clock_[agent_of(Queue::box_stores)] < std::max(groups_.back(), 1))
    fail_at(last_box_store_->where, "block ", block(),
            " ends with no wait for this store, which still reads its shared memory");
  if (frame.owner == nullptr) return;
  const Op& op = *frame.owner;
  for (size_t i = 0; i < op.results.size(); ++i) assign(op.results[i], frame.region->yields[i], frame.lanes);
  if (op.code != Code::loop) return;
  Value counter = frame.region->arguments[0];
  DType dtype = function_.dtype(counter);
  Lanes step{};
  step.fill(op.attributes[0]);
  *registers(counter) = compute(Code::add, dtype, dtype, false, *registers(counter), step);
  if (Value stop = stop_condition(op)) {
    frame.lanes &= ~where_true(stop, frame.lanes);
    // It may be waiting for another warp.
    gives_way_ = true;
  }
  next_trip(op, frame.lanes, frame.trips + 1, frame.weight);
}

void Warp::print(const Op& op, LaneMask lanes) {
  LaneMask printing = launch_.dry ? 0 : where_true(op.operands[0], lanes);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(printing, lane)) continue;
    std::vector<Number> numbers;
    for (size_t i = 1; i < op.operands.size(); ++i)
      numbers.push_back({static_cast<int64_t>((*registers(op.operands[i]))[lane])});
    print_line(function_, op, numbers);
  }
}

void Warp::warn_if(const Op& op, LaneMask lanes) {
  if (where_true(op.operands[0], lanes) != 0 && launch_.warned.insert(to_string(op.where)).second)
    warn({op.where, op.text});
}

void Warp::expect(const Op& op, LaneMask lanes) {
  LaneMask failing = lanes & ~where_true(op.operands[0], lanes);
  if (failing == 0 || launch_.dry) return;
  fail_at(op.where, op.text, ", in thread ", first_thread_ + std::countr_zero(failing), " of block ", block());
}

void Warp::exchange(const Op& op, LaneMask lanes) {
  require_all_lanes(op, lanes);
  if (op.code == Code::ballot) return registers(op.result())->fill(where_true(op.operands[0], lanes));
  for (int lane = 0; lane < warp_size; ++lane) {
    uint64_t source = (*registers(op.operands[1]))[lane] ^ (op.attributes[0] != 0 ? lane : 0);
    (*registers(op.result()))[lane] = (*registers(op.operands[0]))[source % warp_size];
  }
}

/// The pieces are aligned, so none straddles two registers. A target's pieces come in order.
void Warp::copy_bytes(Value target, int64_t to, Value source, int64_t from, int count) {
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
    case Code::last_trip:
    case Code::mbarrier_wait:
    case Code::barrier:
    case Code::await_turn:
    case Code::pass_turn:
    case Code::cluster_arrive:
    case Code::cluster_wait:
    case Code::local_buffer:
    case Code::constant_buffer:
    case Code::shared_buffer: return;
    case Code::constant: return registers(result)->fill(bits_of({op.attributes[0]}, function_.dtype(result)));
    case Code::size:
    case Code::stride:
    case Code::scalar:
    case Code::extent:
    case Code::grid_reciprocal:
      return registers(result)->fill(bits_of(parameter_value(op, launch_.arguments), function_.dtype(result)));
    case Code::thread_index: return std::iota(registers(result)->begin(), registers(result)->end(), first_thread_);
    case Code::block_index: return registers(result)->fill(launch_.cluster);
    case Code::block_rank: return registers(result)->fill(rank_);
    case Code::mbarrier_init:
    case Code::mbarrier_arrive: return signal(op, lanes);
    case Code::tensor_map:
    case Code::set_registers: return;
    case Code::block_count: return registers(result)->fill(launch_.launched);
    case Code::warp_index: return registers(result)->fill(number());
    case Code::shared_address:
      return registers(result)->fill(launch_.memory.place_of(op.operands[0], rank_, 0).address | rank_ << 24);
    case Code::elect: require_all_lanes(op, lanes); return void(*registers(result) = {1});
    case Code::counter: return registers(result)->fill(0);
    case Code::count:
      for (int lane = 0; lane < warp_size; ++lane) {
        uint64_t& counter = (*registers(op.operands[0]))[lane];
        if (has_lane(lanes, lane))
          (*registers(result))[lane] = std::exchange(counter, (counter + 1) % op.attributes[0]);
      }
      return;
    case Code::warp_barrier: return join_lanes();
    case Code::proxy_fence: return void(fenced_ = now_++);
    case Code::commit: return void(++groups_[op.attributes[0]]);
    case Code::wait: return wait(op);
    case Code::mma_fence: return void(++mma_fences_);
    case Code::copy_async: return copy_small(op, lanes);
    case Code::copy_box_in:
    case Code::copy_box_out: return copy_boxes(op, lanes);
    case Code::read_matrices:
    case Code::write_matrices:
    case Code::mma:
    case Code::warpgroup_mma:
      require_all_lanes(op, lanes);
      return is_access(op.code) ? move_matrices(op) : multiply(op);
    case Code::settle: require_finished(op, op.operands[0]); [[fallthrough]];
    case Code::opaque: return assign(result, op.operands[0], all_lanes);
    case Code::print: return print(op, lanes);
    case Code::assembly:
      if (!launch_.dry) fail_at(op.where, "only a GPU runs inline PTX, and this is '", op.text, '\'');
      return registers(result)->fill(0);
    case Code::select:
      assign(result, op.operands[2], all_lanes);
      return assign(result, op.operands[1], where_true(op.operands[0], all_lanes));
    case Code::pack:
      standings_[result.id] = {0, mma_fences_};
      for (int64_t i = 0; i < std::ssize(op.operands); ++i)
        copy_bytes(result, i * bytes(op.operands[i]), op.operands[i], 0, bytes(op.operands[i]));
      return;
    case Code::extract:
      require_finished(op, op.operands[0]);
      return copy_bytes(result, 0, op.operands[0], op.attributes[0] * size_of(function_.dtype(result)), bytes(result));
    case Code::round_pair:
      *registers(result) = round_pair(function_.dtype(result), *registers(op.operands[0]), *registers(op.operands[1]));
      return;
    case Code::warn_if: return warn_if(op, lanes);
    case Code::expect: return expect(op, lanes);
    case Code::ballot:
    case Code::shuffle: return exchange(op, lanes);
    case Code::update:
    case Code::read:
    case Code::read_shifted:
    case Code::write_peer:
    case Code::write: return access(op, lanes);
    case Code::loop: return enter_loop(op, lanes);
    case Code::branch: {
      LaneMask taken = where_true(op.operands[0], lanes);
      double weight = frames_.back().weight;
      enter({&op, &op.regions[1], lanes & ~taken, 0, 0, weight});
      return enter({&op, op.regions.data(), taken, 0, 0, weight});
    }
    default:
      *registers(result) =
          compute(op.code, function_.dtype(op.operands[0]), function_.dtype(result), !function_.shape(result).empty(),
                  *registers(op.operands[0]), *registers(op.operands.back()));
  }
}

}  // namespace tegula::simulator
