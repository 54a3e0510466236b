#include "recording.h"

#include <nanobind/stl/string.h>

#include <set>

namespace tegula::python {
namespace {

using detail::Trace;

thread_local Recording* current_recording = nullptr;

std::string description_of(nb::handle value) {
  if (!nb::isinstance<Handle>(value)) return nb::repr(value).c_str();
  const auto& handle = nb::cast<const Handle&>(value);
  return std::string_view(handle.kind) == "Tile" ? cat("a tile of ", describe(handle.dtype, handle.shape))
                                                 : cat("a ", handle.kind);
}

}  // namespace

SourceLine python_line(const nb::bytes& file, int line) {
  static auto& files = *new std::set<std::string>;
  return SourceLine(files.emplace(file.c_str(), file.size()).first->c_str(), line);
}

Recording::Recording() : trace(*Trace::current()), outer_(std::exchange(current_recording, this)) {}

Recording::~Recording() { current_recording = outer_; }

Recording& Recording::current(SourceLine where) {
  if (current_recording == nullptr)
    fail_at(where, "tiles and tensors work only inside a kernel; decorate the function with @tg.kernel");
  Trace::at(where);
  return *current_recording;
}

nb::object Recording::to_python(const Tile& tile) {
  ir::Value value = trace.read(tile);
  return nb::cast(Handle{"Tile", trace.serial(), value.id, trace.function.dtype(value), trace.function.shape(value)});
}

nb::object Recording::keep(const char* kind, const Object& object, DType dtype, const Shape& shape) {
  objects_.push_back(object);
  return nb::cast(Handle{kind, trace.serial(), static_cast<int>(objects_.size()) - 1, dtype, shape});
}

void Reader::refuse(nb::handle value, const char* wanted) const {
  fail_at(where_, function_, " takes ", wanted, ", not ", description_of(value));
}

const Handle* Reader::handle_of(nb::handle value) const {
  if (!nb::isinstance<Handle>(value)) return nullptr;
  const Handle* handle = nb::inst_ptr<Handle>(value);
  if (handle->trace != recording_.trace.serial())
    fail_at(where_, "this ", handle->kind, " belongs to another trace; a kernel keeps none between calls");
  return handle;
}

Tile Reader::read(nb::handle value, As<Tile> /*type*/) const {
  const Handle* handle = handle_of(value);
  if (handle == nullptr) refuse(value, "a tile");
  if (std::string_view(handle->kind) != "Tile")
    fail_at(where_, function_, " takes a tile, not ", description_of(value), "; tg.load gives a window's elements");
  return recording_.trace.wrap(ir::Value{handle->number});
}

Operand Reader::read(nb::handle value, As<Operand> /*type*/) const {
  if (nb::isinstance<Handle>(value)) return {read<Tile>(value), where_};
  if (PyBool_Check(value.ptr())) return {nb::cast<bool>(value), where_};
  if (PyFloat_Check(value.ptr())) return {nb::cast<double>(value), where_};
  if (!PyLong_Check(value.ptr())) refuse(value, "a tile or a number");
  if (int number = 0; nb::try_cast(value, number)) return {number, where_};
  if (int64_t number = 0; nb::try_cast(value, number)) return {number, where_};
  if (uint64_t number = 0; nb::try_cast(value, number)) return {number, where_};
  refuse(value, "integers that fit in 64 bits");
}

detail::Term Reader::read(nb::handle value, As<detail::Term> /*type*/) const {
  if (const Handle* tile = handle_of(value)) return {where_, tile->dtype, tile->shape, {tile->number}, {}};
  return recording_.trace.term(read<Operand>(value));
}

Window Reader::read(nb::handle value, As<Window> /*type*/) const {
  return kept<Window>(
      value,
      "a window: X[i, j] of X = x.tiles(m, n), tg.whole(x) for all of a view such as x[i], or x.at(i, j) for elements");
}

Pointer Reader::read(nb::handle value, As<Pointer> /*type*/) const {
  return Trace::pointer(read<Tensor>(value[0]), read<Tile>(value[1]));
}

Layout Reader::read(nb::handle value, As<Layout> /*type*/) const {
  return nb::isinstance<Layout>(value) ? nb::cast<Layout>(value) : Layout(read<std::string>(value));
}

GridOptions Reader::read(nb::handle value, As<GridOptions> /*type*/) const {
  return {.threads = read<int>(value["threads"]),
          .blocks = read<int>(value["blocks"]),
          .stages = read<int>(value["stages"]),
          .paired = read<bool>(value["paired"]),
          .generic_dots = read<bool>(value["generic_dots"]),
          .ping_pong = value["ping_pong"].is_none() ? std::nullopt : std::optional(read<bool>(value["ping_pong"])),
          .wgmma = read<bool>(value["wgmma"]),
          .fast_math = read<bool>(value["fast_math"])};
}

DType Reader::read(nb::handle value, As<DType> /*type*/) const { return static_cast<DType>(nb::cast<int>(value)); }

int64_t Reader::read(nb::handle value, As<int64_t> /*type*/) const {
  if (nb::isinstance<Handle>(value)) {
    fail_at(where_, function_, " takes a Python integer here, not ", description_of(value),
            "; x.constant_size(axis) gives a size as one");
  }
  int64_t number = 0;
  if (!PyLong_Check(value.ptr()) || !nb::try_cast(value, number)) refuse(value, "an integer");
  return number;
}

int Reader::read(nb::handle value, As<int> /*type*/) const {
  auto number = read<int64_t>(value);
  if (!std::in_range<int>(number)) refuse(value, "an integer of 32 bits");
  return static_cast<int>(number);
}

bool Reader::read(nb::handle value, As<bool> /*type*/) const { return read<int64_t>(value) != 0; }

std::string Reader::read(nb::handle value, As<std::string> /*type*/) const {
  if (!nb::isinstance<nb::str>(value)) refuse(value, "a string");
  return nb::cast<std::string>(value);
}

Combiner Reader::read(nb::handle value, As<Combiner> /*type*/) const {
  return [*this, value](const std::vector<Tile>& a, const std::vector<Tile>& b) {
    return read<std::vector<Tile>>(value(recording_.to_python(a), recording_.to_python(b)));
  };
}

Reader::Pair Reader::read(nb::handle value, As<Pair> /*type*/) const {
  return [*this, value](const Tile& a, const Tile& b) {
    return read<Tile>(value(recording_.to_python(a), recording_.to_python(b)));
  };
}

std::function<void()> Reader::read(nb::handle value, As<std::function<void()>> /*type*/) {
  return [value] { value(); };
}

}  // namespace tegula::python
