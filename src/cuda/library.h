// A shared library that is loaded at run time, so that one binary runs with and without it.
#pragma once

#include <string>
#include <vector>

namespace tegula::cuda {

/// Never unloaded: CUDA's libraries keep threads and exit handlers.
class Library {
 public:
  /// Takes the first of `candidates` that loads.
  explicit Library(const std::vector<std::string>& candidates);
  bool is_loaded() const { return handle_ != nullptr; }
  /// Why the first candidate did not load.
  const std::string& failure() const { return failure_; }
  const std::string& path() const { return path_; }

  /// Null if it has no such symbol.
  void* find(const char* name) const;
  /// Throws if it has no such function.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string path_, failure_;
};

}  // namespace tegula::cuda
