#include "cpu/interpreter.h"

#include <algorithm>
#include <span>

#include "cpu/tile_data.h"
#include "ir/dot.h"
#include "ir/print_format.h"
#include "ir/view.h"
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

  void run(std::span<Op* const> ops) {
    poller_.poll();
    for (size_t i = 0; i < ops.size(); ++i) {
      if (ops[i]->code == Code::grid) return run_grid(*ops[i], ops.subspan(i + 1));
      run_op(*ops[i]);
    }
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

  void run_grid(const Op& grid, std::span<Op* const> rest) {
    Shape extents, index(grid.operands.size());
    for (Value extent : grid.operands) extents.push_back(integer(extent));
    if (std::any_of(extents.begin(), extents.end(), [](int64_t extent) { return extent <= 0; })) return;
    do {
      for (size_t axis = 0; axis < index.size(); ++axis) set_scalar(grid.results[axis], {index[axis]});
      run(rest);
    } while (advance(index, extents));
  }

  void run_loop(const Op& op) {
    const Region& body = op.regions[0];
    assign(op.results, {op.operands.begin() + 2, op.operands.end()});
    for (int64_t index = integer(op.operands[0]); index < integer(op.operands[1]); index += op.attributes[0]) {
      set_scalar(body.arguments[0], {index});
      assign({body.arguments.begin() + 1, body.arguments.end()}, op.results);
      run(body.ops);
      assign(op.results, body.yields);
      if (Value stop = stop_condition(op); stop && integer(stop) != 0) break;
    }
  }

  void run_op(const Op& op) {
    if (is_parameter(op.code)) return set_scalar(op.result(), parameter_value(op, arguments_));
    switch (op.code) {
      case Code::constant: return set_scalar(op.result(), {op.attributes[0]});
      case Code::expect:
        if (integer(op.operands[0]) == 0) fail_at(op.where, op.text);
        return;
      case Code::print: return print(op);
      case Code::last_trip:
      case Code::require: return;
      case Code::store_view: return store(op);
      case Code::loop: return run_loop(op);
      case Code::branch: {
        const Region& arm = op.regions[integer(op.operands[0]) != 0 ? 0 : 1];
        run(arm.ops);
        return assign(op.results, arm.yields);
      }
      default: values_[op.result().id] = compute(op, function_.type(op.result()));
    }
  }

  TileData compute(const Op& op, const Type& type) const {
    if (is_elementwise(op.code)) return elementwise(op, type);
    if (is_movement(op.code)) return moved(tile(op.operands[0]), op, type.shape);
    switch (op.code) {
      case Code::iota: return numbered(type.shape, {1}, 0);
      case Code::view: return view(op, type.shape);
      case Code::scattered_view: return tile(op.operands[1]);
      case Code::restrict:
        return restricted(tile(op.operands[0]), tile(op.operands[1]), op.axis(),
                          op.attributes[1] != 0 ? Flag::not_gathered : Flag::past_edge);
      case Code::scan: return scanned(tile(op.operands[0]), op.axis(), static_cast<Code>(op.attributes[1]), type.dtype);
      case Code::atomic_view: return update(op, type.dtype);
      case Code::load_view: return load(op, type.dtype);
      case Code::dot:
        return multiplied(tile(op.operands[0]), tile(op.operands[1]), type.dtype, op.attributes[dot_tf32] != 0);
      case Code::fill: return filled(op, type.shape);
      case Code::join: return joined(tile(op.operands[0]), tile(op.operands[1]), op.axis());
      case Code::reduce:
        return reduced(tile(op.operands[0]), op.axis(), static_cast<Code>(op.attributes[1]), type.dtype);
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

  static TileData numbered(const Shape& shape, const Shape& strides, int64_t start) {
    TileData result(shape);
    std::vector<int64_t> offsets = offsets_of(shape, strides, start);
    for (size_t i = 0; i < offsets.size(); ++i) result.elements[i].bits = offsets[i];
    return result;
  }

  /// A view is held as its elements' offsets.
  TileData view(const Op& op, const Shape& shape) const {
    View view = View::from_operands(op.operands);
    Shape strides;
    // An origin far outside may overflow. Its elements are absent then.
    auto start = static_cast<uint64_t>(integer(view.offset));
    for (const View::Axis& axis : view.axes)
      start += static_cast<uint64_t>(integer(axis.origin)) * strides.emplace_back(integer(axis.stride));
    TileData result = numbered(shape, strides, static_cast<int64_t>(start));
    for (Value operand : op.operands) result.intersect(tile(operand));
    if (integer(view.valid) == 0) result.present.assign(result.elements.size(), Flag::past_edge);
    for (size_t i = 0; i < shape.size(); ++i) {
      const View::Axis& axis = view.axes[i];
      for (int64_t step = 0; step < shape[i]; ++step) {
        bool inside =
            integer(axis.origin) >= integer(axis.low) - step && integer(axis.origin) < integer(axis.high) - step;
        result.present_along[i].push_back(inside ? Flag::present : Flag::past_edge);
      }
    }
    return result;
  }

  char* address(const Op& access, Number offset) const {
    const Op& view = *function_[access.operands[0]].definition;
    int64_t number = function_[view.operands[0]].definition->attributes[0];
    const ArgumentValue& argument = arguments_.values[number];
    if (offset.bits < argument.begin || offset.bits >= argument.end) {
      fail_at(access.where, "element ", offset.bits, " of argument ", number + 1,
              " is out of bounds: its elements lie from ", argument.begin, " up to ", argument.end);
    }
    return argument.data + offset.bits * argument.element_bytes;
  }

  static Number updated(Atomic kind, DType dtype, Number old, Number value, Number expected) {
    if (kind == Atomic::exchange) return value;
    if (kind == Atomic::compare_exchange) return old == expected ? value : old;
    return evaluate(combiner_of(kind), dtype, dtype, old, value);
  }

  TileData update(const Op& op, DType dtype) const {
    TileData result = tile(op.operands[0]);
    for (Value operand : op.operands) result.intersect(tile(operand));
    Flags present = result.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      if (present[i] != Flag::present) continue;
      char* place = address(op, result.elements[i]);
      Number old = result.elements[i] = read_number(place, dtype);
      write_number(place, dtype,
                   updated(static_cast<Atomic>(op.attributes[0]), dtype, old, tile(op.operands[1]).elements[i],
                           tile(op.operands.back()).elements[i]));
    }
    return result;
  }

  TileData load(const Op& op, DType dtype) const {
    TileData result = tile(op.operands[0]);
    Flags present = result.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      Number& element = result.elements[i];
      element = present[i] == Flag::present ? read_number(address(op, element), dtype) : Number{};
    }
    return result;
  }

  void store(const Op& op) {
    const TileData &places = tile(op.operands[0]), &data = tile(op.operands[1]);
    Flags in_window = places.presence(), present = data.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      if (in_window[i] != Flag::present) continue;
      if (present[i] == Flag::present)
        write_number(address(op, places.elements[i]), function_.dtype(op.operands[1]), data.elements[i]);
      if (present[i] == Flag::not_gathered && warned_.insert(&op).second) warn({op.where, skipped_store_warning});
    }
  }

  void print(const Op& op) const {
    Flags present = tile(op.operands.back()).presence();
    for (size_t i = 0; i < present.size(); ++i) {
      std::vector<Number> numbers;
      for (Value operand : std::span(op.operands).subspan(1))
        numbers.push_back(tile(operand).elements[tile(operand).shape.empty() ? 0 : i]);
      if (present[i] == Flag::present) print_line(function_, op, numbers);
    }
  }

  TileData filled(const Op& op, const Shape& shape) const {
    TileData result(shape);
    const TileData& data = tile(op.operands[0]);
    Flags present = data.presence();
    for (size_t i = 0; i < present.size(); ++i) {
      result.elements[i] = present[i] == Flag::present ? data.elements[i] : tile(op.operands[1]).elements[0];
    }
    return result;
  }

  const Function& function_;
  const Arguments& arguments_;
  std::vector<TileData> values_;
  InterruptPoller poller_;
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

void interpret(const Function& traced, const Arguments& arguments) {
  Interpreter(traced, arguments).run(traced.body.ops);
}

}  // namespace tegula::cpu
