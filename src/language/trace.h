// C++'s handles and variables, on top of the recorder. The public classes are handles into the current thread's Trace.
//
// A Tile object is a variable that holds one of the recorder's values. Each region notes the outer variables that it
// touches, and when it ends, those that it changed become what the loop carries or the branch gives.
#pragma once

#include "language/recorder.h"
#include "language/term.h"
#include "tegula/pointer.h"
#include "tegula/threads.h"

namespace tegula::detail {

struct TensorState {
  uint32_t trace;
  TensorValue value;
};

enum class Role : uint8_t { none, producer, consumers };

struct RingState {
  ir::Value ring;
  int stages;
  /// How often each has happened so far, at run time.
  Tile puts, takes, releases;
  SourceLine last_put, last_take;
  /// What a stage holds. Empty before the first `put`.
  std::vector<ir::Type> tiles = {};
};

class Trace : public Recorder {
 public:
  Trace(const std::string& name, const ir::Signature& signature, std::vector<Shape> shapes);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  /// Throws if a destructor has noticed a mistake.
  void check_unspoilt() const;

  /// The trace in progress, with `where` as the line of its next operations.
  static Trace& at(SourceLine where);
  static Trace& at(const Operand& operand) { return at(operand.where_); }
  /// For a function that is written in the language itself: while this object lives, every operation gets the operand's
  /// line, so that errors point at the caller.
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
  uint32_t serial() const { return serial_; }

  // Handles, in trace.cpp.
  Term term(const Operand& operand) const;
  std::vector<Term> terms(const std::vector<Operand>& operands) const;
  static void capture(Operand& operand, const Tile& tile);
  const TensorValue& read(const Tensor& tensor) const;
  /// Skips the check that the tensor belongs to the current trace, for properties such as its type and rank.
  static const TensorValue& read_anywhere(const Tensor& tensor) { return tensor.state_->value; }
  Tensor wrap(TensorValue value) const;
  /// The tensor that starts at the window's first element.
  Tensor tensor_of(const Window& window) const;
  Window window(ir::Value view) const;
  ir::Value view(const Window& window) const;
  // For Python, which keeps a pointer's two parts itself, and has lists where C++ has fixed numbers of arguments.
  static Pointer pointer(const Tensor& tensor, const Tile& offsets) { return {tensor, offsets}; }
  static Tile offsets(const Pointer& pointer) { return pointer.offsets_; }
  static Window element(const Tensor& tensor, const std::vector<Operand>& indices) {
    return Element(tensor, indices).window_;
  }
  static std::vector<Tile> coordinates(const Thread& thread, const Shape& shape, SourceLine where) {
    return thread.coordinates(shape, where);
  }

  // Variables, in variables.cpp.
  ir::Value read(const Tile& tile);
  Tile wrap(ir::Value value);
  static void declare(Tile& tile);
  static void destroy(const Tile& tile) noexcept;
  static void assign(Tile& tile, const Tile& from);

  // The recorder's regions, with the variables that they change.
  /// Returns the index.
  ir::Value open_loop(ir::Value begin, ir::Value end, int64_t step);
  /// Puts the rest of the innermost loop's body under a branch.
  void skip_rest_if(ir::Value condition, bool leaves_loop);
  /// Ends those branches. Returns whether the iteration has left the loop, or null if it never does.
  ir::Value end_iteration();
  void close_loop();
  void open_threads();
  void close_threads();
  /// Returns a number that names the branch to `trace_otherwise`.
  int trace_then(ir::Value condition, const std::function<void()>& body);
  void trace_otherwise(int branch, const std::function<void()>& body);
  /// The same in steps, for a language that names what the sides give. A number takes the other side's type.
  void open_branch(ir::Value condition);
  void open_otherwise();
  ir::Values close_branch(const std::vector<Term>& then, const std::vector<Term>& otherwise);
  /// The number of the innermost region that the author has begun, and so not the rest of an iteration.
  int authors_region_number() const { return scopes_.empty() ? 0 : authors_scope().region; }
  /// Records a mistake that a destructor has noticed but cannot throw. The next operation throws it, with the region's
  /// line.
  void spoil_region(const char* mistake) noexcept;

  // For roles.cpp.
  Role role = Role::none;
  std::deque<RingState> rings;

 private:
  /// An outer variable in a region: what it held before, and at the start and the end of the region.
  struct Touched {
    ir::Value before, first, last;
  };
  /// By the variable's number.
  using Changes = std::map<int, Touched>;
  struct Scope {
    bool is_loop;
    /// Variables from this one on were declared inside.
    int first_variable;
    int region;
    Changes touched = {};
    /// For the rest of a loop's body after `skip_rest_if`: the condition, and whether it leaves the loop.
    ir::Value skips = {};
    bool leaves_loop = false;
    /// After `open_otherwise`: what the first side changed.
    Changes first_side = {};
  };

  const Scope& authors_scope() const;
  void touch(int variable);
  void open_scope(bool is_loop);
  /// Gives the variables the values that they had before.
  Changes close_scope();
  Changes trace_side(const std::function<void()>& body);
  /// Returns the results for `from_then` and `from_otherwise`, which belong to no variable.
  ir::Values join_sides(const Changes& then, const Changes& otherwise, ir::Values from_then = {},
                        ir::Values from_otherwise = {});

  uint32_t serial_;
  Trace* outer_;
  std::vector<ir::Value> variables_;
  std::vector<Scope> scopes_;
  /// Of the last `when`, for an `otherwise` that may follow.
  Changes last_then_changes_;
  const char* mistake_ = nullptr;
  SourceLine spoilt_region_;
  int branch_count_ = 0, line_holders_ = 0;
};

}  // namespace tegula::detail
