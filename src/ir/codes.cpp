#include "ir/codes.h"

namespace tegula::ir {

std::string to_string(Dialect dialect) {
  static constexpr std::array names{"traced", "masked", "distributed", "threads"};
  return names.at(static_cast<size_t>(dialect));
}

bool is_allowed_in(Code code, Dialect dialect) {
  table::Dialects allowed = table::row(code).dialects;
  return allowed.first <= dialect && dialect <= allowed.last;
}

bool takes(Code code, DType dtype) {
  if (is_approximate(code)) return dtype == f32;
  if (dtype == boolean) return has(code, table::on_bools);
  return has(code, is_float(dtype) ? table::on_floats : table::on_integers);
}

std::string to_string(Code code) { return std::string(table::row(code).name); }

}  // namespace tegula::ir
