#include "ir/codes.h"

#include <array>

namespace tegula::ir {

Effect effect_of(Code code) {
  switch (code) {
    case Code::load_view:
    case Code::load:
    case Code::read: return Effect::reads;
    case Code::atomic_view:
    case Code::atomic:
    case Code::update:
    case Code::store_view:
    case Code::store:
    case Code::write: return Effect::writes;
    case Code::grid:
    case Code::require:
    case Code::expect:
    case Code::shared_buffer:
    case Code::barrier: return Effect::pinned;
    case Code::threads:
    case Code::loop:
    case Code::branch: return Effect::nested;
    default: return Effect::none;
  }
}

std::string to_string(Code code) {
  static constexpr std::array names{"constant",
                                    "iota",
                                    "memory",
                                    "size",
                                    "stride",
                                    "scalar",
                                    "grid_reciprocal",
                                    "negate",
                                    "abs",
                                    "bit_not",
                                    "exp",
                                    "exp2",
                                    "log",
                                    "log2",
                                    "sqrt",
                                    "rsqrt",
                                    "sin",
                                    "cos",
                                    "tanh",
                                    "erf",
                                    "floor",
                                    "ceil",
                                    "round",
                                    "fast_exp2",
                                    "fast_reciprocal",
                                    "cast",
                                    "bitcast",
                                    "add",
                                    "subtract",
                                    "multiply",
                                    "divide",
                                    "fast_divide",
                                    "remainder",
                                    "pow",
                                    "min",
                                    "max",
                                    "bit_and",
                                    "bit_or",
                                    "bit_xor",
                                    "shift_left",
                                    "shift_right",
                                    "less",
                                    "less_equal",
                                    "equal",
                                    "not_equal",
                                    "select",
                                    "broadcast",
                                    "reshape",
                                    "permute",
                                    "slice",
                                    "convert",
                                    "view",
                                    "scattered_view",
                                    "restrict",
                                    "atomic_view",
                                    "load_view",
                                    "store_view",
                                    "fill",
                                    "join",
                                    "reduce",
                                    "reduce_in_warp",
                                    "scan",
                                    "scan_in_warp",
                                    "atomic",
                                    "load",
                                    "store",
                                    "grid",
                                    "require",
                                    "loop",
                                    "branch",
                                    "threads",
                                    "expect",
                                    "shared_buffer",
                                    "barrier",
                                    "thread_index",
                                    "shuffle",
                                    "ballot",
                                    "block_index",
                                    "pack",
                                    "extract",
                                    "round_pair",
                                    "read",
                                    "write",
                                    "update"};
  static_assert(names.size() == static_cast<size_t>(Code::update) + 1);
  return names[static_cast<size_t>(code)];
}

}  // namespace tegula::ir
