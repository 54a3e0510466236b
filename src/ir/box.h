// A window of a matrix as the copy engine sees it. It clips each axis to [0, size).
#pragma once

#include <array>

#include "ir/builder.h"

namespace tegula::ir {

struct Box {
  struct Axis {
    /// The host knows the size and the stride.
    Value origin, size, stride;
    /// Otherwise the access has a nearer edge than the engine's.
    bool is_exact;
  };
  /// `offset` is aligned. Nothing moves unless `valid`. A store must go another way unless `usable`.
  Value memory, offset, valid, usable;
  std::array<Axis, 2> axes;
  /// The axis whose stride is 1.
  int inner;

  static Box of(const Function& function, Value box) {
    const Op& op = *function[box].definition;
    const Values& v = op.operands;
    return {v[0],
            v[1],
            v[2],
            v[3],
            {{{v[4], v[5], v[6], op.attributes[0] != 0}, {v[7], v[8], v[9], op.attributes[1] != 0}}},
            static_cast<int>(op.attributes[2])};
  }

  Value build(Builder& builder) const {
    Values operands{memory, offset, valid, usable};
    for (const Axis& axis : axes) operands.insert(operands.end(), {axis.origin, axis.size, axis.stride});
    return builder.intern(Code::box, {boolean}, operands, {axes[0].is_exact ? 1 : 0, axes[1].is_exact ? 1 : 0, inner});
  }
};

/// Where a `load`, `fetch` or `store` has its box among its operands.
inline size_t box_position(const Op& access) { return access.code == Code::store ? 4 : 3; }
/// Null if it has none.
inline Value box_of(const Op& access) {
  return access.operands.size() > box_position(access) ? access.operands[box_position(access)] : Value{};
}
inline void drop_box(Op& access) { access.operands.resize(box_position(access)); }

}  // namespace tegula::ir
