// The operands and attributes of each operation, by name. operations.def says which operation has which form.
//
//   builder.append(Store{memory, offsets, mask, data});    builds one
//   op.as<Store>().mask                                    reads one
//   op.edit<Store>([](Store& store) { store.tma = {}; });  changes one
//
// An operation that reads or writes memory has that memory, or a view of it, as its first operand.
#pragma once

#include <algorithm>

#include "ir/async_forms.h"
#include "ir/thread_forms.h"
#include "ir/tile_forms.h"

namespace tegula::ir {

/// For each code: whether it has this form.
template <IsForm Form>
inline constexpr std::array<bool, table::rows.size()> codes_with_form{
#define OPERATION(name, Own, effect, dialects, traits) std::is_same_v<Own, Form>,
#include "ir/operations.def"
};

template <IsForm Form>
constexpr bool has_form(Code code) {
  return codes_with_form<Form>[static_cast<size_t>(code)];
}

/// The one operation that has this form.
template <IsForm Form>
constexpr Code only_code_with_form() {
  constexpr auto& codes = codes_with_form<Form>;
  static_assert(std::count(codes.begin(), codes.end(), true) == 1, "several operations have this form: name one");
  return static_cast<Code>(std::find(codes.begin(), codes.end(), true) - codes.begin());
}

}  // namespace tegula::ir
