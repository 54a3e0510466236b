// Records one kernel as IR. Its values never change, and its loops and branches name what they carry. It knows nothing
// of a host language's variables: trace.h builds C++'s on top of it.
//
//   Value index = recorder.begin_loop(begin, end, 1), total = recorder.carry(zero);
//   Value next = recorder.apply(Code::add, {total, index});
//   Value result = recorder.end_loop({{total, next}}).front();
//
// An author's mistake is an Error at the current line.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "ir/builder.h"

namespace tegula::detail {

/// A tensor, as far as the author has narrowed, indexed and permuted it.
struct TensorValue {
  DType dtype;
  /// The coordinates are those of the tensor's first element.
  ir::View view;
  /// For each of the axes that the author sees.
  ir::Values sizes;

  /// A whole memory, whose axes have these sizes and strides.
  static TensorValue of(DType dtype, ir::Value memory, ir::Value zero, const ir::Values& sizes,
                        const ir::Values& strides);
  /// The place in the view's lists of an axis that the author sees.
  size_t place_of(int axis) const { return static_cast<size_t>(view.axes[axis]); }
};

class Recorder;
/// The offset in its memory of the tensor's first element.
ir::Value first_offset(Recorder& recorder, const TensorValue& tensor);

class Recorder {
 public:
  /// `shapes` are the arguments' actual shapes, for `constant_size`.
  Recorder(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ir::Function finish();

  /// The author's line, which the next operations and errors get.
  SourceLine where() const { return builder_.where; }
  void move_to(SourceLine where) { builder_.where = where; }
  /// Keeps a warning for when the kernel is called. An unrolled loop gives it only once.
  void warn(SourceLine where, const std::string& text);

  // Arguments.
  TensorValue tensor_argument(int index);
  ir::Value scalar_argument(int index);
  bool has_f64_tensors() const;
  int64_t constant_size(ir::Value size);
  /// If both are sizes of arguments, records whether they are equal now. The program then serves only calls with the
  /// same answer.
  void specialise_on_equality(ir::Value a, ir::Value b);
  /// If the memory is an argument, records its `CapacityGuard`.
  void specialise_on_capacity(ir::Value memory);

  // Operations, recorded just as they come. Simplifying waits until their order is canonical.
  ir::Op& append(ir::OpData data, const std::vector<ir::Type>& results = {});
  ir::Value emit(ir::OpData data, const ir::Type& type) { return append(std::move(data), {type}).result(); }
  ir::Value apply(ir::Code code, const ir::Values& operands);
  ir::Value constant(DType dtype, ir::Number value) { return builder_.constant(dtype, value); }
  ir::Value integer(int64_t value) { return builder_.integer(value); }
  ir::Value truth(bool value) { return builder_.truth(value); }
  /// Refuses a tile that was made in a region that has ended, or that one thread cannot use.
  void check_usable(ir::Value tile) const;

  // The grid. Its region lasts until the kernel ends.
  ir::Values begin_grid(const ir::Grid& grid);
  /// Null before `begin_grid`.
  const ir::Op* grid() const { return grid_; }
  /// For a feature, named by `user`, that needs a block of a known size and no cluster. Returns the block's threads.
  int fix_block(const char* user);

  // Loops, branches and `threads`. These are what `depth` counts.
  size_t depth() const { return regions_.size(); }
  /// The innermost region's line, and its number among all the regions begun so far.
  SourceLine region_line() const { return regions_.back().where; }
  int region_number() const { return regions_.back().number; }
  int regions_begun() const { return regions_begun_; }

  /// Returns the index.
  ir::Value begin_loop(ir::Value begin, ir::Value end, int64_t step);
  /// Adds a variable to an open loop, and returns the value that it holds at the start of an iteration.
  ir::Value carry(ir::Value initial);
  struct NextValue {
    /// From `carry`.
    ir::Value variable;
    ir::Value next;
  };
  /// Returns the variables' last values.
  ir::Values end_loop(const std::vector<NextValue>& variables);

  void begin_branch(ir::Value condition);
  /// May be left out.
  void begin_otherwise();
  /// While the second side is open: records something more at the end of the first.
  ir::Value add_to_first_side(const std::function<ir::Value()>& record);
  /// Takes what each side gives, and returns the results.
  ir::Values end_branch(const ir::Values& then, const ir::Values& otherwise);
  /// Reopens the one-sided branch that has just ended, and begins its second side. Returns false if anything was
  /// recorded in between.
  bool reopen_for_otherwise();

  /// Records a function apart from the kernel. Returns its parameters, which have the types of `models`.
  ir::Values begin_function(const ir::Values& models);
  ir::Region end_function(const ir::Values& results);

  void begin_threads();
  /// The rest of `threads` runs only where `condition` holds.
  void go_on_if(ir::Value condition);
  void end_threads();
  bool in_threads() const { return first_thread_value_ >= 0; }

  /// Checks that a tile that held `before` on entering the innermost region may hold `after` at its end.
  void check_carried(ir::Value before, ir::Value after) const;
  /// A placeholder that counts as made in the innermost region, so that any use after that region is refused.
  ir::Value lost_in_region();
  bool is_lost(ir::Value value) const { return escaped_.contains(value); }

  ir::Function function;
  /// The results for which `narrows_a_scalar` held.
  ir::Values narrowed_products;
  /// Whether a float argument is f64 only where the author's own values are, as in Python.
  bool floats_adapt = false;

 private:
  struct OpenRegion {
    /// The operation that will own it.
    ir::OpData owner;
    SourceLine where;
    int number;
    ir::Region region = {};
    /// While a branch's second side is open: the first, and its number.
    std::optional<ir::Region> then = {};
    int then_number = 0;
  };
  struct Escape {
    SourceLine where;
    int region;
  };

  void check_size(const ir::Op& op);
  /// `region` is the number of an ended region whose own values may be used too.
  void check_visible(ir::Value value, int region = 0) const;
  void open(ir::OpData owner);
  OpenRegion close();
  void open_second_side(OpenRegion then);

  ir::Builder builder_;
  std::vector<Shape> shapes_;
  ir::Op* grid_ = nullptr;
  std::deque<OpenRegion> regions_;
  /// For each value that was made in a region that has ended: that region.
  std::map<ir::Value, Escape> escaped_;
  /// For each variable of a loop.
  std::map<ir::Value, ir::Value> initial_values_;
  /// The last branch's first side, for as long as `reopen_for_otherwise` may follow.
  std::optional<OpenRegion> last_then_;
  /// Inside `threads`: values from this one on are one thread's own.
  int first_thread_value_ = -1;
  /// For each `go_on_if`: its condition, and how many operations came before it.
  std::vector<std::pair<ir::Value, size_t>> exits_;
  /// For each value: the length of the longest chain of elementwise operations and movements that leads to it.
  std::vector<int> chains_;
  int operations_ = 0, regions_begun_ = 0;
};

}  // namespace tegula::detail
