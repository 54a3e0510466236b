#include "shortcuts.h"

#include <algorithm>

namespace tegula::python {

nb::object Shortcuts::repeat(const CallKey& key) const {
  std::shared_ptr<const Shortcut> shortcut = known_.find(key);
  if (!shortcut) return {};
  nb::object result = shortcut->make_result(key.first_tensor());
  char* made = pytorch::address_of(pytorch::describe(result));
  if (reinterpret_cast<int64_t>(made) % ir::vector_bytes != 0) return {};
  thread_local runtime::Call thread_call;
  runtime::Call& call = thread_call;
  call.arguments = shortcut->call.arguments;
  for (size_t i = 0; i < shortcut->sources.size(); ++i) {
    int source = shortcut->sources[i];
    if (source >= 0)
      call.arguments.values[i].data = source < std::ssize(key.addresses()) ? key.addresses()[source] : made;
  }
  Stream stream = pytorch::current_stream(shortcut->call.device);
  nb::gil_scoped_release unlocked;
  shortcut->program->run(call, stream);
  return result;
}

nb::object Shortcuts::learn(const CallKey& key, Exchange& exchange, const std::function<Array(const Stream&)>& work) {
  const runtime::Program* launched = nullptr;
  runtime::Call launch;
  int launches = 0;
  std::optional<Array> made;
  nb::object result = exchange.result_of([&](const Stream& stream) {
    runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
      ++launches;
      launched = &program;
      launch = {.arguments = call.arguments, .device = call.device};
      program.run(call, stream);
    });
    return made.emplace(work(stream));
  });
  if (!key.is_repeatable() || launches != 1 || !made || made->data() == nullptr) return result;
  std::vector<char*> addresses(key.addresses().begin(), key.addresses().end());
  addresses.push_back(static_cast<char*>(made->data()));
  std::vector<int> sources;
  for (const ir::ArgumentValue& value : launch.arguments.values) {
    auto source = std::find(addresses.begin(), addresses.end(), value.data);
    if (value.data != nullptr && source == addresses.end()) return result;
    // A view that starts inside one tensor could have been mistaken for another tensor.
    if (value.begin < 0) return result;
    sources.push_back(value.data == nullptr ? -1 : static_cast<int>(source - addresses.begin()));
  }
  known_.add(key,
             {launched, std::move(launch), std::move(sources), {key.first_tensor(), made->shape(), made->dtype()}});
  return result;
}

}  // namespace tegula::python
