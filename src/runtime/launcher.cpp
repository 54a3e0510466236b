#include "runtime/launcher.h"

#include <algorithm>

#include "cuda/emitter.h"
#include "ir/access.h"
#include "ir/parameters.h"
#include "runtime/disk_cache.h"

namespace tegula::runtime {

using namespace ir;

Launcher::Launcher(const cuda::Gpu& gpu, const Function& threads)
    : gpu_(gpu),
      threads_(threads),
      module_(gpu, compile_cached(cuda::emit(threads), gpu.target).cubin, cuda::entry_name(threads),
              threads.launched_warps() * warp_size, threads.schedule.shared_bytes),
      parameters_(parameters_of(threads)) {
  for (const Op* op : find_all(threads.body, Code::tensor_map)) {
    MapRecipe& recipe = maps_.emplace_back();
    recipe.spec = cuda::spec_of(threads, *op);
    auto map = op->as<TensorMap>();
    recipe.argument = argument_number(threads, map.memory).value();
    for (Value size : map.sizes) recipe.places.push_back(values_.add(threads, size));
    for (Value stride : map.strides) recipe.places.push_back(values_.add(threads, stride));
  }
}

cuda::TensorMap Launcher::encode(const MapRecipe& recipe, const Arguments& arguments,
                                 const std::vector<Number>& values) {
  std::array<int64_t, size_t{2} * cuda::max_map_rank> numbers{};
  for (size_t i = 0; i < recipe.places.size(); ++i) numbers[i] = values[recipe.places[i]].bits;
  int64_t address =
      cuda::map_address(arguments.values.data(), static_cast<int>(arguments.values.size()), recipe.argument);
  cuda::TensorMapSpec spec = recipe.spec;
  spec.set_tensor(address, numbers.data());
  return cuda::encode(spec);
}

void Launcher::launch(const Arguments& arguments, cuda::Handle stream) const {
  struct Scratch {
    std::vector<uint64_t> words;
    std::vector<cuda::TensorMap> maps;
    std::vector<void*> pointers;
  };
  thread_local Scratch scratch;
  auto& [words, maps, pointers] = scratch;
  words.clear();
  maps.clear();
  pointers.clear();
  for (const ir::Parameter& parameter : parameters_) {
    // The driver takes as many of the low bytes as the parameter has.
    Number value = parameter_value(parameter, arguments);
    words.push_back(value.bits);
    if (parameter.code == Code::scalar) write_number(&words.back(), threads_.dtype(parameter.value), value);
  }
  if (!maps_.empty()) {
    cuda::UsingGpu scope(gpu_);
    const std::vector<Number>& values = values_.evaluate(arguments);
    for (const MapRecipe& recipe : maps_) maps.push_back(encode(recipe, arguments, values));
  }
  for (uint64_t& word : words) pointers.push_back(&word);
  for (cuda::TensorMap& map : maps) pointers.push_back(&map);
  int64_t first_block = 0, most = max_launch_blocks / threads_.cluster_size();
  pointers.push_back(&first_block);
  int64_t blocks = launched_clusters(threads_, arguments, gpu_.target.multiprocessors);
  for (; first_block < blocks; first_block += most)
    module_.launch(std::min(blocks - first_block, most) * threads_.cluster_size(), pointers.data(), stream,
                   threads_.schedule.launches_early);
}

}  // namespace tegula::runtime
