#include "runtime/launcher.h"

#include <algorithm>

#include "cuda/emitter.h"
#include "ir/parameters.h"
#include "runtime/disk_cache.h"

namespace tegula::runtime {

using namespace ir;

Launcher::Launcher(const cuda::Gpu& gpu, const Function& threads)
    : gpu_(gpu),
      threads_(threads),
      module_(gpu, compile_cached(cuda::emit(threads), gpu.target).cubin, cuda::entry_name(threads),
              threads.launched_warps() * warp_size, threads.shared_bytes),
      parameters_(parameters_of(threads)) {
  for (const Op* op : find_all(threads.body, Code::tensor_map)) {
    MapRecipe& recipe = maps_.emplace_back();
    recipe.spec = {nullptr, size_of(threads.dtype(op->operands[0])), static_cast<int>(op->attributes.size()) - 1,
                   static_cast<int>(op->attributes[0])};
    std::copy(op->attributes.begin() + 1, op->attributes.end(), recipe.spec.box.begin());
    for (Value operand : op->operands) recipe.places.push_back(values_.add(threads, operand));
  }
}

// The driver refuses an empty tensor. The kernel then asks only for boxes that lie outside, so any address will do.
cuda::TensorMap Launcher::encode(const MapRecipe& recipe, const std::vector<Number>& values) {
  cuda::TensorMapSpec spec = recipe.spec;
  auto operand = [&](int index) { return values[recipe.places[index]].bits; };
  spec.data = std::bit_cast<void*>(std::max<int64_t>(operand(0), vector_bytes));
  for (int axis = 0; axis < spec.rank; ++axis) {
    spec.sizes[axis] = std::clamp<int64_t>(operand(1 + axis), 1, narrow_limit);
    if (axis > 0) spec.strides[axis - 1] = operand(spec.rank + axis) * spec.element_bytes;
  }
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
  for (const Op* op : parameters_) {
    // The driver takes as many of the low bytes as the parameter has.
    Number value = parameter_value(*op, arguments);
    words.push_back(value.bits);
    if (op->code == Code::scalar) write_number(&words.back(), threads_.dtype(op->result()), value);
  }
  if (!maps_.empty()) {
    cuda::UsingGpu scope(gpu_);
    const std::vector<Number>& values = values_.evaluate(arguments);
    for (const MapRecipe& recipe : maps_) maps.push_back(encode(recipe, values));
  }
  for (uint64_t& word : words) pointers.push_back(&word);
  for (cuda::TensorMap& map : maps) pointers.push_back(&map);
  int64_t first_block = 0, most = max_launch_blocks / threads_.cluster_size();
  pointers.push_back(&first_block);
  int64_t blocks = launched_clusters(threads_, arguments, gpu_.target.multiprocessors);
  for (; first_block < blocks; first_block += most)
    module_.launch(std::min(blocks - first_block, most) * threads_.cluster_size(), pointers.data(), stream);
}

}  // namespace tegula::runtime
