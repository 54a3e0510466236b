// Phrases that a report's text and its data have in common.
#pragma once

#include "explain/explanation.h"

namespace tegula::detail {

std::string method_of(const passes::ConversionNote& note);
std::string unit_of(const passes::DotNote& note);
std::string source_of(const passes::DotNote& note, int side);

/// A tile that a line makes, in a layout that is new on that line.
struct LaidOutTile {
  SourceLine where;
  DType dtype;
  Distribution distribution;
};
std::vector<LaidOutTile> tiles_of(const Explanation& explanation);

}  // namespace tegula::detail
