// A kernel that is compiled for this machine's processor.
#pragma once

#include <memory>

#include "ir/arguments.h"

namespace tegula::runtime {

class HostLauncher {
 public:
  /// Says once, on the standard error, if there is no compiler.
  static bool can_compile(const ir::Function& masked);

  /// Gives the entry of a program's C++.
  using Loader = std::function<std::shared_ptr<void>(const std::string& source)>;
  static std::shared_ptr<void> load_through_cache(const std::string& source);

  explicit HostLauncher(const ir::Function& masked, const Loader& load = load_through_cache);
  void run(const ir::Arguments& arguments) const;

 private:
  ir::Function function_;
  std::vector<ir::Parameter> parameters_;
  std::shared_ptr<void> entry_;
  int64_t tile_bytes_ = 0;
  bool has_loop_;
};

}  // namespace tegula::runtime
