// The decisions that make one random program. They are drawn once and replayed for each device. 0 is always the
// plainest, and a list that has run out gives 0, so a shorter list with smaller numbers is a simpler program.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <vector>

namespace tegula::fuzz {

class Choices {
 public:
  explicit Choices(uint32_t seed) : engine_(seed) {}
  explicit Choices(std::vector<int> made) : made_(std::move(made)) {}

  int below(int64_t count) {
    if (next_ == made_.size()) made_.push_back(engine_ ? static_cast<int>((*engine_)() % count) : 0);
    return made_[next_++] %= static_cast<int>(count);
  }
  /// True about once in `times`.
  bool rarely(int times) { return below(times) == times - 1; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  size_t position() const { return next_; }
  void rewind(size_t position = 0) { next_ = position; }
  /// Those that have been asked for since the last `rewind`.
  std::vector<int> used() const { return {made_.begin(), made_.begin() + static_cast<int>(next_)}; }

 private:
  std::optional<std::mt19937> engine_;
  std::vector<int> made_;
  size_t next_ = 0;
};

}  // namespace tegula::fuzz
