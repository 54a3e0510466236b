// What the table in operations.def says about each operation.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tegula/types.h"

namespace tegula::ir {

enum class Code : uint8_t {
#define OPERATION(name, Form, effect, dialects, traits) name,
#include "ir/operations.def"
};

/// What an operation does besides giving results.
enum class Effect : uint8_t {
  none,
  reads,
  writes,
  /// It stays where it is and is never removed.
  pinned,
  /// Whatever its regions do.
  nested,
};

/// The levels of the IR, from the top. They share one data structure, and differ in the operations that they allow.
enum class Dialect : uint8_t {
  /// As the author wrote it: views of tensors, and elements that can be absent.
  traced,
  /// Accesses take tiles of offsets and masks.
  masked,
  /// Each tile that is held in registers has a layout, and operations that meet element by element agree on it.
  distributed,
  /// One thread's program. A value of shape (n) is n elements packed in that thread's registers.
  threads,
};
std::string to_string(Dialect dialect);

namespace table {

/// The first and the last dialect that allow an operation.
struct Dialects {
  Dialect first, last;
};
inline constexpr Dialects everywhere{Dialect::traced, Dialect::threads};
inline constexpr Dialects in_traces{Dialect::traced, Dialect::traced};
inline constexpr Dialects before_layouts{Dialect::traced, Dialect::masked};
inline constexpr Dialects on_tiles{Dialect::traced, Dialect::distributed};
inline constexpr Dialects with_masks{Dialect::masked, Dialect::distributed};
inline constexpr Dialects after_edges{Dialect::masked, Dialect::threads};
inline constexpr Dialects with_layouts{Dialect::distributed, Dialect::distributed};
inline constexpr Dialects after_layouts{Dialect::distributed, Dialect::threads};
inline constexpr Dialects in_threads{Dialect::threads, Dialect::threads};

enum Trait : uint16_t {
  plain = 0,
  /// The launch passes its value.
  parameter = 1 << 0,
  movement = 1 << 1,
  /// It moves data between registers and memory, and can be read as an `Access`.
  access = 1 << 2,
  buffer = 1 << 3,

  /// An operation is elementwise if it has any of these, which say what its operands may be.
  on_floats = 1 << 4,
  on_integers = 1 << 5,
  on_bools = 1 << 6,
  on_numbers = on_floats | on_integers,
  on_bits = on_integers | on_bools,
  on_any = on_numbers | on_bools,

  commutative = 1 << 7,
  /// Its result is bool.
  comparison = 1 << 8,
  /// A small error in an operand can make a large one in the result.
  discontinuous = 1 << 9,
  /// A fast instruction of the GPU, for f32 only.
  approximate = 1 << 10,
};

struct Row {
  Code code;
  std::string_view name;
  Effect effect;
  Dialects dialects;
  int traits;
};

inline constexpr std::array rows{
#define OPERATION(name, Form, effect, dialects, traits) Row{Code::name, #name, Effect::effect, dialects, traits},
#include "ir/operations.def"
};

constexpr const Row& row(Code code) { return rows[static_cast<size_t>(code)]; }
constexpr bool has(Code code, Trait trait) { return (row(code).traits & trait) != 0; }

}  // namespace table

constexpr Effect effect_of(Code code) { return table::row(code).effect; }
constexpr bool is_parameter(Code code) { return has(code, table::parameter); }
constexpr bool is_movement(Code code) { return has(code, table::movement); }
constexpr bool is_access(Code code) { return has(code, table::access); }
constexpr bool is_buffer(Code code) { return has(code, table::buffer); }
constexpr bool is_elementwise(Code code) { return has(code, table::on_any); }
constexpr bool is_commutative(Code code) { return has(code, table::commutative); }
constexpr bool is_comparison(Code code) { return has(code, table::comparison); }
constexpr bool is_discontinuous(Code code) { return has(code, table::discontinuous); }
constexpr bool is_approximate(Code code) { return has(code, table::approximate); }

bool is_allowed_in(Code code, Dialect dialect);
/// Whether an elementwise operation takes operands of this type.
bool takes(Code code, DType dtype);
std::string to_string(Code code);

}  // namespace tegula::ir
