#include "ir/arguments.h"

namespace tegula::ir {

Number parameter_value(const Op& parameter, const Arguments& arguments) {
  const Shape& which = parameter.attributes;
  if (parameter.code == Code::grid_reciprocal) {
    int64_t extent = arguments.grid_extents[which[0]];
    int64_t shift = 31 + static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(extent - 1)));
    return {which[1] == 0 ? ceil_div(int64_t{1} << shift, extent) : shift};
  }
  const ArgumentValue& argument = arguments.values[which[0]];
  if (parameter.code == Code::memory) return {reinterpret_cast<int64_t>(argument.data)};
  if (parameter.code == Code::extent) return {which[1] == 0 ? argument.begin : argument.end};
  if (parameter.code == Code::scalar) return argument.number;
  return {(parameter.code == Code::size ? argument.sizes : argument.strides)[which[1]]};
}

int64_t launched_clusters(const Function& threads, const Arguments& arguments, int64_t multiprocessors) {
  if (!threads.is_persistent) return arguments.blocks;
  return std::min(ceil_div(arguments.blocks, threads.cluster_size()), multiprocessors / threads.cluster_size());
}

}  // namespace tegula::ir
