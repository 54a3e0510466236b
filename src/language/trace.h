// The recording of one kernel. The public classes are handles into the current thread's Trace.
//
// A Tile object is a variable that holds an SSA value. A region notes each outer variable that it touches, and when
// it closes, those that it changed become its results.
#pragma once

#include <deque>
#include <map>

#include "ir/builder.h"
#include "ir/view.h"
#include "tegula/tensor.h"

namespace tegula::detail {

struct TensorState {
  uint32_t trace;
  DType dtype;
  /// The origins are those of the tensor's first element.
  ir::View view;
  ir::Values sizes;
};

/// An Operand, opened up.
struct Term {
  SourceLine where;
  DType dtype;
  Shape shape;
  /// Null for a C++ number, which is in `literal`.
  ir::Value value;
  ir::Number literal;
};

class Trace {
 public:
  /// `shapes` are the arguments' actual shapes, for `constant_size`.
  Trace(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// The trace in progress, with `where` as the line of its next operations.
  static Trace& at(SourceLine where);
  static Trace& at(const Operand& operand) { return at(operand.where_); }
  static Trace* current();
  SourceLine where() const { return builder_.where; }

  Tensor tensor_argument(int index);
  Tile scalar_argument(int index);
  ir::Function finish();

  // Handles.
  ir::Value read(const Tile& tile);
  Tile wrap(ir::Value value);
  static void declare(Tile& tile);
  static void assign(Tile& tile, const Tile& from);
  static void capture(Operand& operand, const Tile& tile);
  Term term(const Operand& operand) const;
  const TensorState& state(const Tensor& tensor) const;
  static const TensorState& any_state(const Tensor& tensor) { return *tensor.state_; }
  static Tensor wrap(TensorState state);
  ir::Value view(const Window& window);

  // Operations, recorded just as they come. Simplifying waits until their order is canonical.
  ir::Op& append(ir::Code code, ir::Values operands, Shape attributes = {}, const std::vector<ir::Type>& results = {});
  ir::Value emit(ir::Code code, const ir::Type& type, ir::Values operands, Shape attributes = {});
  ir::Value apply(ir::Code code, const ir::Values& operands);
  ir::Value constant(DType dtype, ir::Number value) { return builder_.constant(dtype, value); }
  ir::Value integer(int64_t value) { return builder_.integer(value); }
  int64_t constant_size(ir::Value size);

  // Regions.
  bool in_region() const { return !frames_.empty(); }
  /// Returns the index.
  ir::Value open_loop(ir::Value begin, ir::Value end, int64_t step);
  void close_loop();
  /// For a loop left by `break` or `return`, which a destructor notices and cannot report.
  void abandon_loop() noexcept;
  /// Returns a number that names the branch to `trace_otherwise`.
  int trace_then(ir::Value condition, const std::function<void()>& body);
  void trace_otherwise(int branch, const std::function<void()>& body);

  ir::Function function;

 private:
  /// An outer variable in a region: what it held before, and at the start and the end of the region.
  struct Touched {
    ir::Value before, first, last;
  };
  struct Frame {
    /// The loop's bounds and step; a branch has none.
    ir::Values bounds;
    int64_t step;
    SourceLine where;
    /// Variables from this one on were declared inside.
    int first_variable;
    ir::Region region = {};
    std::map<int, Touched> touched = {};
  };

  void check_open() const;
  void check_visible(ir::Value value) const;
  void touch(int variable);
  void open(ir::Values bounds, int64_t step);
  Frame close();
  void check_carried(const Frame& frame, const Touched& variable) const;
  Frame trace_arm(const std::function<void()>& body);
  void join_arms(ir::Value condition, Frame then, Frame otherwise);

  uint32_t serial_;
  Trace* outer_;
  ir::Builder builder_;
  std::vector<Shape> shapes_;
  std::vector<ir::Value> variables_;
  std::deque<Frame> frames_;
  /// For each value, the line of the closed region that it was made in.
  std::map<ir::Value, SourceLine> escaped_;
  std::optional<SourceLine> abandoned_loop_;
  /// The last `when`, for as long as an `otherwise` may follow.
  std::optional<Frame> last_then_;
  int branch_count_ = 0;
};

}  // namespace tegula::detail
