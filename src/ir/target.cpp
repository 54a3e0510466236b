#include "ir/target.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "ir/signature.h"
#include "support/text.h"

namespace tegula::ir {

namespace {

struct Limits {
  int capability;
  /// Shared memory is per block. Resident warps and blocks are per multiprocessor.
  int shared_kib, resident_warps, resident_blocks;
};

/// In rising order of capability. They agree with ptxas, and a test checks them against cuda_occupancy.h.
constexpr std::array<Limits, 12> known_limits{{{80, 163, 64, 32},
                                               {86, 99, 48, 16},
                                               {87, 163, 48, 16},
                                               {88, 99, 48, 16},
                                               {89, 99, 48, 24},
                                               {90, 227, 64, 32},
                                               {100, 227, 64, 32},
                                               {101, 227, 48, 24},
                                               {103, 227, 64, 32},
                                               {110, 227, 48, 24},
                                               {120, 99, 48, 24},
                                               {121, 99, 48, 24}}};

/// A chip that is not listed is taken for the nearest one before it.
const Limits& limits_of(int capability) {
  return *std::find_if(known_limits.rbegin(), known_limits.rend(),
                       [&](const Limits& limits) { return limits.capability <= capability; });
}

Card typical_card(int capability) {
  if (capability == 80) return {"A100 SXM 80GB", 108, 1.41e9, 2039e9, 312e12, 19.5e12, 19.5e12};
  if (capability < 89) return {"RTX 3090", 82, 1.70e9, 936e9, 71e12, 35.6e12, 0.56e12};
  if (capability == 89 || capability >= 120) return {"RTX 4090", 128, 2.52e9, 1008e9, 165e12, 82.6e12, 1.29e12};
  return {"H100 SXM", 132, 1.98e9, 3350e9, 989e12, 67e12, 67e12};
}

}  // namespace

Target Target::of_capability(int capability) {
  if (capability < least_capability) fail("Tegula needs a GPU of compute capability 8.0 or later, not sm_", capability);
  const Limits& limits = limits_of(capability);
  return {.name = cat("sm_", capability, capability == 90 ? "a" : ""),
          .capability = capability,
          .shared_bytes = int64_t{limits.shared_kib} * 1024,
          .resident_warps = limits.resident_warps,
          .resident_blocks = limits.resident_blocks,
          .cluster_blocks = capability >= 90 ? max_cluster_blocks : 1,
          .tma = capability >= 90,
          .wgmma = capability == 90,
          .fp8 = capability >= 89,
          .dependent_launch = capability >= 90,
          .packed_bf16 = capability >= 90,
          .vector_atomics = capability >= 90,
          .card = typical_card(capability)};
}

int Target::last_capability_served() const { return name.ends_with('a') ? capability : family() + 9; }

int64_t Target::least_shared_bytes_served() const {
  int64_t least = shared_bytes;
  for (int later = capability; later <= last_capability_served(); ++later)
    least = std::min(least, of_capability(later).shared_bytes);
  return least;
}

Target Target::named(std::string_view name) {
  std::string_view digits = name.starts_with("sm_") ? name.substr(3) : "";
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int capability = 0;
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), capability);
  if (error != std::errc() || end != digits.end()) fail("unknown target '", name, "'; write it like sm_90a or sm_80");
  Target target = of_capability(capability);
  target.name = name;
  target.wgmma = target.wgmma && name.ends_with('a');
  return target;
}

}  // namespace tegula::ir
