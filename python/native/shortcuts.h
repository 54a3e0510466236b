// Most calls from a model are like an earlier one in all but their addresses. If that one made its result with one
// launch, they repeat the launch, and skip the operation's checks and choices. The GIL guards all of this.
#pragma once

#include "exchange.h"
#include "runtime/observers.h"

namespace tegula::python {

/// All that an operation can see of its arguments, and their addresses.
class CallKey {
 public:
  CallKey() { words_.reserve(usual_words); }
  void add(nb::handle tensor);
  void add(double number) { words_.push_back(std::bit_cast<int64_t>(number)); }
  void add(std::optional<double> number) {
    words_.insert(words_.end(), {number ? 1 : 0, std::bit_cast<int64_t>(number.value_or(0))});
  }

 private:
  friend class Shortcuts;
  static constexpr size_t usual_words = 48;
  /// False if some tensor is not PyTorch's, or is empty.
  bool is_usable_ = true;
  std::vector<int64_t> words_;
  std::vector<char*> addresses_;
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
    const runtime::Program* program = nullptr;
    runtime::Call call = {};
    /// For each of the kernel's arguments, which address it takes: a tensor's, the result's after those, or -1 for
    /// none.
    std::vector<int> sources = {};
    Shape shape = {};
    DType dtype = boolean;
    bool is_like_first = false;
  };
  /// The newest is last.
  std::vector<std::shared_ptr<const Shortcut>> known_;
};

}  // namespace tegula::python
