// How types, constants and instructions are written in CUDA.
//
// A 16-bit float is its bits, in an unsigned short. A pack is its bytes, in 32-bit words.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/ir.h"

namespace tegula::cuda {

std::string type_name(const ir::Type& type);
/// Whether a pack is declared as floats, as an f32 accumulator is. Other packs hold plain words. With words, ptxas
/// would insert moves between a wgmma and the arithmetic on its accumulator.
bool holds_floats(const ir::Type& type);
int bytes_of(const ir::Type& type);
/// The letter that inline PTX knows a register of this type by.
char constraint(const ir::Type& type);
/// The unsigned type of this many bytes.
std::string raw_type(int bytes);
/// One 32-bit word of a pack of `bytes`.
std::string word_of(const std::string& pack, int bytes, int index);
std::string literal(ir::Number value, DType dtype);
/// A scalar's bits as an unsigned integer, and back.
std::string to_bits(const std::string& value, DType dtype);
std::string from_bits(const std::string& bits, DType dtype);

/// A 32-bit input of inline PTX.
std::string word_input(const std::string& value);
/// A statement for an instruction that orders memory. `inputs` are its bindings, such as `"r"(v3)`.
std::string volatile_ptx(const std::string& instruction, const std::vector<std::string>& inputs = {});

/// The small functions around PTX instructions that a kernel has asked for. Each returns the function's name.
class Helpers {
 public:
  /// `operands` are PTX's operands after the result.
  std::string instruction(const std::string& opcode, const ir::Type& result, const std::vector<ir::Type>& operands);
  /// `name(pointer, predicate)`, which gives zeros if the predicate is false.
  std::string global_load(int bytes, bool read_only);
  /// `name(pointer, predicate, bits)`.
  std::string global_store(int bytes);
  /// The 32-bit address of a pointer into shared memory, as an expression.
  std::string shared_address(const std::string& pointer);
  /// The same, for that place in another block of the cluster.
  std::string peer_address(const std::string& pointer, const std::string& rank);
  std::string define(const std::string& name, const std::string& definition);

  std::string text() const;

 private:
  std::set<std::string> names_;
  std::string definitions_;
};

}  // namespace tegula::cuda
