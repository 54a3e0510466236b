#include "ir/target.h"

#include <charconv>

#include "ir/signature.h"
#include "support/text.h"

namespace tegula::ir {

namespace {

Card typical_card(int capability) {
  if (capability == 80) return {"A100 SXM 80GB", 108, 1.41e9, 2039e9, 312e12, 19.5e12};
  if (capability < 89) return {"RTX 3090", 82, 1.70e9, 936e9, 71e12, 35.6e12};
  if (capability == 89 || capability >= 120) return {"RTX 4090", 128, 2.52e9, 1008e9, 165e12, 82.6e12};
  return {"H100 SXM", 132, 1.98e9, 3350e9, 989e12, 67e12};
}

}  // namespace

Target Target::of_capability(int capability) {
  if (capability < least_capability) fail("Tegula needs a GPU of compute capability 8.0 or later, not sm_", capability);
  int64_t shared_kib = capability == 80 || capability == 87 ? 163 : capability >= 90 && capability < 120 ? 227 : 99;
  return {.name = cat("sm_", capability, capability == 90 ? "a" : ""),
          .capability = capability,
          .shared_bytes = shared_kib * 1024,
          .resident_warps = shared_kib > 99 && capability != 87 ? 64 : 48,
          .resident_blocks = capability == 86 || capability == 87 ? 16
                             : capability == 89                   ? 24
                                                                  : 32,
          .cluster_blocks = capability >= 90 ? max_cluster_blocks : 1,
          .warpgroups = capability == 90,
          .fp8 = capability >= 89,
          .packed_bf16 = capability >= 90,
          .vector_atomics = capability >= 90,
          .card = typical_card(capability)};
}

Target Target::named(std::string_view name) {
  std::string_view digits = name.starts_with("sm_") ? name.substr(3) : "";
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int capability = 0;
  auto [end, error] = std::from_chars(digits.begin(), digits.end(), capability);
  if (error != std::errc() || end != digits.end()) fail("unknown target '", name, "'; write it like sm_90a or sm_80");
  Target target = of_capability(capability);
  target.name = name;
  target.warpgroups = target.warpgroups && name.ends_with('a');
  return target;
}

}  // namespace tegula::ir
