#pragma once

#include <functional>

#include "bench.h"

namespace tegula::bench {

struct ProductCase {
  std::string name;
  std::function<ProductSpeed()> measure;
};

std::vector<ProductCase> product_cases();

}  // namespace tegula::bench
