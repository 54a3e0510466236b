// The shipped operations by name, and their inputs as the command line gives them.
#pragma once

#include <string>
#include <vector>

#include "tegula/array.h"

namespace tegula::tool {

struct Operation {
  std::string name;
  /// Those in brackets are optional, and come last.
  std::vector<std::string> inputs;
  std::string summary;
  Array (*run)(const std::vector<Array>& inputs);
};

/// Refuses an unknown name, and a wrong number of inputs.
const Operation& find_operation(const std::string& name, size_t input_count);
/// For --help.
std::string list_operations();

/// An array with no memory, from a description like "f32[65536,8,256]" or from a .npy file.
Array described_array(const std::string& text);

}  // namespace tegula::tool
