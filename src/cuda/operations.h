// The CUDA C++ for one operation: an expression if it has a result, else a statement without its semicolon.
#pragma once

#include "cuda/spelling.h"

namespace tegula::cuda {

/// What each value is called in the CUDA. A constant's name is its literal.
class Names {
 public:
  explicit Names(const ir::Function& function) : names_(function.value_count()) {}
  const std::string& operator()(ir::Value value) const { return names_[value.id]; }
  std::vector<std::string> operator()(const ir::Values& values) const;
  const std::string& set(ir::Value value, std::string name) { return names_[value.id] = std::move(name); }

 private:
  std::vector<std::string> names_;
};

struct Spelling {
  const ir::Function& function;
  const ir::Op& op;
  const Names& name;
  Helpers& helpers;

  /// The 32-bit address of element `offset` of a shared buffer, as an input of inline PTX.
  std::string shared_input(ir::Value buffer, ir::Value offset) const;
};

/// Of an elementwise operation.
std::string elementwise(const Spelling& spelling);
/// Of the other pure operations, which move bits between registers and lanes.
std::string register_operation(const Spelling& spelling);
/// `read_only` if the kernel never writes that memory.
std::string access(const Spelling& spelling, bool read_only);
std::string texture_read(const Spelling& spelling);
/// For the tensor cores, and the loads and stores of their fragments.
std::string matrix_instruction(const Spelling& spelling);
/// cp.async and TMA, and the commits, waits and fences of all asynchronous work.
std::string asynchronous_instruction(const Spelling& spelling);
/// Barriers, checks, prints and the author's PTX.
std::string statement(const Spelling& spelling);

}  // namespace tegula::cuda
