// Asynchronous copies. The bytes move at once, and belong to the copy's own agent until something waits for it.
#include "simulator/counters.h"
#include "simulator/warp.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

Moment Warp::queued(const Op& op, int lane, Queue queue) const {
  Moment now = moment(op, lane);
  now.event.agent = agent_of(queue);
  now.event.time = groups_[static_cast<size_t>(queue)] + 1;
  now.fences = queue == Queue::copies ? 0 : 1;
  return now;
}

void Warp::wait(const Op& op) {
  clock_.raise(agent_of(static_cast<Queue>(op.attributes[0])),
               groups_[op.attributes[0]] - static_cast<int>(op.attributes[1]));
}

void Warp::copy_small(const Op& op, LaneMask lanes) {
  Memory& memory = launch_.memory;
  Place to = memory.place_of(op.operands[0], rank_, 0), from = memory.place_of(op.operands[3], rank_, 0);
  auto size = static_cast<int>(op.attributes[0]);
  lanes = where_true(op.operands[2], lanes);
  LaneMask reading = where_true(op.operands[5], lanes);
  LaneAddresses addresses{};
  for (int lane = 0; lane < warp_size; ++lane) {
    int64_t source = integer(op.operands[4], lane), target = integer(op.operands[1], lane);
    if (has_lane(reading, lane)) addresses[lane] = from.address + source * from.element_bytes;
    if (!has_lane(lanes, lane) || launch_.dry) continue;
    Moment now = queued(op, lane, Queue::copies);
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

void Warp::copy_boxes(const Op& op, LaneMask lanes) {
  bool loads = op.code == Code::copy_box_in, multicasts = loads && op.attributes[0] != 0;
  for (LaneMask left = where_true(op.operands[loads ? 2 : 3], lanes); left != 0 && !launch_.dry; left &= left - 1) {
    copy_box(op, std::countr_zero(left), rank_);
    if (multicasts) copy_box(op, std::countr_zero(left), 1 - rank_);
  }
}

void Warp::copy_box(const Op& op, int lane, int rank) {
  Memory& memory = launch_.memory;
  bool loads = op.code == Code::copy_box_in;
  const Op& map = *function_[op.operands[loads ? 3 : 4]].definition;
  Place global = memory.place_of(map.operands[0], rank, 0), shared = memory.whole_shared(rank, global.element_bytes);
  Shape box(map.attributes.begin() + 1, map.attributes.end()), origin, sizes, strides{1};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    origin.push_back(integer(op.operands[(loads ? 6 : 5) + axis], lane));
    sizes.push_back(std::max<int64_t>(integer(map.operands[1 + axis], lane), 1));
    if (axis > 0) strides.push_back(integer(map.operands[box.size() + axis], lane));
  }
  int element_bytes = global.element_bytes, chunk = vector_bytes / element_bytes;
  int64_t start = memory.place_of(op.operands[loads ? 0 : 1], rank, 0).address +
                  integer(op.operands[loads ? 1 : 2], lane) * element_bytes;
  bool is_legal = start % 128 == 0 && global.address % vector_bytes == 0 && origin[0] % chunk == 0 &&
                  strides[1] % chunk == 0 && box[1] <= 256;
  if (!is_legal || (!loads && *std::min_element(origin.begin(), origin.end()) < 0))
    fail_at(op.where, "the copy engine cannot take the box ", box, " at ", origin);

  Moment now = queued(op, lane, Queue::box_stores);
  if (loads)
    now = delivery(op, lane, mbarrier(op, op.operands[4], integer(op.operands[5], lane), rank),
                   product(box) * element_bytes);
  if (!loads) last_box_store_ = &op;
  AccessCounts& counts = launch_.seen.counts[&op];
  counts.requests += rank == rank_ ? 1 : 0;
  for (int64_t index = 0; index < product(box); index += chunk) {
    Shape at = origin;
    at[0] += index % box[0];
    at[1] += index / box[0];
    // The engine clips a load to the element, but a store only to 16 bytes.
    auto count = static_cast<int>(std::clamp<int64_t>(sizes[0] - at[0], 0, chunk));
    for (size_t axis = 0; axis < at.size(); ++axis) count = at[axis] >= 0 && at[axis] < sizes[axis] ? count : 0;
    int64_t offset = swizzled_address(start + index * element_bytes, map.attributes[0]) / element_bytes;
    std::array<char, vector_bytes> bytes{};
    if (loads && count > 0) memory.read(now, global, dot_product(at, strides), count, bytes.data());
    loads ? memory.write(now, shared, offset, chunk, bytes.data())
          : memory.read(now, shared, offset, chunk, bytes.data());
    if (!loads && count > 0) memory.write(now, global, dot_product(at, strides), chunk, bytes.data());
    if (count == 0 || rank != rank_) continue;
    counts.bytes += int64_t{count} * element_bytes;
    counts.sectors +=
        index % box[0] == 0 || (global.address + dot_product(at, strides) * element_bytes) % sector_bytes == 0 ? 1 : 0;
  }
}

}  // namespace tegula::simulator
