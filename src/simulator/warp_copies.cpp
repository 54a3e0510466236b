// Asynchronous copies. The bytes move at once, but the access is attributed to the copy's own agent, so that using them
// before a wait shows up as a race.
#include <cstring>

#include "simulator/counters.h"
#include "simulator/warp.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

namespace {

/// What a bulk reduce does with 16 bytes.
void add_chunk(Memory& memory, const Moment& now, const Place& place, int64_t offset, DType dtype, const char* terms) {
  for (int64_t i = 0; i < vector_bytes / place.element_bytes; ++i) {
    char* element = memory.update(now, place, offset + i);
    uint64_t sum = 0, term = 0;
    std::memcpy(&sum, element, place.element_bytes);
    std::memcpy(&term, terms + i * place.element_bytes, place.element_bytes);
    sum = updated(Atomic::add, dtype, sum, term, 0);
    std::memcpy(element, &sum, place.element_bytes);
  }
}

}  // namespace

Moment Warp::queued(const Op& op, int lane, Queue queue) {
  Moment now = moment(op, lane);
  now.event.agent = agent_of(queue);
  now.event.time = groups_of(queue) + 1;
  now.fences = queue == Queue::cp_async ? 0 : 1;
  return now;
}

void Warp::wait(const Wait& wait) {
  clock_.raise(agent_of(wait.queue), groups_of(wait.queue) - static_cast<int>(wait.pending));
}

void Warp::cp_async(const Op& op, LaneMask lanes) {
  Memory& memory = launch_.memory;
  auto copy = op.as<CpAsync>();
  Place to = memory.place_of(copy.buffer, rank_, 0), from = memory.place_of(copy.memory, rank_, 0);
  int size = copy.bytes;
  lanes = where_true(copy.predicate, lanes);
  LaneMask reading = where_true(copy.is_inside, lanes);
  LaneAddresses addresses{};
  for (int lane = 0; lane < warp_size; ++lane) {
    int64_t source = integer(copy.source_offset, lane), target = integer(copy.offset, lane);
    if (has_lane(reading, lane)) addresses[lane] = from.address + source * from.element_bytes;
    if (!has_lane(lanes, lane) || launch_.dry) continue;
    Moment now = queued(op, lane, Queue::cp_async);
    std::array<char, vector_bytes> bytes{};
    if (has_lane(reading, lane)) {
      memory.read(now, from, source, size / from.element_bytes, bytes.data());
      memory.check_alignment(now.event, from, source, size);
    }
    memory.check_alignment(now.event, to, target, size);
    memory.write(now, to, target, size / to.element_bytes, bytes.data());
  }
  if (reading != 0) count(op, Space::global, addresses, reading, size);
}

void Warp::tma_load(const Op& op, LaneMask lanes) {
  if (launch_.dry) return;
  auto load = op.as<TmaLoad>();
  auto map = function_.definition<TensorMap>(load.map);
  int64_t box_bytes = product(map.box) * size_of(function_.dtype(map.memory));
  auto copy_to = [&](int lane, int rank) {
    Mbarrier& counting = mbarrier(op, load.mbarriers, integer(load.index, lane), rank);
    tma_copy(op, {load.buffer, load.offset, load.map, load.coordinates}, lane, rank,
             delivery(op, lane, counting, box_bytes));
  };
  for (LaneMask left = where_true(load.predicate, lanes); left != 0; left &= left - 1) {
    copy_to(std::countr_zero(left), rank_);
    if (load.multicasts) copy_to(std::countr_zero(left), 1 - rank_);
  }
}

void Warp::tma_store(const Op& op, LaneMask lanes) {
  if (launch_.dry) return;
  auto store = op.as<TmaStore>();
  for (LaneMask left = where_true(store.predicate, lanes); left != 0; left &= left - 1) {
    int lane = std::countr_zero(left);
    tma_copy(op, {store.buffer, store.offset, store.map, store.coordinates}, lane, rank_,
             queued(op, lane, Queue::tma_stores));
    last_tma_store_ = &op;
  }
}

void Warp::tma_copy(const Op& op, const TmaCopy& copy, int lane, int rank, const Moment& now) {
  Memory& memory = launch_.memory;
  bool loads = op.code == Code::tma_load;
  auto map = function_.definition<TensorMap>(copy.map);
  Place global = memory.place_of(map.memory, rank, 0), shared = memory.whole_shared(rank, global.element_bytes);
  const Shape& box = map.box;
  Shape origin, sizes, strides{1};
  for (Value coordinate : copy.coordinates) origin.push_back(integer(coordinate, lane));
  for (Value size : map.sizes) sizes.push_back(std::max<int64_t>(integer(size, lane), 1));
  for (Value stride : map.strides) strides.push_back(integer(stride, lane));
  int element_bytes = global.element_bytes, chunk = vector_bytes / element_bytes;
  int64_t start = memory.place_of(copy.buffer, rank, 0).address + integer(copy.offset, lane) * element_bytes;
  auto is_aligned = [&](int64_t elements) { return elements % chunk == 0; };
  bool is_legal = start % 128 == 0 && global.address % vector_bytes == 0 && is_aligned(origin[0]) &&
                  is_aligned(box[0]) && std::all_of(strides.begin() + 1, strides.end(), is_aligned) &&
                  std::ranges::max(box) <= 256 && box.size() <= 5 &&
                  (map.row_bytes == 0 || box[0] * element_bytes == map.row_bytes);
  if (!is_legal || (!loads && *std::min_element(origin.begin(), origin.end()) < 0))
    fail_at(op.where, "TMA cannot take the box ", box, " at ", origin);

  AccessCounts& counts = launch_.seen.counts[&op];
  counts.requests += rank == rank_ ? 1 : 0;
  for (int64_t index = 0; index < product(box); index += chunk) {
    Shape at = origin;
    for (int64_t axis = 0, rest = index; rest > 0; rest /= box[axis++]) at[axis] += rest % box[axis];
    // TMA clips a load to the element, but a store only to 16 bytes.
    auto count = static_cast<int>(std::clamp<int64_t>(sizes[0] - at[0], 0, chunk));
    for (size_t axis = 0; axis < at.size(); ++axis) count = at[axis] >= 0 && at[axis] < sizes[axis] ? count : 0;
    int64_t offset = swizzled_address(start + index * element_bytes, map.row_bytes) / element_bytes;
    std::array<char, vector_bytes> bytes{};
    if (loads) {
      if (count > 0) memory.read(now, global, dot_product(at, strides), count, bytes.data());
      memory.write(now, shared, offset, chunk, bytes.data());
    } else {
      memory.read(now, shared, offset, chunk, bytes.data());
      if (count > 0 && is_atomic(op)) {
        add_chunk(memory, now, global, dot_product(at, strides), function_.dtype(map.memory), bytes.data());
      } else if (count > 0) {
        memory.write(now, global, dot_product(at, strides), chunk, bytes.data());
      }
    }
    if (count == 0 || rank != rank_) continue;
    counts.bytes += int64_t{count} * element_bytes;
    counts.sectors +=
        index % box[0] == 0 || (global.address + dot_product(at, strides) * element_bytes) % sector_bytes == 0 ? 1 : 0;
  }
}

}  // namespace tegula::simulator
