// One SSA IR with structured regions, from the trace down to the thread program. operations.def lists its operations,
// forms.h names their operands, and printer.h shows what it looks like as text.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/forms.h"
#include "ir/number.h"
#include "ir/signature.h"
#include "support/text.h"
#include "support/warnings.h"

namespace tegula::ir {

/// Where a value lives.
TEGULA_NAMED_ENUM(Space, registers,
                  /// Places in memory, in a trace.
                  view,
                  /// What TMA is told about a tensor.
                  descriptor,
                  /// A queue of stages: see async_forms.h.
                  ring,
                  /// The memories that accesses name.
                  global, shared, local, constant)

struct Type {
  DType dtype;
  Shape shape = {};
  Space space = Space::registers;
  bool operator==(const Type&) const = default;
};
inline const Type descriptor_type{boolean, {}, Space::descriptor}, ring_type{boolean, {}, Space::ring};

/// The range and the known bits of every element of an integer or bool value. ranges.h derives them.
struct KnownRange {
  int64_t min = INT64_MIN, max = INT64_MAX;
  /// The bits that can be 1. The lowest of them is a known divisor of the value.
  int64_t bits = -1;
  /// A scalar that is known to be larger, such as the end of the loop whose index this is.
  Value below = {};
};

struct Op;

struct Region {
  Values arguments;
  std::vector<Op*> ops;
  Values yields;
  /// The warps that run it, and over which its tiles are spread. A count of 0 means those of the region around it; in
  /// a function's body it means that they are not chosen yet.
  int warps = 0, first_warp = 0;
};

/// What an operation does, apart from its place in a function. Any form converts to one.
struct OpData {
  OpData(Code code, Values operands, Attributes attributes = {})
      : code(code), operands(std::move(operands)), attributes(std::move(attributes)) {}
  template <IsForm Form>
  OpData(Code code, const Form& form) : code(code) {
    ensure(has_form<Form>(code), "an operation is built with another's form");
    encode(form, operands, attributes);
  }
  template <IsForm Form>
  OpData(const Form& form) : OpData(only_code_with_form<Form>(), form) {}

  template <IsForm Form>
  Form as() const {
    ensure(has_form<Form>(code), "an operation is read with another's form");
    return decode<Form>(operands, attributes);
  }
  /// Calls `change` on its form, and keeps the result.
  template <IsForm Form, class Change>
  void edit(const Change& change) {
    Form form = as<Form>();
    change(form);
    *this = OpData(code, form);
  }
  /// The same operation on other operands.
  OpData with(Values others) const { return {code, std::move(others), attributes}; }
  bool operator==(const OpData&) const = default;

  Code code;
  /// For code that treats all operands alike. To get a particular operand, use `as`.
  Values operands;
  Attributes attributes;
};

struct Op : OpData {
  Op(OpData data, SourceLine where, Values results = {})
      : OpData(std::move(data)), where(where), results(std::move(results)) {}

  Value result() const { return results.front(); }
  /// Of a grid, a loop, `threads` or `produce`.
  Region& body() { return regions.front(); }
  const Region& body() const { return regions.front(); }
  /// Of a branch.
  const Region& arm(bool taken) const { return taken ? regions.front() : regions.back(); }
  /// Makes it another operation with the same results, so that their users need no change.
  void become(OpData data) { static_cast<OpData&>(*this) = std::move(data); }

  SourceLine where;
  Values results;
  std::vector<Region> regions;
};

struct ValueInfo {
  Type type;
  /// Null for a region's argument.
  const Op* definition = nullptr;
  KnownRange range = {};
  /// A scalar, or a tile computed from scalars, `iota` and `lookup` alone. It needs no layout: each user works out
  /// just the elements that it wants.
  bool recomputable = false;
  /// For a recomputable tile: how many slices the work of computing one element passes through.
  int slice_paths = 0;
  /// For a tile of offsets: they come from a window, so no two are equal, provided that the kernel writes the tensor.
  bool distinct = false;
  /// The layout, which `infer_layouts` gives to every tile in registers that is not recomputable.
  std::optional<Distribution> distribution = {};
};

/// What the passes have decided about the launch.
struct Schedule {
  /// The number of blocks in a cluster over which each tile is spread.
  int blocks = 1;
  /// How many indices of the grid share a block, with one warp each: see `few_indices`.
  int packed_indices = 1;
  /// With warp specialisation: the warps that only start loads. They come after the consumers.
  int producer_warps = 0;
  /// Whether each block loops over the grid, so that `persistent_blocks` on each multiprocessor are enough.
  bool is_persistent = false;
  int persistent_blocks = 1;
  /// Whether blocks run in clusters of two, each with an index of its own, and multicast the tiles that both load.
  bool multicasts = false;
  /// The grid's axis along which the two are neighbours.
  int paired_axis = 0;
  /// Whether the consumer warpgroups ping-pong, so that one uses the tensor cores while another does its other work.
  bool ping_pong = false;
  /// How many blocks must fit on a multiprocessor, which caps a thread's registers. 0 leaves that to ptxas.
  int resident_blocks = 0;
  /// Whether ptxas is told that one resident block is enough, so that it takes as many registers as it can use.
  bool frees_registers = false;
  /// Whether a loop issues the loads of several iterations at once, which ptxas must not move down to their uses.
  bool batches_loads = false;
  /// Whether a block may start before the stream's last kernel has ended, and so must `await_last_kernel`.
  bool launches_early = false;
  /// Whether the passes must do without all the shared memory that they can, since their first choice did not fit.
  bool is_frugal = false;
  int64_t shared_bytes = 0;
  TEGULA_FIELDS(blocks, packed_indices, producer_warps, is_persistent, persistent_blocks, multicasts, paired_axis,
                ping_pong, resident_blocks, frees_registers, batches_loads, launches_early, is_frugal, shared_bytes)
};

/// What a pass did not do at one of the author's lines, and why. The report shows it.
struct Remark {
  SourceLine where;
  std::string text;
  /// The pass that made the remark. The pass pipeline fills it in.
  std::string pass = {};
};

/// All of a function but its operations and values.
struct FunctionHeader {
  std::string name;
  Signature signature;
  std::vector<SizeGuard> guards = {};
  std::vector<EqualityGuard> equalities = {};
  std::vector<CapacityGuard> capacities = {};
  /// For each argument that is one dense row: the fewest elements that the requirements allow it.
  std::map<int, int64_t> least_lengths = {};
  Schedule schedule = {};
  std::vector<Warning> warnings = {};
  std::vector<Remark> remarks = {};
  /// Whether it is another kernel's gradient.
  bool is_derived = false;
};

class Function : public FunctionHeader {
 public:
  Function(std::string name, Signature signature) : FunctionHeader{std::move(name), std::move(signature)} {}
  Function(Function&&) = default;
  Function& operator=(Function&&) = default;

  /// The same function with an empty body, for a pass to fill.
  Function empty_copy() const;
  Function clone() const;

  ValueInfo& operator[](Value value) { return values_[value.id]; }
  const ValueInfo& operator[](Value value) const { return values_[value.id]; }
  const Type& type(Value value) const { return values_[value.id].type; }
  const Shape& shape(Value value) const { return type(value).shape; }
  DType dtype(Value value) const { return type(value).dtype; }
  const KnownRange& range(Value value) const { return values_[value.id].range; }
  /// The layout of a tile that has one, or of a scalar.
  Distribution distribution(Value value) const;
  int value_count() const { return static_cast<int>(values_.size()); }

  /// The operation that defines `value`, if it has this code.
  const Op* defined_by(Value value, Code code) const;
  /// Its form: `if (auto sum = function.match<Binary>(value, Code::add)) ...`
  template <IsForm Form>
  std::optional<Form> match(Value value, Code code = only_code_with_form<Form>()) const {
    const Op* op = defined_by(value, code);
    return op != nullptr ? std::optional(op->as<Form>()) : std::nullopt;
  }
  /// The same, where it must have this form.
  template <IsForm Form>
  Form definition(Value value) const {
    const Op* op = (*this)[value].definition;
    if (op == nullptr) internal_error("a region's argument has no definition");
    return op->as<Form>();
  }
  std::optional<Number> constant(Value value) const;

  /// The threads that hold tiles, which leaves out the producer warps.
  int threads() const { return body.warps * warp_size; }
  int launched_warps() const { return body.warps + schedule.producer_warps; }
  int cluster_size() const { return schedule.multicasts ? 2 : schedule.blocks; }
  /// A kernel that reduces long rows has a cap, since its speed depends on occupancy.
  bool has_register_cap() const { return schedule.resident_blocks > 0; }

  /// A value with no definition yet, about which only its type is known.
  Value new_value(const Type& type);
  /// Keeps `op` at a fixed address for as long as the function lives.
  Op& own(Op op) { return ops_.emplace_back(std::move(op)); }

  /// Says what the running pass did not do, and why. An unrolled loop gets each remark only once.
  template <class... Parts>
  void remark(SourceLine where, const Parts&... parts) {
    add_remark({where, cat(parts...)});
  }
  void add_remark(const Remark& remark);

  Region body;

 private:
  void adopt_copies(Region& region);

  std::deque<ValueInfo> values_;
  std::deque<Op> ops_;
};

/// Calls `visit` on each operation, before those inside it.
void walk(const Region& region, const std::function<void(Op&)>& visit);
/// The same for `outer` and the operations inside it.
void walk(Op& outer, const std::function<void(Op&)>& visit);
std::vector<Op*> find_all(const Region& region, Code code);
/// Whether `inner` is `outer`, or lies inside it.
bool encloses(const Op& outer, const Op& inner);
/// Whether `op`, or anything inside it, has this effect.
bool has_effect(const Op& op, Effect effect);

}  // namespace tegula::ir
