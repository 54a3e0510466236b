// Most calls from a model are like an earlier one in all but their addresses. If that one made its result with one
// launch, they repeat the launch, and skip the operation's checks and choices. The GIL guards all of this.
#pragma once

#include <span>

#include "exchange.h"
#include "runtime/observers.h"

namespace tegula::python {

/// All that an operation can see of its arguments, and their addresses.
class CallKey {
 public:
  template <class... Arguments>
  explicit CallKey(const Arguments&... arguments) {
    (add(arguments), ...);
  }

  /// Whether every tensor is. Otherwise the key is incomplete, and must not be used.
  bool is_plain() const { return is_plain_ && first_.is_valid(); }

 private:
  friend class Shortcuts;
  static constexpr size_t most_tensors = 3, most_words = most_tensors * (8 + 2 * ir::max_rank) + 4;

  void add(nb::handle tensor);
  void add(double number) { append(std::bit_cast<int64_t>(number)); }
  void add(std::optional<double> number) {
    append(number ? 1 : 0);
    add(number.value_or(0));
  }
  void append(int64_t word) { words_.at(word_count_++) = word; }
  std::span<const int64_t> words() const { return {words_.data(), word_count_}; }
  std::span<char* const> addresses() const { return {addresses_.data(), address_count_}; }

  bool is_plain_ = true;
  /// False if some tensor is empty, or has more axes than an array can.
  bool is_repeatable_ = true;
  /// These are not vectors, since allocating them would take a tenth of a short call's time.
  std::array<int64_t, most_words> words_;
  std::array<char*, most_tensors> addresses_;
  size_t word_count_ = 0, address_count_ = 0;
  nb::handle first_;
};

/// For one operation.
class Shortcuts {
 public:
  /// The result, or null if there is no shortcut.
  nb::object repeat(const CallKey& key) const;
  /// Does the call in full, and remembers it if it can be repeated.
  nb::object learn(const CallKey& key, Exchange& exchange, const std::function<Array(const Stream&)>& work);

 private:
  struct Shortcut {
    std::vector<int64_t> words;
    const runtime::Program* program;
    runtime::Call call;
    /// For each of the kernel's arguments, which address it takes: a tensor's, the result's after those, or -1 for
    /// none.
    std::vector<int> sources;
    pytorch::Maker make_result;
  };
  /// The newest is last.
  std::vector<std::shared_ptr<const Shortcut>> known_;
};

}  // namespace tegula::python
