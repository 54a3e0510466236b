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
  /// For a function that is written in the language itself: while this lives, everything is on the operand's line.
  class OnOneLine {
   public:
    explicit OnOneLine(const Operand& operand) : trace_(at(operand)) { ++trace_.line_holders_; }
    ~OnOneLine() { --trace_.line_holders_; }
    OnOneLine(const OnOneLine&) = delete;
    OnOneLine& operator=(const OnOneLine&) = delete;
    Trace& operator*() const { return trace_; }
    Trace* operator->() const { return &trace_; }

   private:
    Trace& trace_;
  };
  static Trace* current();
  SourceLine where() const { return builder_.where; }

  Tensor tensor_argument(int index);
  Tile scalar_argument(int index);
  ir::Function finish();
  /// Keeps a warning for when the kernel is called. An unrolled loop gives it only once.
  void warn(SourceLine where, const std::string& text);

  // Handles.
  ir::Value read(const Tile& tile);
  Tile wrap(ir::Value value);
  static void declare(Tile& tile);
  static void destroy(const Tile& tile) noexcept;
  static void assign(Tile& tile, const Tile& from);
  static void capture(Operand& operand, const Tile& tile);
  Term term(const Operand& operand) const;
  const TensorState& state(const Tensor& tensor) const;
  static const TensorState& any_state(const Tensor& tensor) { return *tensor.state_; }
  static Tensor wrap(TensorState state);
  /// The tensor that starts at the window's first element.
  Tensor tensor_of(const Window& window) const;
  Window window(ir::Value view) const;
  ir::Value view(const Window& window) const;

  // Operations, recorded just as they come. Simplifying waits until their order is canonical.
  ir::Op& append(ir::Code code, ir::Values operands, Shape attributes = {}, const std::vector<ir::Type>& results = {});
  ir::Value emit(ir::Code code, const ir::Type& type, ir::Values operands, Shape attributes = {});
  ir::Value apply(ir::Code code, const ir::Values& operands);
  ir::Value constant(DType dtype, ir::Number value) { return builder_.constant(dtype, value); }
  ir::Value integer(int64_t value) { return builder_.integer(value); }
  int64_t constant_size(ir::Value size);
  /// If both are sizes of arguments, the program serves only calls in which they are just as equal or unequal as now.
  void specialise_on_equality(ir::Value a, ir::Value b);

  // Regions.
  bool in_region() const { return !frames_.empty(); }
  /// Returns the index.
  ir::Value open_loop(ir::Value begin, ir::Value end, int64_t step);
  void close_loop();
  void open_threads();
  void close_threads();
  /// The rest of the `threads` region runs only where `condition` holds.
  void go_on_if(ir::Value condition);
  /// For what needs a block of a known size, and no cluster. Returns its threads.
  int fix_block(const char* user);
  bool in_threads() const { return first_thread_value_ >= 0; }
  /// For a mistake that a destructor notices, and cannot throw. The next operation does, with the region's line.
  void spoil_region(const char* mistake) noexcept;
  uint32_t serial() const { return serial_; }
  int regions_opened() const { return regions_opened_; }
  /// Whether the current region began after this many had.
  bool in_region_after(int count) const { return in_region() && frames_.back().number > count; }
  /// Returns a number that names the branch to `trace_otherwise`.
  int trace_then(ir::Value condition, const std::function<void()>& body);
  void trace_otherwise(int branch, const std::function<void()>& body);

  ir::Function function;
  /// The results for which `narrows_a_scalar` held.
  ir::Values narrowed_products;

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
    int number = 0;
    ir::Region region = {};
    std::map<int, Touched> touched = {};
  };

  void check_open() const;
  void check_size(const ir::Op& op);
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
  /// Inside `threads`: values from this one on are one thread's own.
  int first_thread_value_ = -1, threads_region_ = 0;
  /// For each `go_on_if`: its condition, and how many operations came before it.
  std::vector<std::pair<ir::Value, size_t>> exits_;
  const char* mistake_ = nullptr;
  SourceLine spoilt_region_;
  /// The last `when`, for as long as an `otherwise` may follow.
  std::optional<Frame> last_then_;
  /// For each value: how many operations in a row, on elements or on shapes, lead up to it.
  std::vector<int> chains_;
  int operations_ = 0, branch_count_ = 0, regions_opened_ = 0, line_holders_ = 0;
};

}  // namespace tegula::detail
