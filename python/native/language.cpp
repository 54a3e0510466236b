// The language's functions by name. `tegula.language` gives them Python's spellings, and has no rules of its own.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "bindings.h"
#include "ir/parameters.h"
#include "language/promotion.h"
#include "language/texture_access.h"
#include "recording.h"

namespace tegula::python {
namespace {

using detail::Term;
using detail::Trace;
using Operands = std::vector<Operand>;
using TileList = std::vector<Tile>;
using Entry = std::function<nb::object(const Reader&, const nb::list&)>;
using Table = std::map<std::string, Entry, std::less<>>;

/// Python gives no value for a SourceLine or a Recording.
template <class T>
T next_argument(const Reader& reader, const nb::list& given, size_t& position) {
  if constexpr (std::is_same_v<T, SourceLine>) {
    return reader.where();
  } else if constexpr (std::is_same_v<T, Recording*>) {
    return &reader.recording();
  } else {
    return reader.read<T>(given[position++]);
  }
}

template <class Result, class... Parameters, class Function>
Entry entry_for(Function function) {
  return [function](const Reader& reader, const nb::list& given) -> nb::object {
    [[maybe_unused]] size_t position = 0;
    // Braces read the arguments from left to right.
    std::tuple<std::decay_t<Parameters>...> values{next_argument<std::decay_t<Parameters>>(reader, given, position)...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(function, values);
      return nb::none();
    } else {
      return reader.recording().to_python(std::apply(function, values));
    }
  };
}

template <class Result, class... Parameters>
Entry entry(Result (*function)(Parameters...)) {
  return entry_for<Result, Parameters...>(function);
}

template <class Result, class Object, class... Parameters>
Entry entry(Result (Object::*method)(Parameters...) const) {
  return entry_for<Result, Object, Parameters...>(method);
}

/// Adds functions of one type. Naming the type picks the right one among overloads.
template <class Function>
void add_all(Table& table, std::initializer_list<std::pair<const char*, Function*>> functions) {
  for (const auto& [name, function] : functions) table[name] = entry(function);
}

Tile true_divide(const Operand& a, const Operand& b) {
  Trace::OnOneLine trace(a);
  if (is_float(common_type(*trace, trace->terms({a, b})))) return a / b;
  return trace->wrap(converted(*trace, trace->term(a), f32)) / b;
}

void add_elementwise(Table& table) {
  // clang-format off
  add_all<Tile(const Operand&)>(table, {
      {"unary -", operator-}, {"~", operator~}, {"abs", abs}, {"floor", floor}, {"ceil", ceil}, {"round", round},
      {"isnan", isnan}, {"isfinite", isfinite}, {"sign", sign}, {"popcount", popcount}, {"exp", exp}, {"exp2", exp2},
      {"log", log}, {"log2", log2}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"sin", sin}, {"cos", cos}, {"tanh", tanh},
      {"erf", erf}, {"log1p", log1p}, {"expm1", expm1}, {"sigmoid", sigmoid}, {"tan", tan}, {"asin", asin},
      {"acos", acos}, {"fast.exp", fast::exp}, {"fast.exp2", fast::exp2}, {"fast.log", fast::log},
      {"fast.log2", fast::log2}, {"fast.sqrt", fast::sqrt}, {"fast.rsqrt", fast::rsqrt}, {"fast.sin", fast::sin},
      {"fast.cos", fast::cos}, {"fast.tanh", fast::tanh}});
  add_all<Tile(const Operand&, const Operand&)>(table, {
      {"+", operator+}, {"-", operator-}, {"*", operator*}, {"/", true_divide}, {"//", floor_div}, {"%", floor_mod},
      {"&", operator&}, {"|", operator|}, {"^", operator^}, {"<<", operator<<}, {">>", operator>>}, {"<", operator<},
      {"<=", operator<=}, {">", operator> }, {">=", operator>=}, {"==", operator==}, {"!=", operator!=},
      {"trunc_div", operator/}, {"trunc_mod", operator%}, {"ceil_div", ceil_div}, {"minimum", minimum},
      {"maximum", maximum}, {"multiply_high", multiply_high}, {"pow", pow}, {"atan2", atan2},
      {"fast.divide", fast::divide}, {"random_bits", random_bits}, {"random_uniform", random_uniform},
      {"random_normal", random_normal}});
  add_all<Tile(const Operand&, const Operand&, const Operand&)>(table, {
      {"clamp", clamp}, {"where", where}, {"lerp", lerp}, {"fma", fma}});
  // clang-format on
}

template <Tile (*Scan)(const Operand&, int, ScanOptions)>
Tile scan_by(const Operand& tile, int axis, bool reverse) {
  return Scan(tile, axis, {reverse});
}

template <Tile (*Sort)(const Operand&, int, SortOptions)>
Tile sort_by(const Operand& tile, int axis, bool descending) {
  return Sort(tile, axis, {descending});
}

void add_along_axes(Table& table) {
  using Pair = std::function<Tile(const Tile&, const Tile&)>;
  // clang-format off
  add_all<Tile(const Operand&, int)>(table, {
      {"sum", sum}, {"max", amax}, {"min", amin}, {"prod", prod}, {"any", any}, {"all", all}, {"argmax", argmax},
      {"argmin", argmin}});
  add_all<Tile(const Operand&)>(table, {
      {"whole sum", sum}, {"whole max", amax}, {"whole min", amin}, {"whole prod", prod}, {"whole any", any},
      {"whole all", all}});
  add_all<Tile(const Operand&, int, bool)>(table, {
      {"cumsum", scan_by<cumsum>}, {"cumprod", scan_by<cumprod>}, {"cummax", scan_by<cummax>},
      {"cummin", scan_by<cummin>}, {"sort", sort_by<sort>}, {"argsort", sort_by<argsort>}});
  // clang-format on
  table["reduce"] = entry<Tile, const Operand&, int, const Operand&, const Pair&>(reduce);
  table["reduce several"] = entry<TileList, const TileList&, int, const Operands&, const Combiner&, SourceLine>(reduce);
  table["scan"] = entry(+[](const Operand& tile, int axis, const Operand& identity, const Pair& combine, bool reverse) {
    return scan(tile, axis, identity, combine, {reverse});
  });
  table["scan several"] =
      entry(+[](const TileList& tiles, int axis, const Operands& identities, const Combiner& combine, bool reverse,
                SourceLine where) { return scan(tiles, axis, identities, combine, {reverse}, where); });
  table["top_k"] = entry(+[](const Operand& tile, int axis, int64_t k) {
    TopK best = top_k(tile, axis, k);
    return TileList{best.values, best.indices};
  });
  table["take_along"] = entry(take_along);
}

void add_tiles(Table& table) {
  table.insert({
      {"to", entry(&Tile::to)},
      {"bitcast", entry(&Tile::bitcast)},
      {"fill", entry(&Tile::fill)},
      {"reshape", entry(&Tile::reshape)},
      {"permute", entry(&Tile::permute)},
      {"broadcast_to", entry(&Tile::broadcast_to)},
      {"squeeze", entry(&Tile::squeeze)},
      {"unsqueeze", entry(&Tile::unsqueeze)},
      {"slice", entry(&Tile::slice)},
      {"full", entry(full)},
      {"zeros", entry(zeros)},
      {"arange", entry(arange)},
      {"transpose", entry<Tile, const Operand&>(transpose)},
      {"join", entry(join)},
      {"split", entry(+[](const Operand& tile, int parts, int axis) { return split(tile, parts, axis); })},
      {"dot", entry(+[](const Operand& a, const Operand& b, bool tf32) { return dot(a, b, {tf32}); })},
      {"unpack_int4", entry(unpack_int4)},
      {"unpack_e2m1", entry<Tile, const Operand&>(unpack_e2m1)},
      {"unpack_e2m1 with scales", entry<Tile, const Operand&, const Operand&>(unpack_e2m1)},
      {"print", entry(print)},
      {"assert_that", entry(assert_that)},
      {"require", entry(require)},
  });
}

void add_memory(Table& table) {
  // clang-format off
  add_all<Tile(const Window&, const Operand&)>(table, {
      {"atomic_add", atomic_add}, {"atomic_min", atomic_min}, {"atomic_max", atomic_max}, {"atomic_and", atomic_and},
      {"atomic_or", atomic_or}, {"atomic_xor", atomic_xor}, {"atomic_exchange", atomic_exchange}});
  // clang-format on
  table.insert({
      {"size", entry(&Tensor::size)},
      {"stride", entry(&Tensor::stride)},
      {"constant_size", entry(&Tensor::constant_size)},
      {"misalignment", entry(&Tensor::misalignment)},
      {"a tensor's index", entry(&Tensor::operator[])},
      {"narrow", entry(&Tensor::narrow)},
      {"a tensor's permute", entry(&Tensor::permute)},
      {"a tensor's unsqueeze", entry(&Tensor::unsqueeze)},
      {"a tensor's reshape", entry(&Tensor::reshape)},
      {"tile", entry(&Tensor::tile)},
      {"window", entry(&Tensor::window)},
      {"tiles", entry(+[](const Tensor& x, const Shape& shape, SourceLine where) { x.tiles(shape, where); })},
      {"count", entry(+[](const Tensor& x, const Shape& shape, int axis, SourceLine where) {
         return x.tiles(shape, where).count(axis, where);
       })},
      {"at", entry<Window, Tensor, const Operands&, SourceLine>(&Tensor::at)},
      {"an element", entry(Trace::element)},
      {"whole", entry(whole)},
      {"load", entry<Tile, const Window&, SourceLine>(load)},
      {"store", entry<void, const Window&, const Operand&>(store)},
      {"data", entry(+[](const Tensor& x, Recording* on) {
         return on->trace.wrap(first_offset(on->trace, on->trace.read(x)));
       })},
      {"a pointer's +", entry(+[](const Pointer& p, const Operand& offsets) { return Trace::offsets(p + offsets); })},
      {"a pointer's -", entry(+[](const Pointer& p, const Operand& offsets) { return Trace::offsets(p - offsets); })},
      {"a pointer's where", entry(&Pointer::where)},
      {"view", entry(&Pointer::view)},
      {"a pointer's load", entry(+[](const Pointer& p, const Operand& mask, const Operand& other, SourceLine where) {
         return load(p, {mask, other}, where);
       })},
      {"atomic_compare_exchange", entry(atomic_compare_exchange)},
      {"atomic_load", entry(atomic_load)},
      {"atomic_store", entry(atomic_store)},
      {"release_fence", entry(release_fence)},
      {"acquire_fence", entry(acquire_fence)},
      {"a texture's size", entry(&Texture::size)},
      {"sample", entry(sample)},
  });
}

Thread open_threads(Recording* on, SourceLine where) {
  std::unique_ptr<Threads> region(new Threads(threads(where)));  // NOLINT(modernize-make-unique): it cannot be moved
  Thread thread = *region->begin();
  on->threads = std::move(region);
  return thread;
}

void add_threads(Table& table) {
  table.insert({
      {"threads", entry(open_threads)},
      {"close threads", entry(+[](Recording* on) { ++Threads::Iterator{on->threads.get()}; })},
      {"a thread's index", entry(+[](const Thread& thread) { return thread.index(); })},
      {"index", entry(Trace::coordinates)},
      {"shared", entry(shared)},
      {"constant_array", entry(constant_array)},
      {"local_array", entry(local_array)},
      {"pin", entry(pin)},
      {"ptx", entry(ptx)},
      {"barrier", entry(barrier)},
      {"shuffle", entry(shuffle)},
      {"ballot", entry(ballot)},
      {"TiledCopy",
       entry(+[](const Layout& threads, const Layout& values, const Operand& thread, const Window& window,
                 SourceLine where) { return TiledCopy(threads, values, where).slice(thread).source(window, where); })},
      {"local_tile", entry(local_tile)},
      {"local_partition", entry(local_partition)},
      {"copy", entry<void, const Window&, const Window&, SourceLine>(copy)},
      {"Ring", entry(+[](int stages, SourceLine where) { return Ring(stages, where); })},
      {"put", entry(&Ring::put)},
      {"take", entry(+[](const Ring& ring, SourceLine where) { return ring.take(where); })},
      {"release", entry(&Ring::release)},
      {"roles", entry(roles)},
  });
}

Tile open_range(const Operand& begin, const Operand& end, int64_t step, Recording* on) {
  on->loops.emplace_back(new Range(range(begin, end, step)));
  return *on->loops.back()->begin();
}

void open_endless_loop(Recording* on) {
  on->loops.emplace_back();
  on->trace.open_loop(on->trace.integer(0), on->trace.integer(ir::endless), 1);
}

void close_loop(Recording* on) {
  if (Range* range = on->loops.back().get()) {
    ++Range::Iterator{range};
  } else {
    on->trace.close_loop();
  }
  on->loops.pop_back();
}

TileList close_branch(const std::vector<Term>& then, const std::vector<Term>& otherwise, Recording* on) {
  TileList results;
  for (ir::Value result : on->trace.close_branch(then, otherwise)) results.push_back(on->trace.wrap(result));
  return results;
}

/// Python's `assert`: checked at the launch if it can be, and otherwise on the device.
void python_assert(const Tile& condition, const std::string& message, Recording* on, SourceLine where) {
  if (on->trace.depth() == 0 && condition.rank() == 0 &&
      is_known_on_host(on->trace.function, on->trace.read(condition)))
    return require({condition, where}, message);
  assert_that({condition, where}, message);
}

void add_control(Table& table) {
  table.insert({
      {"grid", entry(detail::declare_grid)},
      {"range", entry(open_range)},
      {"while", entry(open_endless_loop)},
      {"break", entry(+[](const Tile& is_last, Recording* on) {
         on->trace.append(ir::LastIteration{on->trace.read(is_last)});
       })},
      {"close loop", entry(close_loop)},
      {"declare", entry(+[](const Tile& initial) { return Variable{initial}; })},
      {"read", entry(+[](Variable* variable) { return variable->tile; })},
      {"assign", entry(+[](Variable* variable, const Tile& value) { variable->tile = value; })},
      {"if", entry(+[](const Term& condition, Recording* on) {
         on->trace.open_branch(condition_value(on->trace, condition, "if or while"));
       })},
      {"else", entry(+[](Recording* on) { on->trace.open_otherwise(); })},
      {"close branch", entry(close_branch)},
      {"assert", entry(python_assert)},
      {"stop_gradient", entry(stop_gradient)},
      {"with_gradient_of", entry(with_gradient_of)},
      {"OnlineSoftmax", entry(detail::softmax_start)},
      {"OnlineSoftmax.add", entry(detail::softmax_add)},
      {"OnlineSoftmax.result", entry(detail::softmax_result)},
      {"OnlineSoftmax.log_sum_exp", entry(detail::softmax_log_sum_exp)},
      {"depth", entry(+[](Recording* on) { return static_cast<int64_t>(on->trace.depth()) - on->trace.in_threads(); })},
      {"has f64 tensors", entry(+[](Recording* on) { return int64_t{on->trace.has_f64_tensors()}; })},
      {"has escaped", entry(+[](const Term& tile, Recording* on) { return int64_t{on->trace.is_lost(tile.value)}; })},
  });
}

nb::object record(std::string_view name, const nb::bytes& file, int line, const nb::list& arguments) {
  static const Table table = [] {
    Table all;
    for (auto* add : {add_elementwise, add_along_axes, add_tiles, add_memory, add_threads, add_control}) add(all);
    return all;
  }();
  auto found = table.find(name);
  ensure(found != table.end(), "the language has no function of this name");
  SourceLine where = python_line(file, line);
  return found->second(Reader(Recording::current(where), found->first, where), arguments);
}

}  // namespace

void bind_language(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def_ro("kind", &Handle::kind)
      .def_ro("number", &Handle::number)
      .def_prop_ro("dtype", [](const Handle& handle) { return static_cast<int>(handle.dtype); })
      .def_ro("shape", &Handle::shape);
  module.def("record", record);
}

}  // namespace tegula::python
