#include "cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "support/text.h"

namespace tegula::cuda {

Library::Library(const std::vector<std::string>& candidates) {
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (is_loaded()) {
      path_ = candidate;
      return;
    }
    const char* reason = dlerror();
    if (failure_.empty() && reason != nullptr) failure_ = reason;
  }
}

void* Library::find(const char* name) const { return dlsym(handle_, name); }

void* Library::symbol(const char* name) const {
  void* address = find(name);
  if (address == nullptr) fail(path_, " has no function ", name, ": it is too old, or not the library it should be");
  return address;
}

}  // namespace tegula::cuda
