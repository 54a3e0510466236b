#include "shortcuts.h"

#include <algorithm>

#include "pytorch.h"

namespace tegula::python {

void CallKey::add(nb::handle tensor) {
  words_.push_back(tensor.is_none() ? 0 : 1);
  if (tensor.is_none()) return;
  is_usable_ = is_usable_ && pytorch::is_tensor(tensor);
  if (!is_usable_) return;
  if (!first_.is_valid()) first_ = tensor;
  dltensor view = pytorch::describe(tensor);
  char* address = pytorch::address_of(view);
  int64_t same_as = std::find(addresses_.begin(), addresses_.end(), address) - addresses_.begin();
  addresses_.push_back(address);
  words_.insert(words_.end(), {view.device.device_type, view.device.device_id, view.dtype.code, view.dtype.bits,
                               view.ndim, reinterpret_cast<int64_t>(address) % ir::vector_bytes, same_as});
  words_.insert(words_.end(), view.shape, view.shape + view.ndim);
  is_usable_ = std::count(view.shape, view.shape + view.ndim, 0) == 0 && view.strides != nullptr;
  if (is_usable_) words_.insert(words_.end(), view.strides, view.strides + view.ndim);
}

nb::object Shortcuts::repeat(const CallKey& key) const {
  auto found =
      std::find_if(known_.rbegin(), known_.rend(), [&](const auto& each) { return each->words == key.words_; });
  if (!key.is_usable_ || found == known_.rend()) return {};
  // Allocating can let another thread change the list.
  std::shared_ptr<const Shortcut> shortcut = *found;  // NOLINT(performance-unnecessary-copy-initialization)
  nb::object result = shortcut->is_like_first ? pytorch::empty_like(key.first_)
                                              : pytorch::new_empty(key.first_, shortcut->shape, shortcut->dtype);
  char* made = pytorch::address_of(pytorch::describe(result));
  if (reinterpret_cast<int64_t>(made) % ir::vector_bytes != 0) return {};
  thread_local runtime::Call thread_call;
  runtime::Call& call = thread_call;
  call.arguments = shortcut->call.arguments;
  for (size_t i = 0; i < shortcut->sources.size(); ++i) {
    int source = shortcut->sources[i];
    if (source >= 0)
      call.arguments.values[i].data = source < std::ssize(key.addresses_) ? key.addresses_[source] : made;
  }
  Stream stream = pytorch::current_stream(shortcut->call.device);
  nb::gil_scoped_release unlocked;
  shortcut->program->run(call, stream);
  return result;
}

nb::object Shortcuts::learn(const CallKey& key, Exchange& exchange, const std::function<Array(const Stream&)>& work) {
  constexpr size_t most_known = 32;
  Shortcut shortcut{key.words_};
  std::vector<char*> addresses = key.addresses_;
  int launches = 0;
  nb::object result = exchange.result_of([&](const Stream& stream) {
    runtime::CallObserver observer([&](const runtime::Program& program, const runtime::Call& call) {
      ++launches;
      shortcut.program = &program;
      shortcut.call = {{}, call.arguments, {}, call.device};
      program.run(call, stream);
    });
    Array made = work(stream);
    addresses.push_back(static_cast<char*>(made.data()));
    shortcut.shape = made.shape();
    shortcut.dtype = made.dtype();
    return made;
  });
  if (!key.is_usable_ || launches != 1 || addresses.back() == nullptr) return result;
  for (const ir::ArgumentValue& value : shortcut.call.arguments.values) {
    auto source = std::find(addresses.begin(), addresses.end(), value.data);
    if (value.data != nullptr && source == addresses.end()) return result;
    shortcut.sources.push_back(value.data == nullptr ? -1 : static_cast<int>(source - addresses.begin()));
  }
  // A view that starts inside one tensor could have been mistaken for another tensor.
  if (std::any_of(shortcut.call.arguments.values.begin(), shortcut.call.arguments.values.end(),
                  [](const auto& value) { return value.begin < 0; }))
    return result;
  shortcut.is_like_first = pytorch::is_dense_like(pytorch::describe(key.first_), shortcut.shape, shortcut.dtype);
  if (known_.size() == most_known) known_.erase(known_.begin());
  known_.push_back(std::make_shared<Shortcut>(std::move(shortcut)));
  return result;
}

}  // namespace tegula::python
