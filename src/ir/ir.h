// One SSA IR with structured regions, from the trace down to the thread program. codes.h lists its operations.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/codes.h"
#include "ir/number.h"
#include "ir/signature.h"
#include "layout/distribution.h"
#include "support/warnings.h"
#include "tegula/error.h"
#include "tegula/types.h"

namespace tegula::ir {

struct Value {
  int id = -1;
  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
  bool operator<(const Value& other) const { return id < other.id; }
};
using Values = std::vector<Value>;

/// Where a value lives. Values from `global` on are the memories that accesses name.
enum class Space : uint8_t { registers, view, global, shared, local, constant };

struct Type {
  DType dtype;
  Shape shape = {};
  Space space = Space::registers;
  bool operator==(const Type&) const = default;
};

/// What holds for every element of an integer or bool value. facts.h derives them.
struct Facts {
  int64_t min = INT64_MIN, max = INT64_MAX;
  /// The bits that can be 1. Its lowest is the value's known divisor.
  int64_t bits = -1;
  /// A scalar that is known to be larger.
  Value below = {};
};

struct Op;

struct Region {
  Values arguments;
  std::vector<Op*> ops;
  Values yields;
  /// For a function's body: the warps that hold its tiles.
  int warps = 0;
};

struct Op {
  Code code;
  Values operands;
  Shape attributes;
  SourceLine where;
  Values results = {};
  std::vector<Region> regions = {};
  /// A message, a format or PTX; or why the compiler added a conversion.
  std::string text = {};

  Value result() const { return results[0]; }
  int axis() const { return static_cast<int>(attributes[0]); }
};

struct ValueInfo {
  Type type;
  /// Null for a region's argument.
  const Op* definition = nullptr;
  Facts facts = {};
  /// A scalar, or a tile computed from scalars and `iota` alone. It needs no distribution: each user works out just
  /// the elements it wants.
  bool recomputable = false;
  /// For a recomputable tile: through how many slices one element is worked out.
  int slice_paths = 0;
  /// For offsets: those of a view, so no two are equal if their tensor is written.
  bool distinct = false;
  /// Set by `infer_layouts` for every other tile.
  std::optional<Distribution> distribution = {};
};

class Function {
 public:
  Function(std::string name, Signature signature) : name(std::move(name)), signature(std::move(signature)) {}
  Function(Function&&) = default;
  Function& operator=(Function&&) = default;

  /// The same function with an empty body, for a pass to fill.
  Function empty_copy() const;

  ValueInfo& operator[](Value value) { return values_[value.id]; }
  const ValueInfo& operator[](Value value) const { return values_[value.id]; }
  const Type& type(Value value) const { return values_[value.id].type; }
  const Shape& shape(Value value) const { return type(value).shape; }
  DType dtype(Value value) const { return type(value).dtype; }
  const Facts& facts(Value value) const { return values_[value.id].facts; }
  /// The operation that defines `value`, if it has this code.
  const Op* defined_by(Value value, Code code) const;
  std::optional<Number> constant(Value value) const;
  /// The distribution of a tile that has one, or of a scalar.
  Distribution distribution(Value value) const;
  int value_count() const { return static_cast<int>(values_.size()); }
  /// Those that hold tiles.
  int threads() const { return body.warps * warp_size; }

  int cluster_size() const { return is_paired ? 2 : blocks; }
  int launched_warps() const { return body.warps + producer_warps; }
  /// Whether it holds long rows, so that its speed depends on how many blocks are resident.
  bool rations_registers() const { return resident_blocks > 0; }

  /// A value with no definition yet, about which only its type is known.
  Value new_value(const Type& type);
  /// Keeps `op` at a fixed address for as long as the function lives.
  Op& own(Op op) { return ops_.emplace_back(std::move(op)); }

  std::string name;
  Signature signature;
  std::vector<SizeGuard> guards;
  std::vector<EqualityGuard> equalities;
  /// For each argument that is one dense row: the fewest elements that the requirements allow it.
  std::map<int64_t, int64_t> least_lengths;
  /// What tracing found. Only the trace itself has them.
  std::vector<Warning> warnings;
  Region body;
  /// In a cluster, over all of which its tiles are spread.
  int blocks = 1;
  /// They come after the others, and only start copies.
  int producer_warps = 0;
  /// Whether each block loops over the grid, so that one on each multiprocessor is enough.
  bool is_persistent = false;
  /// Whether blocks run in clusters of two, each with an index of its own, and share what they both fetch.
  bool is_paired = false;
  /// Whether its warpgroups take turns at the tensor cores.
  bool takes_turns = false;
  /// How many blocks must fit on a multiprocessor, which bounds a thread's registers. 0 leaves that to ptxas.
  int resident_blocks = 0;
  int64_t shared_bytes = 0;

 private:
  std::deque<ValueInfo> values_;
  std::deque<Op> ops_;
};

/// Calls `visit` on each operation, before those inside it.
void walk(const Region& region, const std::function<void(Op&)>& visit);
std::vector<Op*> find_all(const Region& region, Code code);
/// Whether `inner` is `outer`, or lies inside it.
bool holds(const Op& outer, const Op& inner);

/// Whether `op`, or anything inside it, has this effect.
bool has_effect(const Op& op, Effect effect);
/// The operations inside `threads` regions.
std::set<const Op*> thread_level_ops(const Function& function);
/// The function's `grid`, if it declares one.
Op* find_grid(const Function& function);
/// The parts of a `grid`'s attributes: GridOptions, the rows that are visited together, then the axes from fastest to
/// slowest.
inline constexpr int grid_threads = 0, grid_blocks = 1, grid_stages = 2, grid_generic = 3, grid_pairs = 4,
                     grid_ping_pong = 5, grid_group = 6, grid_order = 7;
/// How a memory is shared, if it is a shared buffer.
std::optional<Sharing> sharing_of(const Function& function, Value memory);
/// What ends a loop early, if anything does.
Value stop_condition(const Op& loop);

/// The parts of a `load`, `store` or `atomic`, or of the instructions that they become.
struct Access {
  explicit Access(const Op& op);
  Value memory, offsets, mask;
  bool writes;
  /// What is written, or else what is read.
  Value data;
  std::optional<Atomic> atomic;
};
bool is_access(Code code);

/// The values that stand for one variable of a loop.
struct Carried {
  Value initial, argument, next, result;
};
std::vector<Carried> carried_by(const Op& loop);

}  // namespace tegula::ir
