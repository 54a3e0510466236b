// Adds operations to a function. Pure operations are simplified and shared as they are built, so two expressions
// that simplify alike are the same Value. Passes rely on that to compare addresses and masks.
#pragma once

#include <unordered_map>

#include "ir/ir.h"

namespace tegula::ir {

class Builder {
 public:
  Builder(Function& function, Region& region) : function(function) { enter(region); }

  /// Builds into `region` until `leave`. The operation that will own the region is appended afterwards, and `owner` is
  /// its code. That matters only for a grid: nothing is hoisted out of one, since every block would compute the value
  /// anyway.
  void enter(Region& region, Code owner = Code::loop);
  void leave();
  Region& region() { return *scopes_.back().region; }
  /// A new argument of the current region.
  Value argument(const Type& type);
  /// New index arguments of the current region, with their ranges.
  Value loop_index(const Loop& loop);
  Value grid_index(Value extent);

  /// Appends the operation as it is, neither simplified nor shared.
  Op& append(OpData data, const std::vector<Type>& results = {});
  /// The same for one with a single result, which it returns.
  Value define(OpData data, const Type& type) { return append(std::move(data), {type}).result(); }
  /// The same after `infer_layouts`, for a tile that is held in this layout.
  Value define(OpData data, DType dtype, const Distribution& layout);
  /// The same as `define`, in the outermost region that has the operands, but no further out than `limit`.
  Value define_hoisted(OpData data, const Type& type, int limit);
  /// Appends an operation that gives `result`, which other operations already use.
  void redefine(Value result, OpData data);
  /// For a grid, a loop, `threads` or `produce`. The results are what `body` yields.
  Op& append_with_body(OpData data, Region body);
  Op& append_branch(Value condition, Region then, Region otherwise);
  /// Calls `arm` to build each side and name what it yields. A constant condition builds one side, in line.
  Values branch(Value condition, const std::function<Values(bool taken)>& arm);
  /// A branch with one side and no results.
  void when(Value condition, const std::function<void()>& build);
  /// Puts an existing operation at the end of the current region.
  void keep(Op& op) { region().ops.push_back(&op); }
  /// Appends a pure operation, or reuses an identical one that is in scope.
  Value intern(OpData data, const Type& type);
  /// A pure operation, simplified.
  Value make(OpData data, const Type& type);

  Value constant(DType dtype, Number value) { return intern(Constant{value.bits}, {dtype}); }
  Value integer(int64_t value) { return constant(i64, {value}); }
  Value truth(bool value) { return constant(boolean, {value ? 1 : 0}); }
  Value iota(int64_t extent) { return make(Iota{}, {i64, {extent}}); }
  /// `thread_index` and its like.
  Value index(Code code) { return make({code, Index{}}, {i64}); }
  void fence(Code code) { append({code, Fence{}}); }

  /// An elementwise operation whose type follows from its operands.
  Value apply(Code code, const Values& operands);
  /// The same, with an integer of `a`'s type as the second operand.
  Value apply(Code code, Value a, int64_t b);
  Value add(Value a, Value b) { return apply(Code::add, {a, b}); }
  Value multiply(Value a, Value b) { return apply(Code::multiply, {a, b}); }
  Value both(Value a, Value b) { return apply(Code::bit_and, {a, b}); }
  Value select(Value condition, Value a, Value b) { return apply(Code::select, {condition, a, b}); }
  Value cast(Value value, DType dtype) { return make({Code::cast, Cast{value}}, {dtype, function.shape(value)}); }

  /// A movement with a result of this shape.
  Value move(OpData movement, const Shape& shape);
  Value broadcast(Value value, const Shape& shape) { return move(Broadcast{value}, shape); }
  Value reshape(Value value, const Shape& shape) { return move(Reshape{value}, shape); }
  Value slice(Value value, int axis, int64_t start, int64_t extent);
  /// A scalar or a one-axis tile laid along `axis` of `shape`, and repeated along the others.
  Value along(Value value, int axis, const Shape& shape);

  Value pack(const Values& parts);
  /// `count` elements of a pack; one comes as a scalar.
  Value extract(Value pack, int64_t first, int64_t count = 1);

  /// How many regions deep the current point, or a value's definition, lies.
  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  int depth(Value value) const { return value.id < std::ssize(depths_) ? depths_[value.id] : 0; }
  /// Whether the current point is under no loop, branch or `threads`, so that a block passes it exactly once.
  bool runs_once() const { return depth() == outermost_; }

  Function& function;
  /// The author's line, which new operations get. Line 0 means none.
  SourceLine where{"kernel", 0};
  /// Builds each recomputable value and each mask in the outermost region that has its operands.
  bool hoists = false;
  /// The same for every pure operation.
  bool hoists_all = false;
  /// Neither goes further out than this depth.
  int least_depth = 0;

 private:
  struct Scope {
    Region* region;
    std::unordered_multimap<size_t, const Op*> pure_ops;
  };

  Op& append_at(int depth, OpData data, const std::vector<Type>& results);
  Value new_value(const Type& type, int depth);
  std::vector<Type> types_of(const Values& values) const;
  bool is_recomputable(const OpData& data) const;
  int depth_of_operands(const OpData& data) const;

  std::vector<Scope> scopes_;
  std::vector<int> depths_;
  /// The outermost depth to which values are hoisted: 1 inside the grid, and otherwise 0.
  int outermost_ = 0;
};

/// The type that an elementwise operation, other than a cast, gives for these operands.
Type elementwise_type(const Function& function, Code code, const Values& operands);

/// A value as base + offset. The base of a constant is null.
struct Sum {
  Value base;
  int64_t offset = 0;
};
Sum split_offset(const Function& function, Value value);

/// Rebuilds each region in place. `visit` sees each operation, after its regions, and must `keep` those that stay.
void edit_in_place(Function& function, const std::function<void(Builder&, Op&)>& visit);

}  // namespace tegula::ir
