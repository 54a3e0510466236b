// What tells one call on PyTorch's tensors from another, apart from their addresses.
#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <span>

#include "ir/signature.h"
#include "pytorch.h"

namespace tegula::python {

/// All that a kernel or an operation can see of its arguments, and their addresses.
class CallKey {
 public:
  template <class... Arguments>
  explicit CallKey(const Arguments&... arguments) {
    (add(arguments), ...);
  }

  void add(nb::handle tensor);
  void add(double number) { append(std::bit_cast<int64_t>(number)); }
  void add(std::integral auto number) { append(number); }
  void add(std::optional<double> number) {
    append(number ? 1 : 0);
    add(number.value_or(0));
  }
  void append(int64_t word) {
    if (word_count_ == most_words) is_repeatable_ = false;
    if (is_repeatable_) words_[word_count_++] = word;
  }

  /// Whether every tensor is. Otherwise the key is incomplete, and must not be used.
  bool is_plain() const { return is_plain_ && first_.is_valid(); }
  /// False if some tensor is empty or has more axes than an array can, or if there are too many.
  bool is_repeatable() const { return is_repeatable_; }
  std::span<const int64_t> words() const { return {words_.data(), word_count_}; }
  std::span<char* const> addresses() const { return {addresses_.data(), address_count_}; }
  nb::handle first_tensor() const { return first_; }

 private:
  static constexpr size_t most_tensors = 32, most_words = 512;

  bool is_plain_ = true, is_repeatable_ = true;
  /// These are not vectors, since allocating them would take a tenth of a short call's time.
  std::array<int64_t, most_words> words_;
  std::array<char*, most_tensors> addresses_;
  size_t word_count_ = 0, address_count_ = 0;
  nb::handle first_;
};

/// What was learnt from the latest calls, by their keys. The GIL guards it.
template <class Learnt>
class KnownCalls {
 public:
  bool is_empty() const { return known_.empty(); }

  /// Null if there is none. It is shared, since another thread can change the list whenever this one lets go of the
  /// GIL.
  std::shared_ptr<const Learnt> find(const CallKey& key) const {
    auto found = std::find_if(known_.rbegin(), known_.rend(),
                              [&](const auto& each) { return std::ranges::equal(each.first, key.words()); });
    return key.is_repeatable() && found != known_.rend() ? found->second : nullptr;
  }

  void add(const CallKey& key, Learnt learnt) {
    constexpr size_t most_known = 32;
    if (known_.size() == most_known) known_.erase(known_.begin());
    known_.emplace_back(std::vector(key.words().begin(), key.words().end()),
                        std::make_shared<Learnt>(std::move(learnt)));
  }

 private:
  /// The newest is last.
  std::vector<std::pair<std::vector<int64_t>, std::shared_ptr<const Learnt>>> known_;
};

}  // namespace tegula::python
