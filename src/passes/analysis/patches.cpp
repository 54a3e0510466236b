#include "passes/analysis/patches.h"

#include <algorithm>

#include "ir/signature.h"
#include "layout/distribution.h"
#include "support/numbers.h"

namespace tegula::passes {
namespace {

/// Larger blocks reuse more, but leave fewer warps resident.
constexpr int64_t usual_patch_words = 100, longest_side = 8;
/// What a thread and a block can hold beside the results.
constexpr int64_t most_thread_words = 200, most_block_words = 50000;

int64_t patch_words(const Stencil& stencil, const Shape& block) {
  int64_t words = std::max(stencil.element_bytes / 4, 1);
  for (size_t axis = 0; axis < block.size(); ++axis) words *= block[axis] + stencil.reach[axis];
  return words;
}

}  // namespace

bool Stencil::overlaps() const {
  double covered = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    covered *= 1 + static_cast<double>(reach[axis]) / static_cast<double>(shape[axis]);
  return covered <= 0.8 * static_cast<double>(taps);
}

std::optional<Shape> choose_blocks(const Stencil& stencil, int threads) {
  const Shape& shape = stencil.shape;
  auto shifted_axes = std::ranges::count_if(stencil.reach, [](int64_t reach) { return reach > 0; });
  if (std::ssize(shape) + shifted_axes > ir::max_rank) return std::nullopt;
  int64_t most_results = std::max<int64_t>(product(shape) / std::max(threads, warp_size), 1);
  Shape block(shape.size(), 1);
  // Along the fastest axis a thread takes one vector, so that its neighbours' addresses stay adjacent.
  int64_t& width = block[stencil.fastest_axis];
  width = power_of_two_in(shape[stencil.fastest_axis],
                          std::min<int64_t>(ir::vector_bytes / stencil.element_bytes, longest_side));
  while (width > 1 && (width > most_results || patch_words(stencil, block) > most_thread_words)) width /= 2;

  // Then the side grows that saves most, for as long as one can.
  auto words_per_result = [&](const Shape& each) {
    return static_cast<double>(patch_words(stencil, each)) / static_cast<double>(product(each));
  };
  for (Shape last; block != last;) {
    last = block;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      Shape grown = last;
      do ++grown[axis];
      while (grown[axis] <= longest_side && shape[axis] % grown[axis] != 0);
      bool fits = grown[axis] <= longest_side && product(grown) <= most_results &&
                  patch_words(stencil, grown) <= usual_patch_words;
      if (axis != stencil.fastest_axis && fits && words_per_result(grown) < words_per_result(block)) block = grown;
    }
  }
  int64_t patches = product(shape) / product(block), words = patch_words(stencil, block);
  bool fits = words * (threads > 0 ? ceil_div(patches, threads) : 1) <= most_thread_words &&
              words * patches <= most_block_words;
  return fits ? std::optional(block) : std::nullopt;
}

}  // namespace tegula::passes
