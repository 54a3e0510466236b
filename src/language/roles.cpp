// The producer's code is recorded first and the consumers' after it, which is right if a ring can hold any number of
// stages. `specialise_warps` then moves the producer's into warps of its own, as it does for the compiler's rings.
//
// Each ring counts its puts, takes and releases. The checks of those counts are `expect`s, which cost a GPU nothing.
#include "tegula/roles.h"

#include "language/trace.h"
#include "support/text.h"
#include "tegula/elementwise.h"

namespace tegula {
namespace {

using detail::RingState;
using detail::Role;
using detail::Trace;
using ir::Code;

RingState& state_of(Trace& trace, uint32_t serial, size_t number, Role role, const char* function) {
  if (serial != trace.serial()) fail_at(trace.where(), "this ring belongs to another trace");
  if (trace.role != role || trace.in_threads()) {
    fail_at(trace.where(), function, " is for ", role == Role::producer ? "the producer" : "the consumers",
            " of roles(), outside threads()");
  }
  return trace.rings[number];
}

void expect(Trace& trace, const Tile& holds, const std::string& message) {
  trace.append(ir::Expect{.condition = trace.read(holds), .message = message});
}

void check_producer(const ir::Region& recorded, size_t first) {
  for (size_t i = first; i < recorded.ops.size(); ++i) {
    walk(*recorded.ops[i], [](const ir::Op& op) {
      if (effect_of(op.code) == ir::Effect::writes || op.code == Code::dot || op.code == Code::threads)
        fail_at(op.where, "a producer only works out indices and puts windows into rings; leave this to the consumers");
    });
  }
}

}  // namespace

Ring::Ring(int stages, SourceLine where) : trace_(Trace::at(where).serial()), number_(Trace::at(where).rings.size()) {
  constexpr int most_stages = 64;
  Trace::OnOneLine trace({0, where});
  if (stages < 1 || stages > most_stages) fail_at(where, "a ring has from 1 to ", most_stages, " stages, not ", stages);
  if (trace->grid() == nullptr || trace->depth() > 0)
    fail_at(where, "a ring is declared after grid, and outside any range or when");
  Tile zero = zeros({}, i64);
  trace->rings.push_back({trace->emit(ir::DeclareRing{stages}, ir::ring_type), stages, zero, zero, zero, where, where});
}

void Ring::put(const std::vector<Window>& windows, SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  RingState& ring = state_of(*trace, trace_, number_, Role::producer, "put");
  ir::Put put{ring.ring, {}};
  std::vector<ir::Type> types;
  for (const Window& window : windows) {
    if (window.shape().size() != 2 || window.dtype() == boolean)
      fail_at(where, "put takes windows of numbers with two axes, not ", describe(window.dtype(), window.shape()));
    put.tiles.push_back(trace->read(load(window).fill(0)));
    types.push_back({window.dtype(), window.shape()});
  }
  if (types.empty()) fail_at(where, "put takes one window or more");
  if (!ring.tiles.empty() && types != ring.tiles)
    fail_at(where, "each put on a ring takes the same shapes and types, and these differ from those at ",
            ring.last_put);
  ring.tiles = types;
  ring.last_put = where;
  trace->append(put);
  ring.puts += 1;
}

std::vector<Tile> Ring::take(SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  RingState& ring = state_of(*trace, trace_, number_, Role::consumers, "take");
  if (ring.tiles.empty()) fail_at(where, "deadlock: the producer puts nothing into this ring");
  expect(*trace, ring.takes < ring.puts, "deadlock: this take waits for a stage that the producer never puts");
  expect(*trace, ring.takes - ring.releases < ring.stages,
         "deadlock: this take waits for a stage, but the consumers hold all of them; a release is missing");
  ring.takes += 1;
  ring.last_take = where;
  ir::Value stage = trace->emit(ir::Take{ring.ring}, {i64});
  std::vector<Tile> tiles;
  for (const ir::Type& type : ring.tiles)
    tiles.push_back(trace->wrap(trace->emit(ir::Slot{stage, static_cast<int>(tiles.size())}, type)));
  return tiles;
}

std::vector<Tile> Ring::take_exactly(int count, SourceLine where) const {
  std::vector<Tile> tiles = take(where);
  if (std::ssize(tiles) != count) fail_at(where, "a stage of this ring holds ", tiles.size(), " tiles, not ", count);
  return tiles;
}

void Ring::release(SourceLine where) const {
  Trace::OnOneLine trace({0, where});
  RingState& ring = state_of(*trace, trace_, number_, Role::consumers, "release");
  expect(*trace, ring.releases < ring.takes, "this release has no stage that was taken");
  ring.releases += 1;
  trace->append(ir::Release{ring.ring, trace->truth(true)});
}

void roles(const std::function<void()>& producer, const std::function<void()>& consumers, SourceLine where) {
  Trace& trace = Trace::at(where);
  if (trace.grid() == nullptr || trace.depth() > 0 || trace.role != Role::none)
    fail_at(where, "roles() stands after grid, and outside any range, when or other roles()");
  size_t first = trace.grid()->body().ops.size();
  trace.role = Role::producer;
  producer();
  check_producer(trace.grid()->body(), first);
  trace.role = Role::consumers;
  consumers();
  trace.role = Role::none;
  for (const RingState& ring : trace.rings) {
    auto check = [&](SourceLine line, const Tile& a, const Tile& b, const char* message) {
      Trace::OnOneLine on_line({0, line});
      expect(trace, a == b, message);
    };
    check(ring.last_take, ring.releases, ring.takes,
          "a release is missing: the consumers end while they hold a stage that they took here");
    check(ring.last_put, ring.takes, ring.puts,
          "the consumers end without taking every stage that the producer puts here");
  }
}

}  // namespace tegula
