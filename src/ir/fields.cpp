#include "ir/fields.h"

#include <algorithm>
#include <sstream>

#include "ir/forms.h"
#include "support/numbers.h"

namespace tegula::ir {

std::vector<std::string> split_names(std::string_view list) {
  std::string spaced(list);
  std::replace(spaced.begin(), spaced.end(), ',', ' ');
  std::istringstream words(spaced);
  std::vector<std::string> names;
  for (std::string name; words >> name;) names.push_back(name);
  return names;
}

std::vector<std::string> names_of(Code /*any*/) {
  std::vector<std::string> names;
  names.reserve(table::rows.size());
  for (const table::Row& row : table::rows) names.emplace_back(row.name);
  return names;
}

std::vector<std::string> names_of(DType /*any*/) {
  std::vector<std::string> names;
  names.reserve(all_dtypes.size());
  for (DType dtype : all_dtypes) names.push_back(to_string(dtype));
  return names;
}

const std::vector<Field>& fields_of(Code code) {
  static const std::vector<std::vector<Field>> all{
#define OPERATION(name, Form, effect, dialects, traits) fields_of<Form>(),
#include "ir/operations.def"
  };
  return all[static_cast<size_t>(code)];
}

}  // namespace tegula::ir
