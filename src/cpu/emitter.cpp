#include "cpu/emitter.h"

#include <algorithm>

#include "cpu/prelude.h"
#include "cpu/rows.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/formula.h"
#include "ir/parameters.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cpu {
namespace {

using namespace ir;

/// A reduction keeps this many partial results, which is what lets it vectorise.
constexpr int64_t partial_results = 32;
/// Loops poll for an interrupt after working on about this many bytes of tiles.
constexpr int64_t bytes_between_polls = 1 << 20;
/// GCC's time grows with the square of the loops in one function. Tile operations after this many get a function each.
constexpr int most_inline_operations = 24;

class Emitter {
 public:
  explicit Emitter(const Function& function) : function_(function), out_(function), rows_(function, out_) {
    for (const Op* dot : find_all(function.body, Code::dot))
      tiles_of_dots_.insert({dot->as<Dot>().a, dot->as<Dot>().b, dot->result()});
  }

  Emitted run() {
    int number = 0;
    for (const Parameter& parameter : parameters_of(function_))
      declare_parameter(parameter, cat("parameters[", number++, ']'));
    out_.block("for (i64 block = first; block < last; ++block)", [&] {
      emit_poll();
      emit_ops(function_.body);
    });
    int64_t poll_period = ceil_div(bytes_between_polls, std::max<int64_t>(tile_bytes_, 64));
    return {cat(prelude, "\nstruct Tiles {\n", arrays_, "};\n\nextern \"C\" int ", entry_name,
                "(const i64* parameters, i64 first, i64 last, Tiles& __restrict tiles, bool (*goes_on)(void*), void* "
                "context) {\n",
                "  Poller<", poll_period, "> poller{goes_on, context};\n", out_.text(), "  return 0;\n}\n"),
            tile_bytes_};
  }

 private:
  static std::string name(Value value) { return Elements::name(value); }
  DType dtype(Value value) const { return function_.dtype(value); }

  void declare_parameter(const Parameter& parameter, const std::string& word) {
    DType type = dtype(parameter.value);
    bool is_pointer = parameter.code == Code::memory;
    std::string value = is_float(type) ? converted(cat("bitcast<f64>(", word, ')'), f64, type) : word;
    if (is_pointer) value = cat('(', type == boolean ? u8 : type, "*)", word);
    out_.line(cat(is_pointer ? "auto" : cat(type), ' ', name(parameter.value), " = ", value, ';'));
  }

  void declare(Value value) {
    if (function_.shape(value).empty()) return out_.line(cat(dtype(value), ' ', name(value), "{};"));
    out_.hold_in(value, declared(array_for(value)));
  }

  /// `multiply` takes a dot's tiles where they are. One that is loaded keeps the order of its memory.
  TileArray array_for(Value tile) {
    const Type& type = function_.type(tile);
    if (!tiles_of_dots_.contains(tile)) return TileArray::dense(name(tile), type);
    const Op* load = function_.defined_by(tile, Code::load);
    bool is_by_columns = load != nullptr && type.shape[0] > 1 && rows_.slope(Access(*load).offsets, 0) == 1;
    return TileArray::padded(name(tile), type, is_by_columns ? 0 : 1);
  }

  TileArray declared(TileArray array) {
    arrays_ += cat("  alignas(", line_bytes, ") ", array.type.dtype, ' ', array.name, '[', array.count, "];\n");
    tile_bytes_ += round_up(array.bytes(), line_bytes);
    return array;
  }

  /// Calls `visit` for each element of a held value, in the order in which they lie.
  void each_element(Value value, const Visit& visit) {
    const Shape& shape = function_.shape(value);
    rows_.each_element(shape, shape.empty() ? -1 : out_.array_of(value).inner, visit);
  }

  void assign(Value target, const Coordinates& at, const std::string& value) {
    out_.line(cat(out_.place(target, at), " = ", value, ';'));
  }

  void assign(const Values& targets, const Values& sources) {
    for (size_t i = 0; i < targets.size(); ++i)
      each_element(targets[i], [&](const Coordinates& at) { assign(targets[i], at, out_.get(sources[i], at)); });
  }

  void emit_ops(const Region& region) {
    for (const Op* op : region.ops) {
      if (is_parameter(op->code) || op->code == Code::tma_window ||
          (!op->results.empty() && !out_.is_held(op->result())))
        continue;
      for (Value result : op->results) declare(result);
      if (fills_tiles(*op) && ++tile_operations_ > most_inline_operations) {
        emit_in_own_function(*op);
      } else {
        emit_op(*op);
      }
    }
  }

  /// Whether `op` is loops over a tile that assign to no scalar.
  bool fills_tiles(const Op& op) const {
    if (!op.regions.empty()) return false;
    if (is_access(op.code)) return !function_.shape(Access(op).data).empty();
    return op.results.size() == 1 && !function_.shape(op.result()).empty();
  }

  /// Without `noipa`, GCC 12 can drop the call: it takes an address that it has itself rewritten for a null pointer.
  void emit_in_own_function(const Op& op) {
    out_.block("[=](Tiles& __restrict tiles) __attribute__((noinline, noipa))", [&] { emit_op(op); });
    out_.line("(tiles);");
  }

  void emit_poll() { out_.line("if (poller.stops()) return 0;"); }

  void emit_op(const Op& op) {
    if (is_access(op.code)) return emit_access(op);
    switch (op.code) {
      case Code::constant: return assign(op.result(), {}, literal({op.as<Constant>().bits}, dtype(op.result())));
      case Code::grid: return emit_grid(op);
      case Code::loop: return emit_loop(op);
      case Code::branch: return emit_branch(op);
      case Code::last_iteration: return;
      case Code::release_fence:
      case Code::acquire_fence: return out_.line("__atomic_thread_fence(__ATOMIC_ACQ_REL);");
      case Code::expect:
        return out_.line(cat("if (!", name(op.as<Expect>().condition), ") return ", ++expectations_, ';'));
      case Code::reduce: return emit_reduce(op);
      case Code::scan: return emit_scan(op);
      case Code::dot: return emit_dot(op);
      default: break;
    }
    const Shape& shape = function_.shape(op.result());
    Visit fill = [&](const Coordinates& at) { assign(op.result(), at, out_.compute(op, at)); };
    if (shape.empty()) return fill({});
    each_element(op.result(), fill);
  }

  void emit_grid(const Op& op) {
    auto grid = op.as<Grid>();
    out_.line("i64 rest = block;");
    for (int64_t axis : grid.order) {
      std::string index = name(op.body().arguments[axis]), extent = name(grid.extents[axis]);
      out_.line(axis == grid.order.back() ? cat("i64 ", index, " = rest;")
                                          : cat("i64 ", index, " = rest % ", extent, "; rest /= ", extent, ';'));
    }
    emit_ops(op.body());
  }

  void emit_branch(const Op& op) {
    for (bool taken : {true, false}) {
      out_.block(taken ? cat("if (", name(op.as<Branch>().condition), ')') : "else", [&] {
        emit_ops(op.arm(taken));
        assign(op.results, op.arm(taken).yields);
      });
    }
  }

  void emit_loop(const Op& op) {
    auto loop = op.as<Loop>();
    const Region& body = op.body();
    Values carried = carried_arguments(op);
    assign(op.results, loop.initial);
    std::string index = name(index_of(op));
    out_.block(cat("for (i64 ", index, " = ", name(loop.begin), "; ", index, " < ", name(loop.end), "; ", index,
                   " += ", loop.step, ')'),
               [&] {
                 emit_poll();
                 for (Value argument : carried) declare(argument);
                 assign(carried, op.results);
                 emit_ops(body);
                 assign(op.results, body.yields);
                 if (Value stop = stop_condition(op)) out_.line(cat("if (", name(stop), ") break;"));
               });
  }

  std::string combined(Code combiner, DType type, const std::string& a, const std::string& b) const {
    DType working = is_narrow_float(type) ? f32 : type;
    std::vector operands{converted(a, type, working), converted(b, type, working)};
    return converted(cat(working, '(', elementwise(combiner, working, working, operands), ')'), working, type);
  }

  std::string atomic(const Op& op, const std::string& place, const Coordinates& at) {
    Access access(op);
    DType type = dtype(access.data);
    std::string next = out_.get(access.data, at);
    Atomic kind = op.as<AtomicUpdate>().kind;
    if (kind == Atomic::load) next = "old";
    if (kind == Atomic::compare_exchange)
      next = cat("same_bits<", type, ">(old, ", out_.get(access.expected, at), ") ? ", next, " : old");
    if (std::optional<Code> combiner = combiner_of(kind)) next = combined(*combiner, type, "old", next);
    return cat("update(&", place, ", [&](", type, " old) -> ", type, " { return ", next, "; })");
  }

  void emit_access(const Op& op) {
    Access access(op);
    const Shape& shape = function_.shape(access.data);
    int axis = access.writes || shape.empty() ? inner_axis(shape) : out_.array_of(op.result()).inner;
    int64_t extent = axis < 0 ? 1 : shape[axis];
    bool is_contiguous = rows_.slope(access.offsets, axis) == 1;
    rows_.each_row(shape, axis, [&](const Coordinates& row) {
      auto is_present = rows_.bound(access.mask, row, axis, extent);
      // Offsets that are held would hide from the C++ compiler that the row lies in one piece.
      if (is_contiguous) out_.line(cat("i64 start = ", out_.get(access.offsets, row), ';'));
      auto clear = [&](const Coordinates& at) { assign(op.result(), at, "0"); };
      auto move = [&](const Coordinates& at) {
        std::string test = is_present(at),
                    offset = is_contiguous ? "start + " + at[axis] : out_.get(access.offsets, at),
                    place = cat(name(access.memory), '[', offset, ']');
        if (!access.writes)
          return assign(op.result(), at, cat("load_if(", test, ", ", name(access.memory), ", ", offset, ')'));
        std::string text = access.atomic ? atomic(op, place, at) : cat(place, " = ", out_.get(access.data, at));
        if (op.results.empty()) return out_.line(cat("if (", test, ") ", text, ';'));
        assign(op.result(), at, cat(test, " ? ", text, " : 0"));
      };
      bool independent = !access.atomic && (!access.writes || function_[access.offsets].distinct);
      // A whole row gets its own loop, whose constant trip count helps the C++ compiler to vectorise it.
      out_.block(cat("if (low == 0 && high == ", extent, ')'),
                 [&] { rows_.along(row, axis, "0", cat(extent), independent, move); });
      out_.block("else", [&] {
        if (!op.results.empty()) rows_.along(row, axis, "0", cat(extent), false, clear);
        rows_.along(row, axis, "low", "high", independent, move);
      });
    });
  }

  void emit_reduce(const Op& op) {
    auto reduce = op.as<Reduce>();
    if (reduce.is_own())
      return each_element(op.result(),
                          [&](const Coordinates& at) { assign(op.result(), at, out_.get(reduce.tree, at)); });
    Code combiner = reduce.combiner;
    DType type = dtype(op.result()), working = is_narrow_float(type) ? f32 : type;
    const Shape& shape = function_.shape(reduce.tile);
    int axis = reduce.axis;
    int64_t lanes = axis == inner_axis(shape) && shape[axis] >= 2 * partial_results ? partial_results : 1;
    std::string identity = literal(identity_of(combiner, working), working);
    rows_.each_row(shape, axis, [&](const Coordinates& row) {
      auto is_present = rows_.bound(reduce.mask, row, axis, shape[axis]);
      auto add_to = [&](const std::string& partial, const std::string& position) {
        Coordinates at = row;
        at[axis] = position;
        std::string test = is_present(at), value = converted(out_.get(reduce.tile, at), type, working);
        out_.line(cat(
            partial, " = ",
            combined(combiner, working, partial, cat("choose<", working, ">(", test, ", ", value, ", ", identity, ')')),
            ';'));
      };
      std::string each_lane = cat("for (int lane = 0; lane < ", lanes, "; ++lane)");
      out_.line(cat(working, " partials[", lanes, "], total = ", identity, ';'));
      out_.line(cat(each_lane, " partials[lane] = total;"));
      out_.block(cat("for (; low + ", lanes, " <= high; low += ", lanes, ')'),
                 [&] { out_.block(each_lane, [&] { add_to("partials[lane]", "(low + lane)"); }); });
      if (lanes > 1) out_.block("for (; low < high; ++low)", [&] { add_to("total", "low"); });
      out_.line(cat(each_lane, " total = ", combined(combiner, working, "total", "partials[lane]"), ';'));
      assign(op.result(), row, converted("total", working, type));
    });
  }

  /// Replaces the variables `totals` with their combination with `later`.
  void emit_combiner(const Scan& scan, const std::vector<std::string>& totals, const std::vector<std::string>& later) {
    Formula formula = Formula::of(function_, scan);
    if (std::optional<Code> only = formula.only_operation())
      return out_.line(cat(totals[0], " = ", combined(*only, total_type(scan, 0), totals[0], later[0]), ';'));
    int count = 0;
    auto define = [&](DType type, const std::string& value) {
      out_.line(cat(type, " step", ++count, " = ", value, ';'));
      return cat("step", count);
    };
    std::vector<std::string> captured;
    for (Value value : scan.captured) captured.push_back(name(value));
    std::vector<std::string> inputs = combiner_inputs(totals, later, captured);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = define(formula.inputs[i], inputs[i]);
    std::vector<std::string> results = formula.run(inputs, [&](const Formula::Step& step, const auto& operands) {
      return define(step.dtype, elementwise(step.code, formula.operand_type(step), step.dtype, operands));
    });
    for (size_t i = 0; i < totals.size(); ++i) out_.line(cat(totals[i], " = ", results[i], ';'));
  }

  /// Plain sums accumulate in f64: one long chain would lose digits that a GPU's tree keeps.
  DType total_type(const Scan& scan, size_t tile) const {
    return is_float(dtype(scan.tiles[tile])) && scan.combiner == "add" ? f64 : dtype(scan.tiles[tile]);
  }

  void emit_scan(const Op& op) {
    auto scan = op.as<Scan>();
    int64_t extent = function_.shape(op.result())[scan.axis];
    rows_.each_row(function_.shape(op.result()), scan.axis, [&](const Coordinates& row) {
      std::vector<std::string> totals;
      for (size_t i = 0; i < scan.tiles.size(); ++i)
        out_.line(
            cat(total_type(scan, i), ' ', totals.emplace_back(cat("total", i)), " = ", name(scan.identities[i]), ';'));
      rows_.along(row, scan.axis, "0", cat(extent), false, [&](Coordinates at) {
        if (scan.is_reverse) at[scan.axis] = cat('(', extent - 1, " - ", at[scan.axis], ')');
        std::vector<std::string> later;
        for (Value tile : scan.tiles) later.push_back(out_.get(tile, at));
        emit_combiner(scan, totals, later);
        assign(op.result(), at, totals[scan.gives]);
      });
    });
  }

  /// An operand of a dot in the result's type: its own array, or else a copy.
  TileArray factor_of(const Op& op, Value operand, const char* suffix) {
    DType type = dtype(op.result());
    bool truncates = op.as<Dot>().tf32 && type == f32, is_held = out_.is_held(operand);
    if (is_held && dtype(operand) == type && !truncates) return out_.array_of(operand);
    const Shape& shape = function_.shape(operand);
    int inner = is_held ? out_.array_of(operand).inner : 1;
    TileArray copy = declared(TileArray::padded(name(op.result()) + suffix, {type, shape}, inner));
    rows_.each_element(shape, inner, [&](const Coordinates& at) {
      std::string value = converted(out_.get(operand, at), dtype(operand), type);
      if (truncates) value = cat("bitcast<f32>(bitcast<u32>(", value, ") & 0xffffe000)");
      out_.line(cat(copy.element(at), " = ", value, ';'));
    });
    return copy;
  }

  void emit_dot(const Op& op) {
    auto dot = op.as<Dot>();
    auto matrix = [](const TileArray& array) {
      return cat("Matrix<", array.type.dtype, ", ", array.strides[0], ", ", array.strides[1], ">{tiles.", array.name,
                 '}');
    };
    TileArray a = factor_of(op, dot.a, "_a"), b = factor_of(op, dot.b, "_b");
    int64_t rows = a.type.shape[0], depth = a.type.shape[1], columns = b.type.shape[1];
    if (b.inner == 0) {
      TileArray by_rows = declared(TileArray::padded(name(op.result()) + "_rows", b.type, 1));
      out_.line(cat("turn<", depth, ", ", columns, ">(", matrix(by_rows), ", ", matrix(b), ");"));
      b = by_rows;
    }
    assign(op.results, Values{dot.accumulator});
    const TileArray& c = out_.array_of(op.result());
    out_.line(
        cat("multiply<", rows, ", ", columns, ", ", depth, ">(", matrix(c), ", ", matrix(a), ", ", matrix(b), ");"));
  }

  const Function& function_;
  Elements out_;
  Rows rows_;
  std::set<Value> tiles_of_dots_;
  std::string arrays_;
  int64_t tile_bytes_ = 0;
  int expectations_ = 0, tile_operations_ = 0;
};

}  // namespace

Emitted emit(const Function& masked) { return Emitter(masked).run(); }

}  // namespace tegula::cpu
