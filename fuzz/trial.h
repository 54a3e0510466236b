// One random program with its arguments, run on several devices.
#pragma once

#include <functional>
#include <string>

#include "choices.h"
#include "tegula/array.h"

namespace tegula::fuzz {

/// Draws a program and its arguments, calls it, and returns all the memory round its result.
Array run_program(Choices& choose, Device device);

struct Verdict {
  /// A program is refused if it asks for more than the language or the chip allows.
  enum class Kind : uint8_t { agrees, is_refused, is_wrong } kind;
  std::string reason = {};
};

/// Holds each device to the reference interpreter.
Verdict judge(Choices& choices, const std::vector<Device>& devices);

/// The simplest choices that could be found for which `is_wrong` still holds.
std::vector<int> shrunk(std::vector<int> made, const std::function<bool(Choices&)>& is_wrong);

/// Its call and its trace, and the choices that make it again.
std::string describe_program(const std::vector<int>& made);

}  // namespace tegula::fuzz
