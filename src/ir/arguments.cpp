#include "ir/arguments.h"

namespace tegula::ir {

Number parameter_value(const Parameter& parameter, const Arguments& arguments) {
  if (parameter.code == Code::grid_reciprocal) {
    int64_t extent = arguments.grid_extents[parameter.axis];
    int64_t shift = 31 + static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(extent - 1)));
    return {parameter.is_second ? shift : ceil_div(int64_t{1} << shift, extent)};
  }
  const ArgumentValue& argument = arguments.values[parameter.argument];
  if (parameter.code == Code::memory) return {reinterpret_cast<int64_t>(argument.data)};
  if (parameter.code == Code::extent) return {parameter.is_second ? argument.end : argument.begin};
  if (parameter.code == Code::scalar) return argument.number;
  return {(parameter.code == Code::size ? argument.sizes : argument.strides)[parameter.axis]};
}

int64_t launched_clusters(const Function& threads, const Arguments& arguments, int64_t multiprocessors) {
  if (!threads.schedule.is_persistent)
    return arguments.blocks > few_indices ? ceil_div(arguments.blocks, threads.schedule.packed_indices)
                                          : arguments.blocks;
  int64_t indices = arguments.blocks;
  if (threads.schedule.multicasts && indices > 0) {
    // Where the paired extent is odd, its last index takes a pair of blocks too.
    int64_t extent = arguments.grid_extents[threads.schedule.paired_axis];
    indices = indices / extent * ceil_div(extent, 2);
  }
  return std::min(indices, multiprocessors / threads.cluster_size() * threads.schedule.persistent_blocks);
}

}  // namespace tegula::ir
