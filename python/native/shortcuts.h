// Most calls from a model are like an earlier one in all but their addresses. If that one's launches touched only its
// tensors and its results, they repeat the launches, and skip the operation's checks and choices. The GIL guards all of
// this.
#pragma once

#include "call_key.h"
#include "exchange.h"
#include "runtime/observers.h"

namespace tegula::python {

/// For one operation.
class Shortcuts {
 public:
  /// The result, or null if there is no shortcut. Several results come as a tuple.
  nb::object repeat(const CallKey& key) const;

  /// Does the call in full, and remembers it if it can be repeated. `work` makes an array, or a vector of them.
  template <class Work>
  nb::object learn(const CallKey& key, Exchange& exchange, const Work& work) {
    std::vector<Launch> launches;
    std::vector<Array> made;
    nb::object result = exchange.result_of([&](const Stream& stream) {
      runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
        launches.push_back(Launch::of(program, call));
        program.run(call, stream);
      });
      auto arrays = work(stream);
      made = {arrays};
      return arrays;
    });
    remember(key, std::move(launches), made);
    return result;
  }

 private:
  struct Launch {
    static Launch of(const runtime::Program& program, const runtime::Call& call);

    const runtime::Program* program;
    runtime::Call call;
    /// For each of the kernel's arguments: where the tensor that it is a view of starts, or null.
    std::vector<char*> starts;
    /// And that tensor's place among the call's, which the results follow, or -1.
    std::vector<int> sources = {};
  };
  struct Shortcut {
    std::vector<Launch> launches;
    std::vector<pytorch::Maker> makers;
  };
  static constexpr size_t most_results = 3;

  void remember(const CallKey& key, std::vector<Launch> launches, const std::vector<Array>& made);

  KnownCalls<Shortcut> known_;
};

}  // namespace tegula::python
