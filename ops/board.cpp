#include "board.h"

#include "gradients.h"

namespace tegula::ops {
namespace {

constexpr int64_t flag = int64_t{1} << 32, low_half = flag - 1;

int64_t words_in(DType dtype) { return size_of(dtype) / 4; }

}  // namespace

// The words are (bundles + 1, fields or their halves, places, rows). The first of the spare bundle counts the tickets.
Array cleared_board(const Shape& shape, DType dtype, Device device, const Stream& stream) {
  Array words = scratch({shape[0] + 1, shape[1] * words_in(dtype), shape[2], shape[3]}, i64, device, stream);
  fill_with_zeros(words, stream);
  return words;
}

Tile Board::take_ticket() const { return atomic_add(words_.at(words_.size(0) - 1, 0, 0, 0), 1).fill(0).to(i32); }

void Board::publish(const Tile& bundle, const Tile& place, const std::vector<Tile>& fields) const {
  int64_t plane = 0;
  for (const Tile& field : fields) {
    Tile bits = transpose(words_in(dtype_) == 1 ? field.bitcast(u32).to(i64) : field.bitcast(i64));
    for (int half = 0; half < words_in(dtype_); ++half)
      atomic_store(words_[bundle][plane++].window(bits.shape(), {place, 0}), (bits >> 32 * half & low_half) | flag);
  }
}

std::vector<Tile> Board::await(const Tile& bundle, const Tile& places, int64_t fields, int64_t rows) const {
  std::vector<Tile> seen(fields * words_in(dtype_));
  auto look = [&] {
    for (int64_t plane = 0; plane < std::ssize(seen); ++plane)
      seen[plane] = atomic_load(words_[bundle][plane].at(places, arange(rows))).fill(flag);
  };
  auto is_any_missing = [&] {
    Tile is_missing = seen[0] == 0;
    for (size_t plane = 1; plane < seen.size(); ++plane) is_missing = is_missing || seen[plane] == 0;
    return any(is_missing);
  };
  look();
  loop_while(is_any_missing, look);
  std::vector<Tile> numbers;
  for (int64_t field = 0; field < fields; ++field) {
    Tile bits = words_in(dtype_) == 1 ? seen[field].to(u32) : (seen[2 * field] & low_half) | seen[2 * field + 1] << 32;
    numbers.push_back(bits.bitcast(dtype_));
  }
  return numbers;
}

}  // namespace tegula::ops
