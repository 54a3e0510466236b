#include "passes/resolve_edges.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "ir/uses.h"
#include "ir/view.h"
#include "passes/boxes.h"
#include "passes/presence.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// Edges that are still multiplying after this many passes over a loop's body move with it.
constexpr int max_loop_rounds = 8;

class EdgeResolver : public Rewriter {
 public:
  explicit EdgeResolver(const Function& function)
      : Rewriter(function),
        presence_(function.value_count()),
        uses_(count_uses(function)),
        has_dots_(!find_all(function.body, Code::dot).empty()) {
    // A mask then lies outside a loop exactly if it does not depend on it.
    builder.hoists = true;
  }

 private:
  Presence& presence(Value value) { return presence_[value.id]; }

  void rewrite(const Op& op) override {
    switch (op.code) {
      case Code::view: return resolve_view(op);
      case Code::scattered_view:
        presence(op.result()) = presence(op.operands[1]);
        return map(op.result(), mapped(op.operands[1]));
      case Code::restrict: return resolve_restrict(op);
      case Code::atomic_view: return resolve_atomic(op);
      case Code::scan: return resolve_scan(op);
      case Code::load_view: return resolve_load(op);
      case Code::store_view: return resolve_store(op);
      case Code::fill: return resolve_fill(op);
      case Code::join: return resolve_join(op);
      case Code::reduce: return resolve_reduce(op);
      case Code::dot: return resolve_dot(op);
      case Code::print: return resolve_print(op);
      case Code::loop: return resolve_loop(op);
      case Code::branch: return resolve_branch(op);
      default: Rewriter::rewrite(op);
    }
    if (op.code == Code::shuffle || op.code == Code::ballot || op.code == Code::expect || op.code == Code::last_trip) {
      for (Value operand : op.operands) check_present(op, operand, op.code == Code::expect ? "an index" : "this value");
    }
    if (is_elementwise(op.code) || op.code == Code::assembly) presence(op.result()) = elementwise_presence(op);
    if (is_movement(op.code)) {
      Value from = op.operands[0];
      presence(op.result()) = moved(builder, presence(from), op, source.shape(from), source.shape(op.result()));
    }
  }

  Presence intersection(const Values& values) {
    Presence all;
    for (Value value : values) all.intersect(builder, presence(value));
    return all;
  }

  Presence elementwise_presence(const Op& op) {
    Presence all = intersection(op.operands);
    bool keeps_zero =
        op.code == Code::cast || op.code == Code::abs || op.code == Code::add || op.code == Code::multiply;
    all.zero_filled = keeps_zero && std::all_of(op.operands.begin(), op.operands.end(), [&](Value operand) {
                        return presence(operand).zero_filled && presence(operand).edges.size() == all.edges.size();
                      });
    return all;
  }

  /// A view maps to its offsets.
  void resolve_view(const Op& op) {
    const Shape& shape = source.shape(op.result());
    View view = View::from_operands(mapped(op.operands));
    Presence inside = intersection(op.operands);
    inside.add(builder, Edge::no_axis, view.valid);
    Value offsets = view.offset;
    for (const View::Axis& axis : view.axes) offsets = builder.add(offsets, builder.multiply(axis.origin, axis.stride));
    for (int i = 0; i < std::ssize(shape); ++i) {
      const View::Axis& axis = view.axes[i];
      Value steps = builder.iota(shape[i]), coordinates = builder.add(axis.origin, steps);
      auto add_edge = [&](Value within, bool is_upper) {
        inside.add(builder, i, within);
        boxes_.note_edge(within, axis.origin, is_upper ? axis.high : axis.low, is_upper);
      };
      if (axis.low != axis.origin) add_edge(builder.apply(Code::less_equal, {axis.low, coordinates}), false);
      add_edge(builder.apply(Code::less, {coordinates, axis.high}), true);
      offsets = builder.add(offsets, builder.along(builder.multiply(steps, axis.stride), i, shape));
    }
    map(op.result(), builder.broadcast(offsets, shape));
    target[mapped(op.result())].distinct = true;
    presence(op.result()) = inside;
  }

  Values address_of(Value view, const Presence& present) {
    return {mapped(source[view].definition->operands[0]), mapped(view), present.mask(builder, source.shape(view))};
  }

  void add_box(Values& operands, Value view, const Presence& present, bool stores) {
    const Op* window = has_dots_ ? source.defined_by(view, Code::view) : nullptr;
    if (window == nullptr) return;
    if (Value box = boxes_.describe(View::from_operands(mapped(window->operands)), present, source.shape(view), stores))
      operands.push_back(box);
  }

  void resolve_load(const Op& op) {
    Value view = op.operands[0];
    Values operands = address_of(view, presence(view));
    add_box(operands, view, presence(view), false);
    map(op.result(), builder.append(Code::load, operands, {}, {source.type(op.result())}).result());
    presence(op.result()) = {presence(view).edges, true};
  }

  void resolve_store(const Op& op) {
    Presence present = intersection(op.operands);
    Values operands = address_of(op.operands[0], present);
    operands.push_back(mapped(op.operands[1]));
    add_box(operands, op.operands[0], present, true);
    builder.append(Code::store, operands);
    warn_of_skipped_elements(op.operands[0], op.operands[1]);
  }

  /// For the simulator: the elements of `window` that would be stored, but for a gather that made `data` absent there.
  void warn_of_skipped_elements(Value window, Value data) {
    Presence wanted = presence(window), gathered;
    for (const Edge& edge : presence(data).edges)
      (edge.is_gathered && wanted.find(edge) == nullptr ? gathered : wanted).add(builder, edge);
    if (gathered.edges.empty()) return;
    const Shape& shape = source.shape(window);
    Value is_lost = builder.apply(Code::bit_not, {gathered.mask(builder, shape)});
    builder.append(Code::warn_if, {builder.both(wanted.mask(builder, shape), is_lost)}).text = skipped_store_warning;
  }

  void resolve_dot(const Op& op) {
    std::array<Presence, 2> sides{presence(op.operands[0]), presence(op.operands[1])};
    Values operands = mapped(op.operands);
    presence(op.result()) = multiplied(builder, sides, operands);
    Shape attributes{op.attributes[0], sides[0].only(0).edges.empty() ? 0 : 1, sides[1].only(1).edges.empty() ? 0 : 1};
    map(op.result(), builder.make(Code::dot, source.type(op.result()), operands, attributes));
  }

  void resolve_print(const Op& op) {
    Values operands = mapped(op.operands);
    operands[0] = intersection(op.operands).mask(builder, source.shape(op.operands.back()));
    builder.append(Code::print, operands).text = op.text;
  }

  void resolve_restrict(const Op& op) {
    Value inside = mapped(op.operands[1]);
    if (op.axis() != Edge::no_axis) inside = builder.reshape(inside, {target.shape(inside)[op.axis()]});
    map(op.result(), mapped(op.operands[0]));
    (presence(op.result()) = intersection(op.operands)).add(builder, op.axis(), inside, op.attributes[1] != 0);
  }

  void resolve_atomic(const Op& op) {
    Presence present = intersection(op.operands);
    Values operands = address_of(op.operands[0], present);
    for (size_t i = 1; i < op.operands.size(); ++i) operands.push_back(mapped(op.operands[i]));
    // Without a result, no thread waits for the answer.
    std::vector<Type> types(uses_[op.result().id] > 0 ? 1 : 0, source.type(op.result()));
    const Op& atomic = builder.append(Code::atomic, operands, op.attributes, types);
    if (!types.empty()) map(op.results, atomic.results);
    presence(op.result()) = present;
  }

  void resolve_scan(const Op& op) {
    const Type& type = source.type(op.result());
    const Presence& present = presence(op.operands[0]);
    auto combiner = static_cast<Code>(op.attributes[1]);
    Value tile = mapped(op.operands[0]);
    if (!present.zero_filled || combiner != Code::add) {
      tile = builder.select(present.mask(builder, type.shape), tile,
                            builder.constant(type.dtype, identity_of(combiner, type.dtype)));
    }
    map(op.result(), builder.make(Code::scan, type, {tile}, op.attributes));
    presence(op.result()) = {present.edges};
  }

  void resolve_fill(const Op& op) {
    check_present(op, op.operands[1], "the value to fill with");
    Value tile = mapped(op.operands[0]), filler = mapped(op.operands[1]);
    const Presence& present = presence(op.operands[0]);
    bool is_done = present.zero_filled && target.constant(filler) == Number{};
    map(op.result(), is_done ? tile : builder.select(present.mask(builder, target.shape(tile)), tile, filler));
  }

  void resolve_join(const Op& op) {
    Value first = op.operands[0], second = op.operands[1];
    map(op.result(), joined(builder, mapped(first), mapped(second), op.axis()));
    presence(op.result()) =
        joined(builder, presence(first), source.shape(first), presence(second), source.shape(second), op.axis());
  }

  /// The result has no edge along the reduced axis. Edges along the others need no mask, as they stay.
  void resolve_reduce(const Op& op) {
    const Type& type = source.type(op.result());
    const Shape& shape = source.shape(op.operands[0]);
    Presence kept, skipped, scattered;
    for (const Edge& edge : presence(op.operands[0]).edges) {
      bool is_scattered = edge.axis == Edge::no_axis && !target.shape(edge.inside).empty();
      (is_scattered || edge.axis == op.axis() ? skipped : kept).edges.push_back(edge);
      if (is_scattered) scattered.edges.push_back(edge);
    }
    Value all = builder.truth(true);
    if (!scattered.edges.empty()) {
      Shape any{op.axis(), static_cast<int>(Code::max)};
      kept.add(builder, Edge::no_axis,
               builder.make(Code::reduce, {boolean, type.shape}, {scattered.mask(builder, shape), all}, any),
               scattered.has_gathered_edge());
    }
    bool adds_zeros = presence(op.operands[0]).zero_filled && static_cast<Code>(op.attributes[1]) == Code::add;
    Value mask = adds_zeros ? all : skipped.mask(builder, shape);
    map(op.result(), builder.make(Code::reduce, type, {mapped(op.operands[0]), mask}, op.attributes));
    presence(op.result()) = kept;
  }

  // Where paths meet, each edge that any of them brings gets a flag that says whether it applies.

  void append_flags(Values& values, const Presence& all, const Presence& path) {
    for (const Edge& edge : all.edges) {
      const Edge* same = path.find(edge);
      values.push_back(same != nullptr ? same->applies : builder.truth(false));
    }
  }

  /// Maps each of `values`, and then the flags of its edges, to the next of `targets`.
  void bind(const Values& values, const std::vector<Presence>& edges, Values::const_iterator targets) {
    for (size_t i = 0; i < values.size(); ++i) {
      map(values[i], *targets++);
      presence(values[i]) = edges[i];
      for (Edge& edge : presence(values[i]).edges) edge.applies = *targets++;
    }
  }

  Values with_flags(const Values& values, const std::vector<Presence>& edges) {
    Values flat;
    for (size_t i = 0; i < values.size(); ++i) {
      flat.push_back(mapped(values[i]));
      append_flags(flat, edges[i], presence(values[i]));
    }
    return flat;
  }

  /// Adds the edges of `values`, which leave a region of `op`, to `edges`. Returns whether any was new.
  bool gather_edges(const Op& op, const Values& values, std::vector<Presence>& edges) {
    bool grew = false;
    for (size_t i = 0; i < values.size(); ++i) {
      for (const Edge& edge : presence(values[i]).edges) {
        if (builder.depth(edge.inside) > builder.depth()) refuse_moving_edge(op, values[i]);
        if (edges[i].find(edge) != nullptr) continue;
        edges[i].edges.push_back(edge);
        grew = true;
      }
    }
    return grew;
  }

  void resolve_loop(const Op& op) {
    check_present(op, op.operands[0], "a range's begin");
    check_present(op, op.operands[1], "a range's end");
    const Region& old_body = op.regions[0];
    Values initial(op.operands.begin() + 2, op.operands.end());
    std::vector<Presence> edges(initial.size());
    gather_edges(op, initial, edges);
    // The first round only finds the edges that the body adds. Loops inside it are built just once meanwhile, since
    // otherwise each level of nesting would double the work.
    bool is_inside_trial = is_trial_;
    for (int round = initial.empty() ? 1 : 0; round < max_loop_rounds; ++round) {
      is_trial_ = is_inside_trial || round == 0;
      Values operands = mapped({op.operands[0], op.operands[1]});
      Region body;
      builder.enter(body);
      map(old_body.arguments[0], builder.loop_index(operands[0], operands[1], op.attributes[0]));
      for (Value value : with_flags(initial, edges)) builder.argument(target.type(operands.emplace_back(value)));
      bind({old_body.arguments.begin() + 1, old_body.arguments.end()}, edges, body.arguments.begin() + 1);
      rewrite_ops(old_body);
      builder.leave();
      bool has_new_edges = gather_edges(op, old_body.yields, edges);
      if (!is_inside_trial && (round == 0 || has_new_edges)) continue;
      body.yields = with_flags(old_body.yields, edges);
      return bind(op.results, edges, builder.append_loop(operands, op.attributes[0], body).results.begin());
    }
    refuse_moving_edge(op, op.results[0]);
  }

  void resolve_branch(const Op& op) {
    check_present(op, op.operands[0], "when's condition");
    std::vector<Presence> edges(op.results.size());
    std::array<Region, 2> arms;
    for (size_t i = 0; i < arms.size(); ++i) {
      builder.enter(arms[i]);
      rewrite_ops(op.regions[i]);
      builder.leave();
      gather_edges(op, op.regions[i].yields, edges);
    }
    for (size_t i = 0; i < arms.size(); ++i) arms[i].yields = with_flags(op.regions[i].yields, edges);
    bind(op.results, edges, builder.append_branch(mapped(op.operands[0]), arms[0], arms[1]).results.begin());
  }

  void check_present(const Op& op, Value scalar, const char* role) {
    if (presence(scalar).edges.empty()) return;
    fail_at(op.where, role, " comes from a load that may lie past an edge; say what it is there with fill()");
  }

  [[noreturn]] void refuse_moving_edge(const Op& op, Value tile) const {
    const Op* definition = source[tile].definition;
    fail_at(definition != nullptr ? definition->where : op.where, "this ",
            describe(source.dtype(tile), source.shape(tile)),
            op.code == Code::loop ? " tile is carried round the range at " : " tile is carried out of the when at ",
            op.where, ", but its edge moves in there, so elements would be lost; say what absent elements count as, ",
            "for example load(...).fill(0)");
  }

  std::vector<Presence> presence_;
  std::vector<int> uses_;
  bool has_dots_;
  /// Whether what is being built will be thrown away.
  bool is_trial_ = false;
  Boxes boxes_{builder};
};

}  // namespace

Function resolve_edges(const Function& function) { return EdgeResolver(function).run(); }

}  // namespace tegula::passes
