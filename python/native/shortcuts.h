// Most calls from a model are like an earlier one in all but their addresses. If that one made its result with one
// launch, they repeat the launch, and skip the operation's checks and choices. The GIL guards all of this.
#pragma once

#include "call_key.h"
#include "exchange.h"
#include "runtime/observers.h"

namespace tegula::python {

/// For one operation.
class Shortcuts {
 public:
  /// The result, or null if there is no shortcut.
  nb::object repeat(const CallKey& key) const;
  /// Does the call in full, and remembers it if it can be repeated.
  nb::object learn(const CallKey& key, Exchange& exchange, const std::function<Array(const Stream&)>& work);

 private:
  struct Shortcut {
    const runtime::Program* program;
    runtime::Call call;
    /// For each of the kernel's arguments, which address it takes: a tensor's, the result's after those, or -1 for
    /// none.
    std::vector<int> sources;
    pytorch::Maker make_result;
  };
  KnownCalls<Shortcut> known_;
};

}  // namespace tegula::python
