#include "simulator/memory.h"

#include <algorithm>
#include <cstring>

#include "ir/parameters.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

using namespace ir;

constexpr int bank_count = 32, word_bytes = 4;

const char* verb(const Event& event) {
  return event.op->code == Code::update ? "updates" : event.op->code == Code::write ? "writes" : "reads";
}

int64_t count_distinct(std::vector<int64_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return std::ssize(values);
}

/// Shared memory serves 128 bytes a pass, one word from each bank, so the lanes of a wide access take turns.
int64_t count_bank_conflicts(const std::array<int64_t, warp_size>& addresses, LaneMask lanes, int bytes) {
  int64_t conflicts = 0;
  int turn = std::min(warp_size, bank_count * word_bytes / bytes);
  for (int first = 0; first < warp_size; first += turn) {
    std::array<std::vector<int64_t>, bank_count> words_by_bank;
    for (int lane = first; lane < first + turn; ++lane) {
      for (int byte = 0; has_lane(lanes, lane) && byte < bytes; byte += word_bytes) {
        int64_t word = (addresses[lane] + byte) / word_bytes;
        words_by_bank[floor_mod(word, bank_count)].push_back(word);
      }
    }
    int64_t passes = 1;
    for (std::vector<int64_t>& words : words_by_bank) passes = std::max(passes, count_distinct(words));
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace

Memory::Memory(const Function& function, const Arguments& arguments, bool dry)
    : function_(function), arguments_(arguments), dry_(dry), shared_(ceil_div(function.shared_bytes, vector_bytes)) {
  for (int argument = 0; argument < std::ssize(arguments.values); ++argument) {
    if (writes_argument(function, argument)) global_histories_[argument];
  }
  walk(function.body, [&](const Op& op) {
    if (op.code == Code::shared_buffer)
      shared_granule_ = std::min(shared_granule_, size_of(function.dtype(op.result())));
  });
}

void Memory::start_block() { shared_history_ = {}; }

Memory::Place Memory::place_of(Value memory) {
  const Op& op = *function_[memory].definition;
  const Type& type = function_.type(memory);
  if (op.code == Code::shared_buffer) {
    return {-1, shared_[0].data() + op.attributes[0], size_of(type.dtype), 0, product(type.shape)};
  }
  const ArgumentValue& argument = arguments_.values[op.attributes[0]];
  return {static_cast<int>(op.attributes[0]), argument.data, argument.element_bytes, argument.begin, argument.end};
}

std::string Memory::describe(const Event& event, const Place& place, int64_t offset) {
  return cat(event.op->where, ": thread ", event.thread, " of block ", event.block, ' ', verb(event), " element ",
             offset, " of ", place.argument < 0 ? "a shared buffer" : cat("argument ", place.argument + 1));
}

void Memory::count(const Request& request, const Place& place, int bytes) {
  std::array<int64_t, warp_size> addresses{};
  std::vector<int64_t> starts, sectors;
  auto base =
      reinterpret_cast<uint64_t>(place.data) - (place.argument < 0 ? reinterpret_cast<uint64_t>(shared_.data()) : 0);
  for (int lane = 0; lane < warp_size; ++lane) {
    if (!has_lane(request.lanes, lane)) continue;
    addresses[lane] = static_cast<int64_t>(base + static_cast<uint64_t>(request.offsets[lane]) * place.element_bytes);
    starts.push_back(addresses[lane]);
    sectors.push_back(addresses[lane] / sector_bytes);
  }
  AccessCounts& total = counts[request.event.op];
  ++total.requests;
  total.bytes += count_distinct(starts) * bytes;
  if (place.argument >= 0) total.sectors += count_distinct(sectors);
  if (place.argument < 0) total.bank_conflicts += count_bank_conflicts(addresses, request.lanes, bytes);
}

void Memory::check_address(const Event& event, const Place& place, int64_t offset, int bytes) const {
  if (offset < place.begin || offset > place.end - bytes / place.element_bytes) {
    fail(describe(event, place, offset), ", out of bounds: its elements lie from ", place.begin, " up to ", place.end);
  }
  const char* address = place.data + offset * place.element_bytes;
  if ((place.argument < 0 ? address - shared_[0].data() : reinterpret_cast<intptr_t>(address)) % bytes != 0) {
    fail(describe(event, place, offset), ", misaligned for an access of ", bytes, " bytes");
  }
}

/// For one element. `written` is its new value, or null for a read or an update.
void Memory::check_history(const Event& event, const Place& place, int64_t offset, const char* written) {
  const char* address = place.data + offset * place.element_bytes;
  bool changes = written != nullptr && std::memcmp(address, written, place.element_bytes) != 0, is_initialised = true;
  auto visit = [&](History& history, int64_t cell) {
    std::optional<Event> other = event.op->code == Code::update ? history.update(cell, event)
                                 : written != nullptr           ? history.write(cell, event, changes)
                                                                : history.read(cell, event);
    if (!other) return;
    fail(describe(event, place, offset), " in a race with ", other->op->where, ", where thread ", other->thread,
         " of block ", other->block, ' ', verb(*other),
         other->block == event.block ? " it with no barrier in between" : " it; blocks run in any order");
  };
  if (place.argument < 0) {
    for (int byte = 0; byte < place.element_bytes; byte += shared_granule_) {
      int64_t cell = (address + byte - shared_[0].data()) / shared_granule_;
      visit(shared_history_, cell);
      is_initialised = is_initialised && shared_history_.was_written(cell);
    }
  } else {
    if (auto history = global_histories_.find(place.argument); history != global_histories_.end())
      visit(history->second, offset);
    if (uint8_t* flags = arguments_.values[place.argument].initialised) {
      flags += offset * place.element_bytes;
      if (written != nullptr) std::fill_n(flags, place.element_bytes, 1);
      is_initialised = std::find(flags, flags + place.element_bytes, 0) == flags + place.element_bytes;
    }
  }
  if (!is_initialised && uninitialised_read_.empty())
    uninitialised_read_ = describe(event, place, offset) + ", which is uninitialised";
}

void Memory::check_reads() const {
  if (!uninitialised_read_.empty()) fail(uninitialised_read_);
}

void Memory::update(const Request& request, int lane, char* element, const char* operand) const {
  const Op& op = *request.event.op;
  DType dtype = function_.dtype(Access(op).data);
  uint64_t old = 0, value = 0;
  std::memcpy(&old, element, size_of(dtype));
  std::memcpy(&value, operand, size_of(dtype));
  value = updated(static_cast<Atomic>(op.attributes.back()), dtype, old, value,
                  request.expected != nullptr ? (*request.expected)[lane] : 0);
  std::memcpy(element, &value, size_of(dtype));
  if (request.old != nullptr) (*request.old)[lane] = old;
}

void Memory::serve(const Request& request) {
  Access access(*request.event.op);
  Place place = place_of(access.memory);
  int bytes = static_cast<int>(product(function_.shape(access.data))) * place.element_bytes;
  if (request.lanes != 0) count(request, place, bytes);
  for (int lane = 0; lane < warp_size; ++lane) {
    std::array<uint64_t, 2> words{};
    if (access.writes) words = {request.data[0][lane], bytes > 8 ? request.data[1][lane] : 0};
    if (has_lane(request.lanes, lane) && !dry_) {
      Event event = request.event;
      event.thread += lane;
      int64_t offset = request.offsets[lane];
      check_address(event, place, offset, bytes);
      auto* held = reinterpret_cast<char*>(words.data());
      char* address = place.data + offset * place.element_bytes;
      for (int byte = 0; byte < bytes; byte += place.element_bytes) {
        check_history(event, place, offset++, access.writes && !access.atomic ? held + byte : nullptr);
        if (access.atomic) update(request, lane, address + byte, held + byte);
      }
      if (!access.atomic) std::memcpy(access.writes ? address : held, access.writes ? held : address, bytes);
    }
    for (int word = 0; !access.writes && 8 * word < bytes; ++word) request.data[word][lane] = words[word];
  }
}

}  // namespace tegula::simulator
