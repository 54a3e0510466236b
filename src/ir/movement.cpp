#include "ir/movement.h"

#include "support/numbers.h"

namespace tegula::ir {

Shape source_coordinates(const Function& function, const Op& movement, const Shape& coordinates) {
  const Shape& from = function.shape(movement.operands[0]);
  Shape source = coordinates;
  switch (movement.code) {
    case Code::broadcast:
      source.resize(from.size());
      for (size_t axis = 0; axis < from.size(); ++axis) source[axis] = from[axis] == 1 ? 0 : source[axis];
      return source;
    case Code::reshape:
      return coordinates_of(dot_product(coordinates, dense_strides(function.shape(movement.result()))), from);
    case Code::permute: return permuted(coordinates, inverse_permutation(movement.attributes));
    case Code::slice: source[movement.axis()] += movement.attributes[1]; return source;
    default: return source;
  }
}

}  // namespace tegula::ir
