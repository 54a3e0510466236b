#include "cpu/interpreter.h"

#include <algorithm>

#include "cpu/sampled.h"
#include "cpu/tile_data.h"
#include "cpu/view_data.h"
#include "ir/access.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "ir/print_format.h"
#include "ir/spin_watch.h"
#include "ir/views.h"
#include "support/interrupts.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::cpu {
namespace {

using namespace ir;

class Interpreter {
 public:
  Interpreter(const Function& function, const Arguments& arguments)
      : function_(function), arguments_(arguments), values_(function.value_count()) {}

  void run(const Region& region) {
    poller_.poll();
    for (const Op* op : region.ops) run_op(*op);
  }

 private:
  const TileData& tile(Value value) const { return values_[value.id]; }
  int64_t integer(Value value) const { return tile(value).elements[0].bits; }
  void set_scalar(Value value, Number number) { (values_[value.id] = TileData()).elements[0] = number; }

  void assign(const Values& targets, const Values& sources) {
    std::vector<TileData> copies;
    for (Value source : sources) copies.push_back(tile(source));
    for (size_t i = 0; i < targets.size(); ++i) values_[targets[i].id] = std::move(copies[i]);
  }

  void run_grid(const Op& grid) {
    Shape extents;
    for (Value extent : grid.as<Grid>().extents) extents.push_back(integer(extent));
    if (std::any_of(extents.begin(), extents.end(), [](int64_t extent) { return extent <= 0; })) return;
    Shape index(extents.size());
    do {
      for (size_t axis = 0; axis < index.size(); ++axis) set_scalar(grid.body().arguments[axis], {index[axis]});
      run(grid.body());
      ++block_;
    } while (advance(index, extents));
  }

  void run_loop(const Op& op) {
    auto [begin, end, initial, step] = op.as<Loop>();
    assign(op.results, initial);
    for (int64_t index = integer(begin); index < integer(end); index += step) {
      set_scalar(index_of(op), {index});
      assign(carried_arguments(op), op.results);
      run(op.body());
      assign(op.results, op.body().yields);
      if (Value stop = stop_condition(op); stop && integer(stop) != 0) break;
    }
  }

  void run_op(const Op& op) {
    if (effect_of(op.code) == Effect::writes)
      spins_.note(op.code == Code::atomic_view && op.as<AtomicView>().kind == Atomic::load, block_, op.where);
    if (is_parameter(op.code)) return set_scalar(op.result(), parameter_value(Parameter(op), arguments_));
    switch (op.code) {
      case Code::constant: return set_scalar(op.result(), {op.as<Constant>().bits});
      case Code::expect:
        if (auto expect = op.as<Expect>(); integer(expect.condition) == 0) fail_at(op.where, expect.message);
        return;
      case Code::print: return print(op);
      case Code::last_iteration:
      case Code::release_fence:
      case Code::acquire_fence:
      case Code::declare_ring:
      case Code::release:
      case Code::require: return;
      case Code::store_view: return store(op);
      case Code::put: return put(op.as<Put>());
      case Code::take: return take(op);
      case Code::grid: return run_grid(op);
      case Code::loop: return run_loop(op);
      case Code::branch: {
        const Region& arm = op.arm(integer(op.as<Branch>().condition) != 0);
        run(arm);
        return assign(op.results, arm.yields);
      }
      default: values_[op.result().id] = compute(op, function_.type(op.result()));
    }
  }

  void put(const Put& put) {
    std::vector<TileData>& stage = rings_[put.ring].emplace_back();
    for (Value each : put.tiles) stage.push_back(tile(each));
  }

  void take(const Op& op) {
    std::deque<std::vector<TileData>>& ring = rings_[op.as<Take>().ring];
    taken_[op.result()] = std::move(ring.at(0));
    ring.pop_front();
  }

  TileData sample(const Sample& sample, const Shape& shape) const {
    const ArgumentValue& texture = arguments_.values[function_.definition<Argument>(sample.memory).argument];
    TileData result(shape);
    for (Value coordinate : sample.coordinates) result.intersect(tile(coordinate));
    for (size_t i = 0; i < result.elements.size(); ++i) {
      std::vector<double> at;
      for (Value coordinate : sample.coordinates) at.push_back(tile(coordinate).elements[i].real());
      double exact = sampled(TexelReader{texture, function_.dtype(sample.memory), sample.channel}, at);
      result.elements[i] = convert(Number::of_real(exact), f64, f32);
    }
    return result;
  }

  TileData compute(const Op& op, const Type& type) const {
    if (is_elementwise(op.code)) return elementwise(op, type);
    if (is_movement(op.code)) return moved(tile(source_of(op)), op, type.shape);
    if (type.space == Space::view) return view_data(op, type.shape, values_);
    switch (op.code) {
      case Code::iota: return iota(type.shape);
      case Code::atomic_view: return update(op, type.dtype);
      case Code::load_view: return load(op, type.dtype);
      case Code::fill: return filled(op.as<Fill>(), type.shape);
      case Code::dot: {
        auto dot = op.as<Dot>();
        return multiplied(tile(dot.a), tile(dot.b), type.dtype, dot.tf32);
      }
      case Code::join: {
        auto [first, second, axis] = op.as<Join>();
        return joined(tile(first), tile(second), axis);
      }
      case Code::reduce: {
        auto reduce = op.as<Reduce>();
        if (reduce.is_own()) return tile(reduce.tree);
        return reduced(tile(reduce.tile), reduce.axis, reduce.combiner, type.dtype);
      }
      case Code::scan: return scanned(function_, op.as<Scan>(), values_);
      case Code::slot: return taken_.at(op.as<Slot>().stage)[op.as<Slot>().index];
      case Code::sample: return sample(op.as<Sample>(), type.shape);
      case Code::pick: return picked(op.as<Pick>(), type.shape, values_);
      case Code::keep: return restricted(tile(op.as<Keep>().tile), tile(op.as<Keep>().mask), Flag::past_edge);
      case Code::with_gradient: return tile(op.as<ir::StandIn>().tile);
      case Code::rescale: return tile(op.as<ir::Rescale>().tile);
      case Code::with_edges: {
        TileData result = tile(op.as<WithEdges>().tile);
        result.intersect(tile(op.as<WithEdges>().model));
        return result;
      }
      case Code::add_present: return added(tile(op.as<AddPresent>().a), tile(op.as<AddPresent>().b), type.dtype);
      case Code::fill_scattered: return with_whole_lines(tile(op.as<FillScattered>().tile));
      default: internal_error(cat("a trace holds no ", op.code));
    }
  }

  TileData elementwise(const Op& op, const Type& type) const {
    TileData result(type.shape);
    std::array<const Number*, 3> operands{};
    std::array<size_t, 3> steps{};
    for (size_t i = 0; i < operands.size(); ++i) {
      const TileData& operand = tile(op.operands[std::min(i, op.operands.size() - 1)]);
      result.intersect(operand);
      operands[i] = operand.elements.data();
      steps[i] = operand.shape.empty() ? 0 : 1;
    }
    DType from = function_.dtype(op.operands.back());
    for (size_t i = 0; i < result.elements.size(); ++i) {
      result.elements[i] = evaluate(op.code, from, type.dtype, operands[0][i * steps[0]], operands[1][i * steps[1]],
                                    operands[2][i * steps[2]]);
    }
    return result;
  }

  static TileData iota(const Shape& shape) {
    TileData result(shape);
    for (int64_t i = 0; i < shape[0]; ++i) result.elements[i].bits = i;
    return result;
  }

  char* address(const Op& access, Number offset) const {
    int number = function_.definition<Argument>(memory_of_view(function_, accessed_memory(access))).argument;
    const ArgumentValue& argument = arguments_.values[number];
    if (offset.bits < argument.begin || offset.bits >= argument.end) {
      fail_at(access.where, "element ", offset.bits, " of argument ", number + 1,
              " is out of bounds: its elements lie from ", argument.begin, " up to ", argument.end);
    }
    return argument.data + offset.bits * argument.element_bytes;
  }

  static Number updated(Atomic kind, DType dtype, Number old, Number value, Number expected) {
    if (std::optional<Code> combiner = combiner_of(kind)) return evaluate(*combiner, dtype, dtype, old, value);
    return kind == Atomic::load || (kind == Atomic::compare_exchange && old != expected) ? old : value;
  }

  TileData update(const Op& op, DType dtype) const {
    auto atomic = op.as<AtomicView>();
    TileData result = tile(atomic.view);
    for (Value operand : op.operands) result.intersect(tile(operand));
    Flags present = result.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      if (present[i] != Flag::present) continue;
      char* place = address(op, result.elements[i]);
      Number old = result.elements[i] = read_number(place, dtype);
      Number expected = atomic.expected ? tile(atomic.expected).elements[i] : Number{};
      write_number(place, dtype, updated(atomic.kind, dtype, old, tile(atomic.data).elements[i], expected));
    }
    return result;
  }

  TileData load(const Op& op, DType dtype) const {
    TileData result = tile(op.as<LoadView>().view);
    Flags present = result.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      Number& element = result.elements[i];
      element = present[i] == Flag::present ? read_number(address(op, element), dtype) : Number{};
    }
    return result;
  }

  void store(const Op& op) {
    auto store = op.as<StoreView>();
    const TileData &places = tile(store.view), &data = tile(store.data);
    Flags in_window = places.presence(), present = data.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      if (in_window[i] != Flag::present) continue;
      if (present[i] == Flag::present)
        write_number(address(op, places.elements[i]), function_.dtype(store.data), data.elements[i]);
      if (present[i] == Flag::not_gathered && warned_.insert(&op).second) warn({op.where, skipped_store_warning});
    }
  }

  void print(const Op& op) const {
    Values printed = op.as<Print>().numbers;
    Flags present = tile(printed.back()).presence();
    for (size_t i = 0; i < present.size(); ++i) {
      std::vector<Number> numbers;
      for (Value operand : printed) numbers.push_back(tile(operand).elements[tile(operand).shape.empty() ? 0 : i]);
      if (present[i] == Flag::present) print_line(function_, op, numbers);
    }
  }

  TileData filled(const Fill& fill, const Shape& shape) const {
    TileData result(shape);
    const TileData& data = tile(fill.tile);
    Flags present = data.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      result.elements[i] = present[i] == Flag::present ? data.elements[i] : tile(fill.filler).elements[0];
    }
    return result;
  }

  const Function& function_;
  const Arguments& arguments_;
  std::vector<TileData> values_;
  InterruptPoller poller_;
  SpinWatch spins_;
  int64_t block_ = 0;
  /// The producer runs to its end before the consumers start, so each ring holds all that is put into it.
  std::map<Value, std::deque<std::vector<TileData>>> rings_;
  /// By the `take` that gave them.
  std::map<Value, std::vector<TileData>> taken_;
  std::set<const Op*> warned_;
};

}  // namespace

bool can_interpret(const Function& traced) {
  bool names_threads = false;
  walk(traced.body, [&](const Op& op) {
    names_threads = names_threads || op.code == Code::threads || is_buffer(op.code) || op.code == Code::assembly;
  });
  return !names_threads;
}

void interpret(const Function& traced, const Arguments& arguments) { Interpreter(traced, arguments).run(traced.body); }

}  // namespace tegula::cpu
