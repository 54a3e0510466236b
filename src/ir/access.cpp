#include "ir/access.h"

#include "support/numbers.h"

namespace tegula::ir {
namespace {

/// Takes whichever of the fields this form has.
template <IsForm Form>
bool read_access(const Op& op, Access& access) {
  if (!has_form<Form>(op.code)) return false;
  auto form = op.as<Form>();
  access.memory = form.memory;
  access.offsets = form.offsets;
  access.mask = form.mask;
  if constexpr (requires { form.data; }) access.data = form.data;
  if constexpr (requires { form.kind; }) {
    access.atomic = form.kind;
    access.expected = form.expected;
  }
  if constexpr (requires { form.adds; }) {
    if (form.adds) access.atomic = Atomic::add;
  }
  if constexpr (requires { form.tma; }) access.tma = form.tma;
  if constexpr (requires { form.part; }) {
    access.part = form.part;
    access.overlap = form.overlap;
  }
  if constexpr (requires { form.displacement; }) {
    access.displacement = form.displacement;
    access.number = form.number;
  }
  return true;
}

}  // namespace

Access::Access(const Op& op) : writes(effect_of(op.code) == Effect::writes) {
  bool is_known = read_access<Load>(op, *this) || read_access<AsyncLoad>(op, *this) || read_access<Store>(op, *this) ||
                  read_access<AtomicUpdate>(op, *this) || read_access<CopyOut>(op, *this) ||
                  read_access<Read>(op, *this) || read_access<Write>(op, *this) || read_access<WriteDsmem>(op, *this) ||
                  read_access<Update>(op, *this);
  ensure(is_known, "this operation is no access");
  if (!writes) data = op.result();
}

Value accessed_memory(const Op& op) {
  ensure(effect_of(op.code) == Effect::reads || effect_of(op.code) == Effect::writes, "it names no memory");
  return op.operands.front();
}

bool is_memory(Space space) {
  return space == Space::global || space == Space::shared || space == Space::local || space == Space::constant;
}

Value underlying_memory(const Function& function, Value memory) {
  if (auto view = function.match<TransposedTile>(memory)) return underlying_memory(function, view->tile);
  std::optional<SharedTile> tile = function.match<SharedTile>(memory);
  return tile ? tile->buffer : memory;
}

std::optional<Sharing> sharing_of(const Function& function, Value memory) {
  std::optional<SharedBuffer> buffer = function.match<SharedBuffer>(underlying_memory(function, memory));
  return buffer ? std::optional(buffer->sharing) : std::nullopt;
}

std::optional<int> argument_number(const Function& function, Value memory) {
  std::optional<Argument> tensor = function.match<Argument>(memory, Code::memory);
  return tensor ? std::optional(tensor->argument) : std::nullopt;
}

std::optional<Code> combiner_of(Atomic kind) {
  switch (kind) {
    case Atomic::add: return Code::add;
    case Atomic::min: return Code::min;
    case Atomic::max: return Code::max;
    case Atomic::bit_and: return Code::bit_and;
    case Atomic::bit_or: return Code::bit_or;
    case Atomic::bit_xor: return Code::bit_xor;
    case Atomic::load:
    case Atomic::store:
    case Atomic::exchange:
    case Atomic::compare_exchange: break;
  }
  return std::nullopt;
}

int most_bytes_loaded(const Function& function, const Region& region) {
  int here = 0, inside = 0;
  for (const Op* op : region.ops) {
    if (has_form<Read>(op->code) && function.type(op->as<Read>().memory).space == Space::global)
      here += static_cast<int>(product(function.shape(op->result()))) * size_of(function.dtype(op->result()));
    for (const Region& inner : op->regions) inside = std::max(inside, most_bytes_loaded(function, inner));
  }
  return std::max(here, inside);
}

}  // namespace tegula::ir
