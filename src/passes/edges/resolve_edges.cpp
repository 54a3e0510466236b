#include "passes/edges/resolve_edges.h"

#include <algorithm>
#include <utility>

#include "ir/access.h"
#include "ir/control.h"
#include "ir/movement.h"
#include "ir/rewriter.h"
#include "ir/uses.h"
#include "ir/views.h"
#include "passes/edges/parts.h"
#include "passes/edges/presence.h"
#include "passes/edges/tma_windows.h"
#include "support/text.h"

namespace tegula::passes {
namespace {

using namespace ir;

/// A loop's body is resolved again whenever it adds an edge to a variable. If that has not ended after this many
/// rounds, the edge moves with the loop.
constexpr int max_loop_rounds = 8;

/// The indices of gathers, and what they are computed from.
std::set<Value> find_gather_indices(const Function& function) {
  Values indices;
  for (const Op* gather : find_all(function.body, Code::gather)) {
    Values coordinates = gather->as<View>().coordinates;
    indices.insert(indices.end(), coordinates.begin(), coordinates.end());
  }
  return with_ingredients(function, indices);
}

/// What the views are computed from whose edges may be carried out of a region. An element has no edges, and those of a
/// load that is only filled go no further.
std::set<Value> find_edge_sources(const Function& function) {
  std::vector<int> unfilled_uses = count_uses(function);
  for (const Op* fill : find_all(function.body, Code::fill)) --unfilled_uses[fill->as<Fill>().tile.id];
  Values operands;
  walk(function.body, [&](const Op& op) {
    if ((op.code != Code::load_view && op.code != Code::atomic_view) || unfilled_uses[op.result().id] == 0) return;
    const Op& view = *function[accessed_memory(op)].definition;
    if (view.code != Code::element) operands.insert(operands.end(), view.operands.begin(), view.operands.end());
  });
  std::set<Value> sources;
  while (!operands.empty()) {
    const Op* op = function[operands.back()].definition;
    bool is_new = sources.insert(operands.back()).second;
    operands.pop_back();
    if (is_new && op != nullptr && effect_of(op->code) == Effect::none)
      operands.insert(operands.end(), op->operands.begin(), op->operands.end());
  }
  return sources;
}

Value untransposed(const Function& function, Value matrix) {
  std::optional<Permute> transpose = function.match<Permute>(matrix);
  return transpose ? untransposed(function, transpose->source) : matrix;
}

std::multiset<Value> find_dot_operands(const Function& function) {
  std::multiset<Value> operands;
  for (const Op* dot : find_all(function.body, Code::dot))
    operands.insert({untransposed(function, dot->as<Dot>().a), untransposed(function, dot->as<Dot>().b)});
  return operands;
}

class EdgeResolver : public Rewriter {
 public:
  explicit EdgeResolver(const Function& function)
      : Rewriter(function),
        presence_(function.value_count()),
        uses_(count_uses(function)),
        indices_(find_gather_indices(function)),
        edge_sources_(find_edge_sources(function)),
        dot_operands_(find_dot_operands(function)),
        parts_(find_parts(function)) {
    // With hoisting, a mask is defined outside a loop exactly if it does not depend on that loop. `gather_edges` relies
    // on this to recognise an edge that moves with the loop.
    builder.hoists = true;
  }

 private:
  Presence& presence(Value value) { return presence_[value.id]; }

  void rewrite(const Op& op) override {
    switch (op.code) {
      case Code::window:
      case Code::gather:
      case Code::element: return resolve_view(op);
      case Code::pointers: return resolve_pointers(op);
      case Code::atomic_view: return resolve_atomic(op);
      case Code::scan: return resolve_scan(op);
      case Code::load_view: return resolve_load(op);
      case Code::store_view: return resolve_store(op);
      case Code::fill: return resolve_fill(op);
      case Code::keep: return resolve_keep(op);
      case Code::with_edges: return resolve_with_edges(op);
      case Code::add_present: return resolve_add_present(op);
      case Code::fill_scattered: return resolve_fill_scattered(op);
      case Code::join: return resolve_join(op);
      case Code::reduce: return resolve_reduce(op);
      case Code::dot: return resolve_dot(op);
      case Code::print: return resolve_print(op);
      case Code::loop: return resolve_loop(op);
      case Code::branch: return resolve_branch(op);
      default: copy(op);
    }
    if (is_elementwise(op.code) || op.code == Code::assembly || op.code == Code::sample) {
      presence(op.result()) = elementwise_presence(op);
    } else if (is_movement(op.code)) {
      Value from = source_of(op);
      presence(op.result()) = moved(builder, presence(from), op, source.shape(from), source.shape(op.result()));
    } else {
      // An operation with no rule for absent elements must not be given any.
      for (Value operand : op.operands) check_present(op, operand, op.code == Code::expect ? "an index" : "this value");
    }
  }

  /// A gather's indices are hoisted even if they are held in registers, so that their mask can be too. Nothing else
  /// leaves a branch, where it may never run, unless an edge that is carried out of the branch could need it.
  void copy(const Op& op) {
    bool is_arithmetic = is_elementwise(op.code) || is_movement(op.code);
    bool stays = is_arithmetic && branch_depth_ > 0 && !edge_sources_.contains(op.result());
    builder.hoists_all = is_arithmetic && indices_.contains(op.result());
    builder.least_depth = stays ? branch_depth_ : 0;
    Rewriter::rewrite(op);
    builder.hoists_all = false;
    builder.least_depth = 0;
  }

  Presence intersection(const Values& values) {
    Presence all;
    for (Value value : values) all.intersect(builder, presence(value));
    return all;
  }

  Presence elementwise_presence(const Op& op) {
    Presence all = intersection(op.operands);
    if (op.code == Code::select) {
      auto [condition, then, otherwise] = op.as<Select>();
      if (presence(then).edges.empty() || presence(otherwise).edges.empty()) {
        for (Edge& edge : all.edges)
          edge.is_surprising = edge.is_surprising || presence(condition).find(edge) == nullptr;
      }
    }
    bool keeps_zero =
        op.code == Code::cast || op.code == Code::abs || op.code == Code::add || op.code == Code::multiply;
    // An absent element is still 0 only if it was absent, and so 0, in every operand.
    all.zero_filled = keeps_zero && std::all_of(op.operands.begin(), op.operands.end(), [&](Value operand) {
                        return presence(operand).zero_filled && presence(operand).edges.size() == all.edges.size();
                      });
    return all;
  }

  /// The view's value is replaced by its tile of offsets.
  void resolve_view(const Op& op) {
    const Shape& shape = source.shape(op.result());
    auto view = op.as<View>();
    FoldedView folded(builder, mapped(op).as<View>());
    Values scalars;
    std::copy_if(op.operands.begin(), op.operands.end(), std::back_inserter(scalars),
                 [&](Value operand) { return source.shape(operand).empty(); });
    Addresses addresses;
    if (op.code == Code::window) {
      addresses = of_window(builder, folded, shape, intersection(scalars),
                            [&](auto... edge) { tma_windows_.note_edge(edge...); });
    } else if (op.code == Code::gather) {
      std::vector<Presence> indices;
      for (int64_t axis : view.axes) indices.push_back(presence(view.coordinates[axis]));
      addresses = of_gather(builder, folded, shape, intersection(scalars), indices);
    } else {
      addresses = of_element(builder, folded, intersection(scalars));
    }
    map(op.result(), addresses.offsets);
    presence(op.result()) = addresses.presence;
  }

  void resolve_pointers(const Op& op) {
    auto pointers = op.as<Pointers>();
    map(op.result(), mapped(pointers.offsets));
    presence(op.result()) = intersection({pointers.offsets, pointers.mask});
    restrict_to(builder, presence(op.result()), mapped(pointers.mask), false);
  }

  Value memory_of(Value view) const { return mapped(memory_of_view(source, view)); }

  /// Only a kernel with a dot or a ring uses TMA, so other kernels skip building the description.
  Value tma_window_of(Value view, const Presence& present, bool stores) {
    const Op* window = dot_operands_.empty() && !has_rings_ ? nullptr : source.defined_by(view, Code::window);
    if (window == nullptr) return {};
    return tma_windows_.describe(FoldedView(builder, mapped(*window).as<View>()), present, source.shape(view), stores);
  }

  void resolve_load(const Op& op) {
    Value view = op.as<LoadView>().view;
    const Presence& present = presence(view);
    replace(op, Load{memory_of(view), mapped(view), present.mask(builder, source.shape(view)),
                     tma_window_of(view, present, false), parts_[&op].number, parts_[&op].overlap});
    presence(op.result()) = {.edges = present.edges, .zero_filled = true};
  }

  void resolve_store(const Op& op) {
    auto [view, data] = op.as<StoreView>();
    Presence present = intersection({view, data});
    builder.append(Store{memory_of(view), mapped(view), present.mask(builder, source.shape(view)), mapped(data),
                         tma_window_of(view, present, true), parts_[&op].number, parts_[&op].overlap});
    warn_of_skipped_elements(view, data);
  }

  /// Makes the simulator warn of elements of `window` that go unstored only because of a surprising edge of `data`.
  void warn_of_skipped_elements(Value window, Value data) {
    Presence wanted = presence(window), surprising;
    for (const Edge& edge : presence(data).edges)
      (edge.is_surprising && wanted.find(edge) == nullptr ? surprising : wanted).add(builder, edge);
    if (surprising.edges.empty()) return;
    const Shape& shape = source.shape(window);
    Value is_lost = builder.apply(Code::bit_not, {surprising.mask(builder, shape)});
    builder.append(WarnIf{builder.both(wanted.mask(builder, shape), is_lost), skipped_store_warning});
  }

  bool is_shared(Value operand) const { return dot_operands_.count(untransposed(source, operand)) > 1; }

  void resolve_dot(const Op& op) {
    Presence of_a = presence(op.as<Dot>().a), of_b = presence(op.as<Dot>().b);
    auto dot = mapped(op).as<Dot>();
    presence(op.result()) =
        multiplied(builder, {of_a, of_b}, {is_shared(op.as<Dot>().a), is_shared(op.as<Dot>().b)}, dot);
    dot.a_keeps_edges = !of_a.only(0).edges.empty();
    dot.b_keeps_edges = !of_b.only(1).edges.empty();
    map(op.result(), builder.make(dot, source.type(op.result())));
  }

  void resolve_print(const Op& op) {
    auto print = mapped(op).as<Print>();
    print.mask = intersection(op.operands).mask(builder, output.shape(print.numbers.back()));
    builder.append(print);
  }

  void resolve_atomic(const Op& op) {
    Value view = op.as<AtomicView>().view;
    auto given = mapped(op).as<AtomicView>();
    Presence present = intersection(op.operands);
    AtomicUpdate atomic{memory_of(view), mapped(view),   present.mask(builder, source.shape(view)),
                        given.data,      given.expected, given.kind};
    // Drop an unused result, so that no thread waits for the old value.
    if (uses_[op.result().id] > 0) {
      replace(op, atomic);
    } else {
      if (atomic.kind == Atomic::add) atomic.tma = tma_window_of(view, present, true);
      builder.append(atomic);
    }
    presence(op.result()) = present;
  }

  void resolve_scan(const Op& op) {
    const Type& type = source.type(op.result());
    auto old = op.as<Scan>(), scan = mapped(op).as<Scan>();
    for (Value scalar : old.identities) check_present(op, scalar, "an identity");
    for (Value scalar : old.captured) check_present(op, scalar, "a scalar that the combiner uses");
    Presence present = intersection(old.tiles);
    for (size_t i = 0; i < scan.tiles.size(); ++i) {
      const Presence& own = presence(old.tiles[i]);
      if (own.zero_filled && own.edges.size() == present.edges.size() &&
          output.constant(scan.identities[i]) == Number{})
        continue;
      scan.tiles[i] = builder.select(present.mask(builder, type.shape), scan.tiles[i], scan.identities[i]);
    }
    map(op.result(), builder.make({Code::scan, scan}, type));
    presence(op.result()) = present;
  }

  void resolve_keep(const Op& op) {
    auto [tile, mask] = op.as<Keep>();
    map(op.result(), mapped(tile));
    presence(op.result()) = intersection({tile, mask});
    restrict_to(builder, presence(op.result()), mapped(mask), false);
  }

  void resolve_fill(const Op& op) {
    check_present(op, op.as<Fill>().filler, "the value to fill with");
    const Presence& present = presence(op.as<Fill>().tile);
    auto [tile, filler] = mapped(op).as<Fill>();
    bool is_done = present.zero_filled && output.constant(filler) == Number{};
    map(op.result(), is_done ? tile : builder.select(present.mask(builder, output.shape(tile)), tile, filler));
  }

  void resolve_with_edges(const Op& op) {
    auto [tile, model] = op.as<WithEdges>();
    map(op.result(), mapped(tile));
    presence(op.result()) = narrowed(builder, presence(tile), presence(model));
  }

  void resolve_add_present(const Op& op) {
    auto [a, b] = op.as<AddPresent>();
    Presence common = common_edges(builder, presence(a), presence(b));
    map(op.result(), builder.add(zeroed_within(builder, mapped(a), presence(a), common),
                                 zeroed_within(builder, mapped(b), presence(b), common)));
    presence(op.result()) = common;
  }

  void resolve_fill_scattered(const Op& op) {
    Value tile = op.as<FillScattered>().tile;
    Presence kept = presence(tile);
    std::erase_if(kept.edges, [](const Edge& edge) { return edge.axis == Edge::no_axis; });
    map(op.result(), zeroed_within(builder, mapped(tile), presence(tile), kept));
    presence(op.result()) = kept;
  }

  void resolve_join(const Op& op) {
    auto [first, second, axis] = op.as<Join>();
    map(op.result(), joined(builder, mapped(first), mapped(second), axis));
    presence(op.result()) =
        joined(builder, presence(first), source.shape(first), presence(second), source.shape(second), axis);
  }

  /// Edges along the reduced axis become the reduction's mask. Edges along other axes pass to the result. An edge with
  /// no axis may be scattered over the tile: it joins the mask, and a result is present if any of its elements was.
  void resolve_reduce(const Op& op) {
    auto reduce = op.as<Reduce>();
    const Type& type = source.type(op.result());
    if (reduce.is_own()) {
      // Its tiles are filled, so only a captured scalar can be absent. The tree knows what follows from that.
      bool is_plain = intersection(reduce.captured).edges.empty();
      if (!is_plain) {
        output.remark(op.where, "each level of this reduction's tree moves elements between threads, because its ",
                      "function uses a scalar that may be absent; fill that scalar");
      }
      map(op.result(), is_plain ? builder.make(mapped(op), type) : mapped(reduce.tree));
      presence(op.result()) = presence(reduce.tree);
      return;
    }
    const Shape& shape = source.shape(reduce.tile);
    Presence kept, skipped, scattered;
    for (const Edge& edge : presence(reduce.tile).edges) {
      bool is_scattered = edge.axis == Edge::no_axis && !output.shape(edge.inside).empty();
      (is_scattered || edge.axis == reduce.axis ? skipped : kept).edges.push_back(edge);
      if (is_scattered) scattered.edges.push_back(edge);
    }
    Value all = builder.truth(true);
    if (!scattered.edges.empty()) {
      Reduce any{scattered.mask(builder, shape), all, reduce.axis, Code::max};
      kept.add(builder, Edge::no_axis, builder.make({Code::reduce, any}, {boolean, type.shape}),
               scattered.has_surprising_edge());
    }
    bool adds_zeros = presence(reduce.tile).zero_filled && reduce.combiner == Code::add;
    reduce.mask = adds_zeros ? all : skipped.mask(builder, shape);
    reduce.tile = mapped(reduce.tile);
    map(op.result(), builder.make({Code::reduce, reduce}, type));
    presence(op.result()) = kept;
  }

  // Where control flow merges, a tile has the edges of all incoming paths, each with a flag that says whether it
  // applies. Appends the values of those flags on `path`.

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
        if (builder.depth(edge.inside) > builder.depth()) refuse_moving_edge(op, values[i], edge);
        if (edges[i].find(edge) != nullptr) continue;
        edges[i].edges.push_back(edge);
        grew = true;
      }
    }
    return grew;
  }

  void resolve_loop(const Op& op) {
    auto [begin, end, initial, step] = op.as<Loop>();
    check_present(op, begin, "a range's begin");
    check_present(op, end, "a range's end");
    const Region& old_body = op.body();
    std::vector<Presence> edges(initial.size());
    gather_edges(op, initial, edges);
    // Round 0 is a trial that only discovers the edges that the body adds. During a trial, inner loops are built just
    // once: iterating them too would double the work at each level of nesting.
    bool is_inside_trial = is_trial_;
    for (int round = initial.empty() ? 1 : 0; round < max_loop_rounds; ++round) {
      is_trial_ = is_inside_trial || round == 0;
      Loop loop{mapped(begin), mapped(end), with_flags(initial, edges), step};
      Region body;
      builder.enter(body);
      map(index_of(op), builder.loop_index(loop));
      for (Value value : loop.initial) builder.argument(output.type(value));
      bind(carried_arguments(op), edges, body.arguments.begin() + 1);
      rewrite_ops(old_body);
      builder.leave();
      bool has_new_edges = gather_edges(op, old_body.yields, edges);
      if (!is_inside_trial && (round == 0 || has_new_edges)) continue;
      body.yields = with_flags(old_body.yields, edges);
      return bind(op.results, edges, builder.append_with_body(loop, body).results.begin());
    }
    size_t worst =
        std::ranges::max_element(edges, {}, [](const Presence& each) { return each.edges.size(); }) - edges.begin();
    refuse_moving_edge(op, op.results[worst], edges[worst].edges.back());
  }

  void resolve_branch(const Op& op) {
    check_present(op, op.as<Branch>().condition, "when's condition");
    std::vector<Presence> edges(op.results.size());
    std::array<Region, 2> arms;
    for (size_t i = 0; i < arms.size(); ++i) {
      builder.enter(arms[i]);
      int outer_depth = std::exchange(branch_depth_, builder.depth());
      rewrite_ops(op.regions[i]);
      branch_depth_ = outer_depth;
      builder.leave();
      gather_edges(op, op.regions[i].yields, edges);
    }
    for (size_t i = 0; i < arms.size(); ++i) arms[i].yields = with_flags(op.regions[i].yields, edges);
    bind(op.results, edges, builder.append_branch(mapped(op.as<Branch>().condition), arms[0], arms[1]).results.begin());
  }

  void check_present(const Op& op, Value scalar, const char* role) {
    if (presence(scalar).edges.empty()) return;
    fail_at(op.where, role, " comes from a load that may lie past an edge; say what it is there with fill()");
  }

  [[noreturn]] void refuse_moving_edge(const Op& op, Value tile, const Edge& edge) const {
    const Op* definition = source[tile].definition;
    fail_at(definition != nullptr ? definition->where : op.where, "this ",
            describe(source.dtype(tile), source.shape(tile)),
            op.code == Code::loop ? " tile is carried round the range at " : " tile is carried out of the when at ",
            op.where, ", but its edge moves in there, so elements would be lost. The edge comes from the load at ",
            edge.where, "; say what its absent elements count as, for example load(...).fill(0)");
  }

  std::vector<Presence> presence_;
  std::vector<int> uses_;
  std::set<Value> indices_, edge_sources_;
  std::multiset<Value> dot_operands_;
  std::map<const Op*, Part> parts_;
  bool has_rings_ = has_own_rings(source);
  /// The depth of the innermost branch around what is being built, or 0.
  int branch_depth_ = 0;
  /// Whether what is being built will be thrown away.
  bool is_trial_ = false;
  TmaWindows tma_windows_{builder};
};

}  // namespace

void resolve_edges(Function& function) { function = EdgeResolver(function).run(); }

}  // namespace tegula::passes
