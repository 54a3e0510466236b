#pragma once

#include <string>

namespace tegula {

/// A string literal that holds `text`.
std::string quoted_for_c(const std::string& text);

}  // namespace tegula
