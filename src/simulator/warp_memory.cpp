// A warp's reads, writes and atomic updates.
#include <cstring>

#include "simulator/counters.h"
#include "simulator/texture_unit.h"
#include "simulator/warp.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {

using namespace ir;

void Warp::access_in_lane(const Op& op, const Access& parts, int lane, const Place& place, int64_t offset) {
  Memory& memory = launch_.memory;
  Moment now = moment(op, lane);
  int size = bytes(parts.data), count = size / place.element_bytes;
  if (op.code == Code::write_dsmem && op.as<WriteDsmem>().mbarrier)
    now = delivery(op, lane, mbarrier(op, op.as<WriteDsmem>().mbarrier, 0, place.number), size);
  Lanes* held = registers(parts.data);
  std::array<uint64_t, 2> words{held[0][lane], size > 8 ? held[1][lane] : 0};
  memory.check_bounds(now.event, place, offset, count);
  if (op.code == Code::read_shifted) {
    int64_t lead = (place.address + offset * place.element_bytes) % size / place.element_bytes;
    memory.check_bounds(now.event, place, offset - lead, lead == 0 ? count : 2 * count);
  } else {
    memory.check_alignment(now.event, place, offset, size);
  }
  if (!parts.writes) {
    memory.read(now, place, offset, count, words.data());
    for (int word = 0; 8 * word < size; ++word) held[word][lane] = words[word];
  } else if (!parts.atomic) {
    memory.write(now, place, offset, count, words.data());
  }
  for (int64_t i = 0; parts.atomic && i < count; ++i) {
    char* element = memory.update(now, place, offset + i);
    uint64_t old = 0, value = 0, expected = parts.expected ? (*registers(parts.expected))[lane] : 0;
    std::memcpy(&old, element, place.element_bytes);
    std::memcpy(&value, reinterpret_cast<char*>(words.data()) + i * place.element_bytes, place.element_bytes);
    value = updated(*parts.atomic, function_.dtype(parts.data), old, value, expected);
    std::memcpy(element, &value, place.element_bytes);
    synchronise_through(element, *parts.atomic);
    if (!op.results.empty()) (*registers(op.result()))[lane] = old;
  }
}

/// Values flow as they really would, so that gathers and loops follow the data, but no argument is changed.
void Warp::dry_access_in_lane(const Access& parts, int lane, const Place& place, int64_t offset) {
  int size = bytes(parts.data);
  bool is_global = place.space == Space::global;
  if (parts.atomic || offset < place.begin || offset > place.end - size / place.element_bytes) return;
  if (is_global && (parts.writes || !launch_.read)) return;
  Lanes* held = registers(parts.data);
  std::array<uint64_t, 2> words{held[0][lane], size > 8 ? held[1][lane] : 0};
  char* address = place.data + offset * place.element_bytes;
  if (parts.writes) return void(std::memcpy(address, words.data(), size));
  if (is_global) launch_.read(place.number, address, size, words.data());
  if (!is_global) std::memcpy(words.data(), address, size);
  for (int word = 0; 8 * word < size; ++word) held[word][lane] = words[word];
}

void Warp::count_updates(const Op& op, const LaneAddresses& addresses, LaneMask lanes) {
  std::set<int64_t> sectors;
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(lanes, lane) || !sectors.insert(addresses[lane] / sector_bytes).second) continue;
    auto [line, is_new] = launch_.updated_lines.try_emplace(addresses[lane] / line_bytes, Launch::LineUpdates{&op});
    line->second.by_cluster[launch_.cluster] += frames_.back().weight;
  }
}

void Warp::access(const Op& op, LaneMask lanes) {
  Access parts(op);
  lanes = where_true(parts.mask, lanes);
  for (int word = 0; !op.results.empty() && 8 * word < bytes(op.result()); ++word) registers(op.result())[word].fill(0);
  if (lanes == 0) return;
  if (!launch_.dry && parts.writes && function_.type(parts.memory).space == Space::global)
    launch_.spins.note(parts.atomic == Atomic::load, launch_.cluster, op.where);
  if (op.code == Code::write_dsmem && launch_.cluster_gate.openings == 0)
    fail_at(op.where, "block ", block(), " writes to the shared memory of a block that may not have started");
  int rank = op.code == Code::write_dsmem ? op.as<WriteDsmem>().rank : rank_;
  LaneAddresses addresses{};
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(lanes, lane)) continue;
    Place place = launch_.memory.place_of(parts.memory, rank, first_thread_ + lane);
    int64_t offset = integer(parts.offsets, lane) + parts.displacement;
    addresses[lane] = static_cast<int64_t>(place.address + static_cast<uint64_t>(offset) * place.element_bytes);
    if (launch_.dry) dry_access_in_lane(parts, lane, place, offset);
    if (!launch_.dry) access_in_lane(op, parts, lane, place, offset);
  }
  if (launch_.dry && parts.atomic && function_.type(parts.memory).space == Space::global)
    count_updates(op, addresses, lanes);
  count(op, function_.type(parts.memory).space, addresses, lanes, bytes(parts.data));
}

void Warp::sample(const Op& op) {
  auto form = op.as<ir::Sample>();
  const ArgumentValue& texture = launch_.arguments.values[argument_number(function_, form.memory).value()];
  for (int lane = 0; lane < warp_size; ++lane) {
    std::vector<float> at;
    for (Value each : form.coordinates) at.push_back(std::bit_cast<float>(word(each, 0, lane)));
    for (int channel = 0; channel < texture.sizes[texture.rank - 1]; ++channel) {
      // In a dry run, the texels may lie where the host cannot read them.
      float value = launch_.dry ? 0 : filtered({texture, function_.dtype(form.memory), channel}, at);
      set_word(op.result(), channel, lane, std::bit_cast<uint32_t>(value));
    }
  }
}

void Warp::count(const Op& op, Space space, const LaneAddresses& addresses, LaneMask lanes, int bytes) {
  launch_.seen.counts[&op] += count_request(space, addresses, lanes, bytes);
  if (!launch_.dry) return;
  auto [first, is_new] = launch_.seen.first_requests.try_emplace(&op, Request{{}, bytes});
  bool loads = space == Space::global && (!is_access(op.code) || !Access(op).writes);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(lanes, lane)) continue;
    if (is_new) first->second.addresses[lane] = addresses[lane];
    for (int64_t byte = addresses[lane]; loads && byte < addresses[lane] + bytes; ++byte)
      launch_.loaded.try_emplace(byte / sector_bytes, &op, 0).first->second.second |= 1U
                                                                                      << floor_mod(byte, sector_bytes);
  }
}

}  // namespace tegula::simulator
