#include "simulator/memory.h"

#include <algorithm>
#include <cstring>

#include "ir/parameters.h"
#include "ir/printer.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::simulator {
namespace {

using namespace ir;

const char* verb(const Event& event) {
  return is_atomic(*event.op) ? "updates" : effect_of(event.op->code) == Effect::writes ? "writes" : "reads";
}

}  // namespace

bool is_atomic(const Op& op) {
  return op.code == Code::update || (op.code == Code::tma_store && op.as<TmaStore>().adds);
}

Memory::Memory(const Function& function, const Arguments& arguments)
    : function_(function),
      arguments_(arguments),
      shared_(function.cluster_size(), std::vector<char>(function.schedule.shared_bytes)) {
  bool has_fences = !find_all(function.body, Code::acquire_fence).empty();
  for (int argument = 0; argument < std::ssize(arguments.values); ++argument) {
    if (writes_argument(function, argument)) global_histories_.try_emplace(argument, has_fences);
  }
  walk(function.body, [&](const Op& op) {
    if (!is_buffer(op.code)) return;
    const Type& type = function.type(op.result());
    int bytes = size_of(type.dtype);
    if (op.code == Code::shared_buffer) return void(shared_granule_ = std::min(shared_granule_, bytes));
    Buffer& buffer = buffers_[op.result()];
    buffer.bytes.resize(type.shape[0] * bytes * (op.code == Code::local_buffer ? function.threads() : 1));
    if (op.code != Code::constant_buffer) return;
    Shape elements = op.as<ConstantBuffer>().bits;
    for (size_t i = 0; i < elements.size(); ++i) write_number(&buffer.bytes[i * bytes], type.dtype, {elements[i]});
  });
}

void Memory::start_cluster() {
  shared_histories_ = std::vector<History>(function_.cluster_size());
  for (auto& [value, buffer] : buffers_)
    buffer.initialised.assign(buffer.bytes.size(), function_.type(value).space == Space::constant ? 1 : 0);
}

Place Memory::place_of(Value memory, int rank, int thread) {
  const Op& op = *function_[memory].definition;
  const Type& type = function_.type(memory);
  int bytes = size_of(type.dtype);
  if (type.space == Space::global) {
    int number = op.as<Argument>().argument;
    const ArgumentValue& argument = arguments_.values[number];
    return {type.space,
            number,
            argument.data,
            bytes,
            argument.begin,
            argument.end,
            reinterpret_cast<int64_t>(argument.data),
            argument.initialised};
  }
  if (type.space == Space::shared) {
    int64_t offset = op.as<SharedBuffer>().offset;
    return {type.space, rank, &shared_[rank][offset], bytes, 0, type.shape[0], offset};
  }
  Buffer& buffer = buffers_.at(memory);
  int64_t start = type.space == Space::local ? thread * type.shape[0] * bytes : 0;
  return {type.space, rank, &buffer.bytes[start], bytes, 0, type.shape[0], 0, &buffer.initialised[start]};
}

Place Memory::whole_shared(int rank, int element_bytes) {
  return {
      Space::shared, rank, shared_[rank].data(), element_bytes, 0, function_.schedule.shared_bytes / element_bytes, 0};
}

std::string Memory::describe_thread(const Event& event) const {
  return cat("thread ", event.thread, " of block ", event.cluster * function_.cluster_size() + event.rank);
}

std::string Memory::describe(const Event& event, const Place& place, int64_t offset) const {
  return cat(event.op->where, ": ", describe_thread(event), ' ', verb(event), " element ", offset, " of ",
             place.space == Space::global ? cat("argument ", place.number + 1) : cat("a ", place.space, " buffer"));
}

void Memory::check_bounds(const Event& event, const Place& place, int64_t offset, int64_t count) const {
  if (offset >= place.begin && offset <= place.end - count) return;
  fail(describe(event, place, offset), count > 1 ? cat(" and the next ", count - 1) : "",
       ", out of bounds: its elements lie from ", place.begin, " up to ", place.end);
}

void Memory::check_alignment(const Event& event, const Place& place, int64_t offset, int bytes) const {
  if ((place.address + offset * place.element_bytes) % bytes == 0) return;
  fail(describe(event, place, offset), ", misaligned for an access of ", bytes, " bytes");
}

void Memory::check_history(const Moment& now, const Place& place, int64_t offset, const char* written) {
  int64_t position = offset * place.element_bytes;
  bool changes = written != nullptr && std::memcmp(place.data + position, written, place.element_bytes) != 0;
  // A bulk reduce only reads its shared memory.
  bool is_update = now.event.op->code == Code::update || (place.space == Space::global && is_atomic(*now.event.op));
  bool is_initialised = true;
  auto visit = [&](History& history, int64_t cell) {
    const Event* other = is_update            ? history.update(cell, now)
                         : written != nullptr ? history.write(cell, now, changes)
                                              : history.read(cell, now);
    if (other == nullptr) return;
    fail(describe(now.event, place, offset), " in a race with ", other->op->where, ", where ", describe_thread(*other),
         ' ', verb(*other),
         other->cluster == now.event.cluster
             ? " it with no barrier or wait in between"
             : " it; blocks run in any order, unless a release_fence, an atomic and an acquire_fence come between");
  };
  for (int byte = 0; place.space == Space::shared && byte < place.element_bytes; byte += shared_granule_) {
    int64_t cell = (place.address + position + byte) / shared_granule_;
    visit(shared_histories_[place.number], cell);
    const Event& last = shared_histories_[place.number].last_write(cell);
    is_initialised = is_initialised && last.op != nullptr;
    if (now.fences == 0 || last.op == nullptr || !is_access(last.op->code) ||
        (*now.clock)[last.agent + now.fences] >= last.time)
      continue;
    fail(describe(now.event, place, offset), " with no proxy fence since the write at ", last.op->where);
  }
  if (place.space == Space::global && global_histories_.contains(place.number))
    visit(global_histories_[place.number], offset);
  if (place.initialised != nullptr) {
    uint8_t* flags = place.initialised + position;
    if (written != nullptr) std::fill_n(flags, place.element_bytes, 1);
    is_initialised = std::find(flags, flags + place.element_bytes, 0) == flags + place.element_bytes;
  }
  if (!is_initialised && uninitialised_read_.empty())
    uninitialised_read_ = describe(now.event, place, offset) + ", which is uninitialised";
}

void Memory::check_reads() const {
  if (!uninitialised_read_.empty()) fail(uninitialised_read_);
}

void Memory::read(const Moment& now, const Place& place, int64_t offset, int count, void* to) {
  check_bounds(now.event, place, offset, count);
  for (int i = 0; i < count; ++i) check_history(now, place, offset + i, nullptr);
  std::memcpy(to, place.data + offset * place.element_bytes, size_t{1} * count * place.element_bytes);
}

void Memory::write(const Moment& now, const Place& place, int64_t offset, int count, const void* from) {
  check_bounds(now.event, place, offset, count);
  for (int64_t i = 0; i < count; ++i)
    check_history(now, place, offset + i, static_cast<const char*>(from) + i * place.element_bytes);
  std::memcpy(place.data + offset * place.element_bytes, from, size_t{1} * count * place.element_bytes);
}

char* Memory::update(const Moment& now, const Place& place, int64_t offset) {
  check_bounds(now.event, place, offset, 1);
  check_history(now, place, offset, nullptr);
  return place.data + offset * place.element_bytes;
}

}  // namespace tegula::simulator
