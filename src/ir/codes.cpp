#include "ir/codes.h"

#include <algorithm>
#include <string_view>

namespace tegula::ir {

Effect effect_of(Code code) {
  switch (code) {
    case Code::load_view:
    case Code::load:
    case Code::read_shifted:
    case Code::fetch:
    case Code::read_matrices:
    case Code::read: return Effect::reads;
    case Code::atomic_view:
    case Code::atomic:
    case Code::update:
    case Code::store_view:
    case Code::store:
    case Code::write_peer:
    case Code::copy_box_in:
    case Code::copy_box_out:
    case Code::copy_async:
    case Code::write_matrices:
    case Code::write: return Effect::writes;
    case Code::grid:
    case Code::require:
    case Code::expect:
    case Code::warn_if:
    case Code::copy_in:
    case Code::warp_barrier:
    case Code::mma_fence:
    case Code::warpgroup_mma:
    case Code::mbarrier_init:
    case Code::mbarrier_arrive:
    case Code::mbarrier_wait:
    case Code::last_trip:
    case Code::print:
    case Code::assembly:
    case Code::cluster_arrive:
    case Code::cluster_wait:
    case Code::local_buffer:
    case Code::constant_buffer:
    case Code::shared_buffer:
    case Code::barrier: return Effect::pinned;
    case Code::threads:
    case Code::loop:
    case Code::branch: return Effect::nested;
    default: return code >= Code::elect && code <= Code::tensor_map ? Effect::pinned : Effect::none;
  }
}

std::string to_string(Code code) {
  static constexpr std::string_view names =
      "constant iota memory size stride scalar extent grid_reciprocal "
      "negate abs bit_not exp exp2 log log2 sqrt rsqrt sin cos tanh erf floor ceil round fast_exp2 fast_reciprocal "
      "cast bitcast add subtract multiply divide fast_divide remainder pow min max bit_and bit_or bit_xor "
      "shift_left shift_right less less_equal equal not_equal select "
      "broadcast reshape permute slice convert "
      "view scattered_view restrict atomic_view load_view store_view fill join "
      "reduce reduce_in_warp scan scan_in_warp dot box fetch shared_tile copy_in atomic load store grid require "
      "loop branch threads last_trip expect warn_if print assembly shared_buffer local_buffer constant_buffer "
      "barrier mbarrier_init mbarrier_arrive mbarrier_wait opaque thread_index shuffle ballot "
      "block_index block_count block_rank cluster_arrive cluster_wait warp_index elect set_registers "
      "await_turn pass_turn counter count "
      "commit wait settle proxy_fence "
      "tensor_map copy_box_in "
      "pack extract round_pair "
      "warp_barrier shared_address copy_async copy_box_out mma mma_fence warpgroup_mma "
      "read_matrices write_matrices read read_shifted write write_peer update ";
  static_assert(std::count(names.begin(), names.end(), ' ') == static_cast<int>(Code::update) + 1);
  size_t start = 0;
  for (int skipped = 0; skipped < static_cast<int>(code); ++skipped) start = names.find(' ', start) + 1;
  return std::string(names.substr(start, names.find(' ', start) - start));
}

}  // namespace tegula::ir
