#include "cuda/operations.h"

#include "support/text.h"

namespace tegula::cuda {

std::vector<std::string> Names::operator()(const ir::Values& values) const {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (ir::Value value : values) names.push_back(names_[value.id]);
  return names;
}

std::string Spelling::shared_input(ir::Value buffer, ir::Value offset) const {
  return word_input(helpers.shared_address(cat(name(buffer), " + ", name(offset))));
}

}  // namespace tegula::cuda
