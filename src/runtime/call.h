// One call's arguments: checked against the parameters, and split into what the program is specialised on and what
// it is passed.
#pragma once

#include "ir/arguments.h"
#include "tegula/kernel.h"

namespace tegula::runtime {

/// A kernel's function and where it was declared.
struct Source {
  /// Takes a pointer to each parameter's value.
  std::function<void(const void* const*)> function;
  std::vector<detail::Parameter> parameters;
  std::string name;
  SourceLine where;
  /// Whether the function waits for an interpreter's lock. A thread that forks holds that lock while it waits for ours,
  /// so such a function is traced with none of ours held.
  bool is_interpreted = false;
};

/// What a program that is called on this array may assume about it.
ir::ArgumentTraits traits_of(const Array& array);

struct Call {
  /// Reuses this object's memory, so that a launch allocates nothing.
  void bind(const Source& source, std::span<const detail::Argument> passed);
  /// The first step of `bind`: checks the arguments' kinds, and fills in `given` and `parameters`.
  void spread(const Source& source, std::span<const detail::Argument> passed);
  /// "name(f32[3,4], 8)"
  std::string describe(const Source& source) const;

  /// Each array of a list counts as an argument, and a texture as its array.
  std::vector<detail::Argument> given = {};
  /// For each of those, the number of the parameter that it goes to.
  std::vector<int> parameters = {};
  ir::Arguments arguments = {};
  ir::Signature signature = {};
  Device device = Device::cpu();
};

}  // namespace tegula::runtime
