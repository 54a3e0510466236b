#include "runtime/call.h"

#include <algorithm>

#include "language/texture_access.h"
#include "runtime/overlap.h"
#include "runtime/storage.h"
#include "runtime/views.h"
#include "support/numbers.h"
#include "support/text.h"

namespace tegula::runtime {
namespace {

using detail::Argument;
using detail::ArrayAccess;
using detail::Parameter;
using ir::ArgumentTraits;
using ir::ArgumentValue;
using ir::StrideKind;

const Array& array_of(const Argument& argument) { return *static_cast<const Array*>(argument.object); }

template <class T>
bool is_a(const Argument& argument) {
  return argument.type != nullptr && *argument.type == typeid(T);
}

std::string describe_argument(const Argument& argument) {
  if (argument.kind == Argument::Kind::array) return to_string(array_of(argument));
  if (argument.kind == Argument::Kind::nothing) return "none";
  if (argument.kind == Argument::Kind::object) return "{...}";
  return to_string(ir::read_number(argument.object, argument.number_type), argument.number_type);
}

void read_array(const Array& array, ArgumentValue& value) {
  value.data = ArrayAccess::data(array);
  value.initialised = ArrayAccess::storage(array).initialised(value.data);
  value.element_bytes = size_of(array.dtype());
  value.rank = array.rank();
  std::tie(value.begin, value.end) = detail::offset_range(array.shape(), array.strides());
  int64_t packed = 1;
  for (int axis = value.rank; axis-- > 0;) {
    value.sizes[axis] = array.shape()[axis];
    value.strides[axis] = value.sizes[axis] == 1 || value.begin == value.end ? packed : array.strides()[axis];
    packed = value.strides[axis] * std::max<int64_t>(value.sizes[axis], 1);
  }
  // Leading axes of size 1 get the stride 0, which is aligned to everything. No outer axis needs them to be packed.
  for (int axis = 0; axis + 1 < value.rank && value.sizes[axis] == 1; ++axis) value.strides[axis] = 0;
}

/// Returns whether it needs 64-bit indices.
bool classify(const ArgumentValue& value, ArgumentTraits& traits) {
  int64_t vector_elements = ir::vector_bytes / value.element_bytes;
  traits.rank = value.rank;
  traits.alignment = power_of_two_in(reinterpret_cast<int64_t>(value.data), ir::vector_bytes);
  for (int axis = 0; axis < value.rank; ++axis) {
    int64_t size = value.sizes[axis], stride = value.strides[axis];
    bool is_packed = axis + 1 < value.rank && stride == value.sizes[axis + 1] * value.strides[axis + 1];
    traits.axes[axis] = {stride == 0   ? StrideKind::zero
                         : stride == 1 ? StrideKind::unit
                         : is_packed   ? StrideKind::packed
                                       : StrideKind::any,
                         static_cast<uint8_t>(power_of_two_in(stride, vector_elements)),
                         static_cast<uint8_t>(stride == 1 ? power_of_two_in(size, vector_elements) : 1)};
  }
  Demands demands = demands_of(value);
  traits.descends = demands.descends;
  traits.is_huge = demands.is_huge;
  return demands.is_wide;
}

/// What the parameter takes, if this argument is not that.
const char* mismatch(const Parameter& parameter, const Argument& argument) {
  bool is_number = argument.kind == Argument::Kind::number;
  switch (parameter.kind) {
    case Parameter::Kind::tensor: return argument.kind == Argument::Kind::array ? nullptr : "an Array";
    case Parameter::Kind::optional_tensor:
      return argument.kind == Argument::Kind::array || argument.kind == Argument::Kind::nothing
                 ? nullptr
                 : "an Array or std::nullopt";
    case Parameter::Kind::tensors: return is_a<std::vector<Array>>(argument) ? nullptr : "a std::vector of Arrays";
    case Parameter::Kind::texture: return is_a<Texels>(argument) ? nullptr : "Texels";
    case Parameter::Kind::scalar: return is_number ? nullptr : "a number";
    case Parameter::Kind::object:
      return argument.type != nullptr && *argument.type == *parameter.type ? nullptr
                                                                           : "a value of exactly the parameter's type";
    default: break;
  }
  if (!is_number || is_float(argument.number_type)) return "an integer";
  ir::Number number = ir::read_number(argument.object, argument.number_type);
  bool keeps_sign = number.bits >= 0 || is_signed(argument.number_type) == is_signed(parameter.integer_type);
  return keeps_sign && convert(number, argument.number_type, parameter.integer_type) == number
             ? nullptr
             : "an integer that fits the parameter's type";
}

}  // namespace

ArgumentTraits traits_of(const Array& array) {
  ArgumentValue value;
  read_array(array, value);
  ArgumentTraits traits{ArgumentTraits::Kind::tensor, array.dtype()};
  classify(value, traits);
  return traits;
}

void Call::spread(const Source& source, std::span<const Argument> passed) {
  constexpr size_t most_arguments = 1024;
  // An error describes the call as it was made.
  given.assign(passed.begin(), passed.end());
  if (given.size() != source.parameters.size()) {
    fail_at(source.where, describe(source), " has ", given.size(), " arguments, but the kernel takes ",
            source.parameters.size());
  }
  for (size_t i = 0; i < passed.size(); ++i) {
    if (const char* wanted = mismatch(source.parameters[i], passed[i]))
      fail_at(source.where, "argument ", i + 1, " of ", describe(source), " must be ", wanted);
  }
  given.clear();
  parameters.clear();
  for (int i = 0; i < std::ssize(passed); ++i) {
    if (source.parameters[i].kind == Parameter::Kind::tensors) {
      for (const Array& array : *static_cast<const std::vector<Array>*>(passed[i].object))
        given.push_back(Argument::of(array));
    } else if (source.parameters[i].kind == Parameter::Kind::texture) {
      given.push_back(Argument::of(detail::TextureAccess::array(*static_cast<const Texels*>(passed[i].object))));
    } else {
      given.push_back(passed[i]);
    }
    parameters.resize(given.size(), i);
  }
  if (given.size() > most_arguments)
    fail_at(source.where, source.name, " is given ", given.size(), " arguments in all, and a call takes up to ",
            most_arguments);
}

void Call::bind(const Source& source, std::span<const Argument> passed) {
  spread(source, passed);
  std::vector<ArgumentValue>& values = arguments.values;
  values.assign(given.size(), {});
  signature.arguments.assign(given.size(), {});
  signature.wide = false;
  device = Device::cpu();
  const Array* first_array = nullptr;
  for (size_t i = 0; i < given.size(); ++i) {
    const Argument& argument = given[i];
    ArgumentTraits& traits = signature.arguments[i];
    Parameter::Kind kind = source.parameters[parameters[i]].kind;
    if (argument.kind == Argument::Kind::number)
      values[i].number = ir::read_number(argument.object, argument.number_type);
    if (kind == Parameter::Kind::scalar) traits = {ArgumentTraits::Kind::scalar, argument.number_type};
    if (argument.kind != Argument::Kind::array) continue;

    const Array& array = array_of(argument);
    if (first_array == nullptr) device = (first_array = &array)->device();
    if (array.device() != device) {
      fail_at(source.where, "the arrays of ", describe(source), " are on different devices, ", device, " and ",
              array.device(), "; move one with to()");
    }
    read_array(array, values[i]);
    traits = {ArgumentTraits::Kind::tensor, array.dtype()};
    signature.wide = classify(values[i], traits) || signature.wide;
    if (kind == Parameter::Kind::texture) {
      values[i].texture = detail::TextureAccess::options(*static_cast<const Texels*>(passed[parameters[i]].object));
      // A handle's low bits mean nothing.
      traits.alignment = ir::vector_bytes;
    }
    auto is_same = [&](size_t other) {
      const ArgumentTraits& earlier = signature.arguments[other];
      return earlier.kind == traits.kind && earlier.dtype == traits.dtype && is_same_view(values[other], values[i]);
    };
    // Arrays with no elements may all have one address.
    if (values[i].begin == values[i].end) traits.same_as = static_cast<uint16_t>(i);
    while (!is_same(traits.same_as)) ++traits.same_as;
  }
}

std::string Call::describe(const Source& source) const {
  std::vector<std::string> parts;
  for (const Argument& argument : given) parts.push_back(describe_argument(argument));
  return cat(source.name, '(', joined(parts, ", "), ')');
}

}  // namespace tegula::runtime

bool tegula::overlap(const Array& a, const Array& b) {
  ir::ArgumentValue first, second;
  runtime::read_array(a, first);
  runtime::read_array(b, second);
  return a.device() == b.device() && runtime::overlap(first, second);
}
