// One Python function while it is being traced: the C++ objects behind its handles, and conversions in both directions.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <variant>

#include "language/trace.h"
#include "support/text.h"
#include "tegula/tegula.h"

namespace tegula::python {

namespace nb = nanobind;

/// What Python holds of an object in a trace. It owns nothing, so it does not matter when Python collects it.
struct Handle {
  /// The name of the Python class that wraps it.
  const char* kind;
  uint32_t trace;
  /// A tile's value, or any other object's place in the recording.
  int number;
  DType dtype = boolean;
  /// A tensor's extents are not known, so only their number counts.
  Shape shape = {};
};

/// A Tile object of C++, which a loop carries. Python's own tiles never change.
struct Variable {
  Tile tile;
};

/// While one lives, it is its thread's.
class Recording {
 public:
  Recording();
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  static Recording& current(SourceLine where);

  nb::object to_python(const Tile& tile);
  nb::object to_python(const Tensor& tensor) { return keep("Tensor", tensor, tensor.dtype(), Shape(tensor.rank())); }
  nb::object to_python(const Window& window) { return keep("Window", window, window.dtype(), window.shape()); }
  nb::object to_python(const Texture& texture) { return keep("Texture", texture, f32, Shape(texture.rank())); }
  nb::object to_python(const Ring& ring) { return keep("Ring", ring); }
  nb::object to_python(const Thread& thread) { return keep("Thread", thread); }
  nb::object to_python(const Variable& variable) { return keep("Variable", variable); }
  static nb::object to_python(int64_t number) { return nb::int_(number); }
  template <class T>
  nb::object to_python(const std::vector<T>& items) {
    nb::list list;
    for (const T& item : items) list.append(to_python(item));
    return list;
  }

  /// Null if the handle is of another kind.
  template <class T>
  T* find(const Handle& handle) {
    return std::string_view(handle.kind) == "Tile" ? nullptr : std::get_if<T>(&objects_.at(handle.number));
  }

  detail::Trace& trace;
  /// The open loops, of which a while loop has no Range; and `threads`, while it is open.
  std::vector<std::unique_ptr<Range>> loops;
  std::unique_ptr<Threads> threads;

 private:
  using Object = std::variant<Tensor, Window, Texture, Ring, Thread, Variable>;
  nb::object keep(const char* kind, const Object& object, DType dtype = boolean, const Shape& shape = {});

  /// They all live until the end, since C++ takes the end of an outer object inside a loop for a mistake.
  std::deque<Object> objects_;
  Recording* outer_;
};

/// Converts Python's values to the parameters of one of the language's functions.
class Reader {
 public:
  Reader(Recording& recording, std::string_view function, SourceLine where)
      : recording_(recording), function_(function), where_(where) {}

  template <class T>
  T read(nb::handle value) const {
    return read(value, std::type_identity<T>());
  }
  Recording& recording() const { return recording_; }
  SourceLine where() const { return where_; }

 private:
  template <class T>
  using As = std::type_identity<T>;
  using Pair = std::function<Tile(const Tile&, const Tile&)>;

  [[noreturn]] void refuse(nb::handle value, const char* wanted) const;
  /// Null if the value is no handle. Refuses one from another trace.
  const Handle* handle_of(nb::handle value) const;
  template <class T>
  T& kept(nb::handle value, const char* wanted) const {
    const Handle* handle = handle_of(value);
    T* object = handle != nullptr ? recording_.find<T>(*handle) : nullptr;
    if (object == nullptr) refuse(value, wanted);
    return *object;
  }

  Operand read(nb::handle value, As<Operand>) const;
  /// Unlike an Operand, it may come from a side of a branch that has ended.
  detail::Term read(nb::handle value, As<detail::Term>) const;
  Tile read(nb::handle value, As<Tile>) const;
  Tensor read(nb::handle value, As<Tensor>) const { return kept<Tensor>(value, "a tensor"); }
  Window read(nb::handle value, As<Window>) const;
  Texture read(nb::handle value, As<Texture>) const { return kept<Texture>(value, "a texture"); }
  Ring read(nb::handle value, As<Ring>) const { return kept<Ring>(value, "a ring"); }
  Thread read(nb::handle value, As<Thread>) const { return kept<Thread>(value, "a thread"); }
  Variable* read(nb::handle value, As<Variable*>) const { return &kept<Variable>(value, "a variable"); }
  Pointer read(nb::handle value, As<Pointer>) const;
  Layout read(nb::handle value, As<Layout>) const;
  GridOptions read(nb::handle value, As<GridOptions>) const;
  DType read(nb::handle value, As<DType>) const;
  int64_t read(nb::handle value, As<int64_t>) const;
  int read(nb::handle value, As<int>) const;
  bool read(nb::handle value, As<bool>) const;
  std::string read(nb::handle value, As<std::string>) const;
  Combiner read(nb::handle value, As<Combiner>) const;
  Pair read(nb::handle value, As<Pair>) const;
  static std::function<void()> read(nb::handle value, As<std::function<void()>>);
  template <class T>
  std::vector<T> read(nb::handle value, As<std::vector<T>> /*type*/) const {
    if (!nb::isinstance<nb::list>(value)) refuse(value, "a tuple or a list");
    std::vector<T> items;
    for (nb::handle item : value) items.push_back(read<T>(item));
    return items;
  }

  Recording& recording_;
  std::string_view function_;
  SourceLine where_;
};

/// A line of a Python file. The file's name is kept for ever, since programs refer to it.
SourceLine python_line(const nb::bytes& file, int line);

}  // namespace tegula::python
