// A thread IR that is loaded on a GPU, and what it takes to pass it a call's arguments.
#pragma once

#include "cuda/module.h"
#include "cuda/tensor_map.h"
#include "runtime/host_values.h"

namespace tegula::runtime {

class Launcher {
 public:
  /// Compiles `threads`, which must outlive it.
  Launcher(const cuda::Gpu& gpu, const ir::Function& threads);
  void launch(const ir::Arguments& arguments, cuda::Handle stream) const;

 private:
  struct MapRecipe {
    /// All that is known before the launch.
    cuda::TensorMapSpec spec;
    int argument = 0;
    /// Of the `tensor_map`'s sizes and strides, in `values_`.
    std::vector<int> places;
  };
  static cuda::TensorMap encode(const MapRecipe& recipe, const ir::Arguments& arguments,
                                const std::vector<ir::Number>& values);

  const cuda::Gpu& gpu_;
  const ir::Function& threads_;
  cuda::Module module_;
  std::vector<ir::Parameter> parameters_;
  HostValues values_;
  std::vector<MapRecipe> maps_;
};

}  // namespace tegula::runtime
