// One random program with its arguments, run on several devices.
#pragma once

#include <functional>
#include <string>

#include "choices.h"
#include "tegula/array.h"

namespace tegula::fuzz {

/// A view with any order of axes, padding, steps and alignment, and all the memory that it lies in.
std::pair<Array, Array> any_array(Choices& choose, const Shape& shape, DType dtype, Device device, bool is_input,
                                  bool is_regular);

/// Draws a program and its arguments, calls it, and returns all the memory round its result.
Array run_program(Choices& choose, Device device);

struct Verdict {
  /// A program is refused if it asks for more than the language or the chip allows.
  enum class Kind : uint8_t { agrees, is_refused, is_wrong } kind;
  std::string reason = {};
};

/// Holds each device to the reference interpreter.
Verdict judge(Choices& choices, const std::vector<Device>& devices);

/// In gradients.cpp. Holds a program's derived gradient on the interpreter to finite differences, and each device's to
/// that.
Verdict judge_gradient(Choices& choices, const std::vector<Device>& devices);

/// The simplest choices that could be found for which `is_wrong` still holds.
std::vector<int> shrunk(std::vector<int> made, const std::function<bool(Choices&)>& is_wrong);

/// The calls and traces of its kernels, and the choices that make it again.
std::string describe_program(const std::vector<int>& made, bool is_gradient = false);
/// Calls a smooth program, and its gradient.
void run_with_gradient(Choices& choose, Device device);

}  // namespace tegula::fuzz
