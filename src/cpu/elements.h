// The C++ for one element of a tile. A tile that is used once, or is cheap, is worked out where it is used, so that a
// chain of operations becomes one loop. The others are arrays.
#pragma once

#include <map>

#include "cpu/tile_array.h"

namespace tegula::cpu {

class Elements {
 public:
  explicit Elements(const ir::Function& function);

  /// Whether the value is stored in a variable or an array, rather than computed at each use.
  bool is_held(ir::Value value) const { return is_held_[value.id]; }
  static std::string name(ir::Value value);
  /// Says where a held tile is, before its first use.
  void hold_in(ir::Value value, const TileArray& array) { arrays_.insert_or_assign(value, array); }
  const TileArray& array_of(ir::Value value) const { return arrays_.at(value); }
  /// The element, in a held tile.
  std::string place(ir::Value value, const Coordinates& at) const;
  /// The expression for one element. Both may emit lines that compute its subexpressions.
  std::string get(ir::Value value, const Coordinates& at);
  std::string compute(const ir::Op& op, const Coordinates& at);

  Coordinates source_coordinates(const ir::Op& movement, const Coordinates& at) const;

  void line(const std::string& text);
  /// Writes `head {`, the body, and `}`.
  void block(const std::string& head, const std::function<void()>& body);
  const std::string& text() const { return text_; }

 private:
  std::string picked(const ir::Pick& pick, const Coordinates& at);

  const ir::Function& function_;
  std::vector<bool> is_held_;
  std::map<ir::Value, TileArray> arrays_;
  /// What has been worked out in the blocks that are open.
  std::map<std::pair<ir::Value, Coordinates>, std::string> known_;
  std::string text_;
  size_t depth_ = 1;
  int temporaries_ = 0;
};

/// `from` is the type of the last operand.
std::string elementwise(ir::Code code, DType from, DType to, const std::vector<std::string>& operands);
std::string literal(ir::Number value, DType dtype);
std::string converted(const std::string& value, DType from, DType to);

}  // namespace tegula::cpu
