// Most calls of a Python kernel are like an earlier one in their types and constants. Those need no Python code at all.
#include <algorithm>
#include <memory_resource>

#include "arguments.h"
#include "bindings.h"
#include "plain.h"

namespace tegula::python {
namespace {

/// Python's == is not enough, since 1 == 1.0 == True. Any other two equal constants are left to Python.
bool is_same_constant(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type())) return false;
  if (PyLong_CheckExact(a.ptr()) || PyUnicode_CheckExact(a.ptr()) || PyBytes_CheckExact(a.ptr())) return a.equal(b);
  if (!PyTuple_CheckExact(a.ptr()) || nb::len(a) != nb::len(b)) return false;
  for (size_t i = 0; i < nb::len(a); ++i) {
    if (!is_same_constant(a[i], b[i])) return false;
  }
  return true;
}

/// For one kernel. The GIL guards it.
class Repeats {
 public:
  /// `patterns` has a pair for each argument, the keyword ones last: whether it is a constant, and its value or else
  /// its type. `sources` has one for each of the callable's arguments: its position among those, or -1 and its default.
  /// `guards` pairs a function that reads a captured value with the value that it must give.
  void learn(const nb::tuple& keywords, const nb::list& patterns, const nb::list& sources, const nb::list& guards,
             nb::handle callable) {
    constexpr size_t most_known = 32;
    auto known = std::make_shared<Known>(Known{keywords, nb::borrow(callable), nb::inst_ptr<Callable>(callable)});
    for (nb::handle pair : patterns) known->patterns.emplace_back(nb::cast<bool>(pair[0]), pair[1]);
    for (nb::handle pair : sources) known->sources.emplace_back(nb::cast<int>(pair[0]), pair[1]);
    for (nb::handle pair : guards) known->guards.emplace_back(pair[0], pair[1]);
    known_.insert(known_.begin(), known);
    if (known_.size() > most_known) known_.pop_back();
  }

  /// Returns whether it made the call. It leaves to Python any that PyTorch must see or record.
  bool run(const nb::tuple& positional, const nb::dict& named) const {
    std::array<std::byte, 1024> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<nb::handle> given(&memory), values(&memory);
    given.reserve(positional.size() + named.size());
    for (nb::handle value : positional) given.push_back(value);
    for (auto [name, value] : named) given.push_back(value);
    std::shared_ptr<const Known> known = find(given, named);
    if (!known || !is_ordinary(given)) return false;
    values.reserve(known->sources.size());
    for (const auto& [position, preset] : known->sources)
      values.push_back(position >= 0 ? given[position] : nb::handle(preset));
    if (known->callable->replays->repeat(values)) return true;
    std::optional<Arguments> arguments;
    try {
      arguments.emplace(*known->callable, values, std::nullopt, Exchange::Thread::cleared);
    } catch (const std::exception&) {
      return false;  // Python either says why, or takes the tensor another way, as it does one on the device meta.
    }
    arguments->run(values);
    return true;
  }

 private:
  struct Known {
    nb::tuple keywords;
    nb::object owner;
    const Callable* callable;
    std::vector<std::pair<bool, nb::object>> patterns = {};
    std::vector<std::pair<int, nb::object>> sources = {};
    std::vector<std::pair<nb::object, nb::object>> guards = {};
  };

  static bool matches(const Known& known, std::span<const nb::handle> given, const nb::dict& named) {
    if (given.size() != known.patterns.size() || named.size() != known.keywords.size()) return false;
    size_t place = 0;
    for (auto [name, value] : named) {
      if (!is_same_constant(name, known.keywords[place++])) return false;
    }
    for (size_t i = 0; i < given.size(); ++i) {
      const auto& [is_constant, expected] = known.patterns[i];
      if (is_constant ? !is_same_constant(given[i], expected) : !given[i].type().is(expected)) return false;
    }
    return std::all_of(known.guards.begin(), known.guards.end(), [](const auto& guard) {
      nb::object value = nb::steal(PyObject_CallNoArgs(guard.first.ptr()));
      if (!value.is_valid()) PyErr_Clear();
      return value.is_valid() && is_same_constant(value, guard.second);
    });
  }

  std::shared_ptr<const Known> find(std::span<const nb::handle> given, const nb::dict& named) const {
    // By index and by value, since a guard can run Python code, during which another thread may learn.
    for (size_t i = 0; i < known_.size(); ++i) {  // NOLINT(modernize-loop-convert)
      if (std::shared_ptr<const Known> known = known_[i]; matches(*known, given, named)) return known;
    }
    return nullptr;
  }

  /// The newest is first.
  std::vector<std::shared_ptr<const Known>> known_;
};

}  // namespace

void bind_repeats(nb::module_& module) {
  nb::class_<Repeats>(module, "Repeats").def(nb::init<>()).def("learn", &Repeats::learn).def("run", &Repeats::run);
  module.def("is_thread_plain", pytorch::is_thread_plain);
}

}  // namespace tegula::python
