#include "shortcuts.h"

#include <algorithm>

namespace tegula::python {

nb::object Shortcuts::repeat(const CallKey& key) const {
  std::shared_ptr<const Shortcut> shortcut = known_.find(key);
  if (!shortcut) return {};
  size_t count = shortcut->makers.size();
  std::array<nb::object, most_results> results;
  std::array<char*, most_results> made{};
  for (size_t i = 0; i < count; ++i) {
    results[i] = shortcut->makers[i](key.first_tensor());
    made[i] = pytorch::address_of(pytorch::describe(results[i]));
    if (reinterpret_cast<int64_t>(made[i]) % ir::vector_bytes != 0) return {};
  }
  Stream stream = pytorch::current_stream(shortcut->launches[0].call.device);
  for (const Launch& launch : shortcut->launches) {
    thread_local runtime::Call thread_call;
    runtime::Call& call = thread_call;
    call.arguments = launch.call.arguments;
    for (size_t i = 0; i < launch.sources.size(); ++i) {
      int64_t source = launch.sources[i], given = std::ssize(key.addresses());
      if (source < 0) continue;
      char*& data = call.arguments.values[i].data;
      data = (source < given ? key.addresses()[source] : made[source - given]) + (data - launch.starts[i]);
    }
    nb::gil_scoped_release unlocked;
    launch.program->run(call, stream);
  }
  if (count == 1) return std::move(results[0]);
  return count == 2 ? nb::make_tuple(results[0], results[1]) : nb::make_tuple(results[0], results[1], results[2]);
}

Shortcuts::Launch Shortcuts::Launch::of(const runtime::Program& program, const runtime::Call& call) {
  Launch launch{&program, {.arguments = call.arguments, .device = call.device}, {}};
  for (const detail::Argument& argument : call.given) {
    const auto* array =
        static_cast<const Array*>(argument.kind == detail::Argument::Kind::array ? argument.object : nullptr);
    launch.starts.push_back(array != nullptr ? detail::ArrayAccess::storage(*array).begin() : nullptr);
  }
  return launch;
}

void Shortcuts::remember(const CallKey& key, std::vector<Launch> launches, const std::vector<Array>& made) {
  if (!key.is_repeatable() || launches.empty() || made.size() > most_results) return;
  std::vector<char*> addresses(key.addresses().begin(), key.addresses().end());
  std::vector<pytorch::Maker> makers;
  for (const Array& array : made) {
    addresses.push_back(static_cast<char*>(array.data()));
    makers.emplace_back(key.first_tensor(), array.shape(), array.dtype());
  }
  for (Launch& launch : launches) {
    for (char* start : launch.starts) {
      auto source = std::ranges::find(addresses, start);
      // It is scratch memory, or a copy of a tensor.
      if (start != nullptr && source == addresses.end()) return;
      launch.sources.push_back(start == nullptr ? -1 : static_cast<int>(source - addresses.begin()));
    }
  }
  known_.add(key, {std::move(launches), std::move(makers)});
}

}  // namespace tegula::python
