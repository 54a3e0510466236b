// Loops over a tile, a row at a time. A mask's edges become the bounds of the innermost loop, which then has no test
// in it, and vectorises.
#pragma once

#include "cpu/elements.h"

namespace tegula::cpu {

using Visit = std::function<void(const Coordinates&)>;

class Rows {
 public:
  Rows(const ir::Function& function, Elements& elements) : function_(function), elements_(elements) {}

  /// Loops over every axis but `axis`, whose coordinate is left at 0.
  void each_row(const Shape& shape, int axis, const Visit& visit);
  /// Loops along `axis`. `independent` promises the C++ compiler that the iterations do not depend on each other.
  void along(Coordinates at, int axis, const std::string& begin, const std::string& end, bool independent,
             const Visit& visit);
  /// With the loop along `axis` innermost.
  void each_element(const Shape& shape, int axis, const Visit& visit);

  /// Declares `low` and `high`, outside which `mask` is false in the row at `at`. Returns a function that gives the
  /// test still needed between them.
  std::function<std::string(const Coordinates&)> bound(ir::Value mask, const Coordinates& at, int axis, int64_t extent);

  /// How much an integer tile grows at each step along `axis`, if that is a constant.
  std::optional<int64_t> slope(ir::Value value, int axis);

 private:
  /// Narrows `low` and `high` by `mask`. Returns whether they now express all of it.
  bool tighten(ir::Value mask, const Coordinates& at, int axis);
  /// The source's axis behind `axis` of a movement's result: -1 for a broadcast axis, and empty if none can be named,
  /// as when a reshape splits it.
  std::optional<int> source_axis(const ir::Op& movement, int axis) const;

  const ir::Function& function_;
  Elements& elements_;
  std::map<std::pair<ir::Value, int>, std::optional<int64_t>> slopes_;
};

}  // namespace tegula::cpu
