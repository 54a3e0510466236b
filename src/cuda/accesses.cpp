#include <algorithm>

#include "cuda/atomics.h"
#include "cuda/operations.h"
#include "ir/access.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string peer_helper(Helpers& helpers) {
  return helpers.define("peer", R"(void* peer(void* p, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(p) : "r"(rank));
  return p;
})");
}

std::string st_async(const Spelling& spelling, const WriteDsmem& write, const std::string& address) {
  auto remote = [&](const std::string& pointer) {
    return word_input(spelling.helpers.peer_address(pointer, cat(write.rank)));
  };
  const Type& type = spelling.function.type(write.data);
  return volatile_ptx(
      cat("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b", 8 * bytes_of(type), " [%0], %1, [%2]"),
      {remote(address), cat('"', constraint(type), "\"(", spelling.name(write.data), ')'),
       remote(spelling.name(write.mbarrier))});
}

/// `vectors_on` is added after the pointer is aligned, so that loads a whole number of vectors apart share their
/// address arithmetic.
std::string shifted_load_helper(Helpers& helpers) {
  // These loads are not `.nc`: ptxas would hoist many of them above the stores, and spill.
  helpers.global_load(vector_bytes, false);
  return helpers.define("load16_shifted", R"(uint4 load16_shifted(const void* p, int vectors_on, bool on) {
  u32 lead = u32(u64(p)) & 15;
  uint4 a = load16((const uint4*)(u64(p) & ~15ull) + vectors_on, on);
  uint4 b = load16((const uint4*)(u64(p) + 15 & ~15ull) + vectors_on, on);
  if (lead & 8) a = {a.z, a.w, b.x, b.y}, b.x = b.z, b.y = b.w;
  if (lead & 4) a = {a.y, a.z, a.w, b.x}, b.x = b.y;
  return {__funnelshift_r(a.x, a.y, 8 * lead), __funnelshift_r(a.y, a.z, 8 * lead),
          __funnelshift_r(a.z, a.w, 8 * lead), __funnelshift_r(a.w, b.x, 8 * lead)};
})");
}

/// The helpers move raw bits, and a 64-bit scalar as two words.
std::string global_access(const Spelling& spelling, const std::string& address, bool read_only) {
  const auto& [function, op, name, helpers] = spelling;
  Access parts(op);
  const Type& type = function.type(parts.data);
  int bytes = bytes_of(type);
  bool is_scalar = type.shape.empty(), is_split = is_scalar && bytes == 8;
  if (op.code == Code::write) {
    std::string bits = is_scalar ? to_bits(name(parts.data), type.dtype) : name(parts.data);
    if (is_split) bits = cat("uint2{u32(", bits, "), u32(", bits, " >> 32)}");
    return cat(helpers.global_store(bytes), '(', address, ", ", name(parts.mask), ", ", bits, ')');
  }
  if (op.code == Code::read_shifted) {
    int64_t width = type.shape[0];
    return cat(shifted_load_helper(helpers), '(', name(parts.memory), " + ", name(parts.offsets), " + ",
               floor_mod(parts.displacement, width), ", ", floor_div(parts.displacement, width), ", ", name(parts.mask),
               ')');
  }
  std::string bits = cat(helpers.global_load(bytes, read_only), '(', address, ", ", name(parts.mask), ')');
  if (is_split)
    bits = cat(helpers.define("joined", "u64 joined(uint2 v) { return v.x | u64(v.y) << 32; }"), '(', bits, ')');
  return is_scalar ? from_bits(bits, type.dtype) : bits;
}

}  // namespace

std::string texture_read(const Spelling& spelling) {
  auto [memory, coordinates, channel] = spelling.op.as<Sample>();
  size_t rank = coordinates.size();
  const char* point = rank == 1 ? "%5" : rank == 2 ? "%5, %6" : "%5, %6, %7, %7";
  std::string name = cat("texels", rank);
  spelling.helpers.define(name, cat("uint4 ", name, R"((const void* texture, float x, float y = 0, float z = 0) {
  uint4 v;
  asm("tex.)",
                                    rank, "d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {", point, R"(}];"
      : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(texture), "f"(x), "f"(y), "f"(z));
  return v;
})"));
  std::ranges::reverse(coordinates);
  return cat(name, '(', spelling.name(memory), ", ", joined(spelling.name(coordinates), ", "), ')');
}

std::string access(const Spelling& spelling, bool read_only) {
  const auto& [function, op, name, helpers] = spelling;
  Access parts(op);
  const Type& type = function.type(parts.data);
  bool is_global = function.type(parts.memory).space == Space::global;
  std::string address = cat(name(parts.memory), " + ", name(parts.offsets),
                            parts.displacement != 0 ? cat(" + ", parts.displacement) : "");
  if (is_global && !parts.atomic) return global_access(spelling, address, read_only);
  if (op.code == Code::write_dsmem) {
    auto write = op.as<WriteDsmem>();
    if (write.mbarrier) return cat("if (", name(write.mask), ") ", st_async(spelling, write, address));
    address = cat(peer_helper(helpers), '(', address, ", ", write.rank, ')');
  }
  std::string text = cat("*(", type_name(type), "*)(", address, ')', parts.writes ? " = " + name(parts.data) : "");
  if (parts.atomic) {
    text = cat(atomic_helper(helpers, {*parts.atomic, type, !op.results.empty(), is_global}), '(', address, ", ",
               name(parts.data), parts.expected ? ", " + name(parts.expected) : "",
               op.results.empty() ? ", " + name(parts.mask) : "", ')');
    if (op.results.empty()) return text;
  }
  if (function.range(parts.mask).min == 1) return text;
  return op.results.empty() ? cat("if (", name(parts.mask), ") ", text)
                            : cat(name(parts.mask), " ? ", text, " : ", type_name(type), "{}");
}

}  // namespace tegula::cuda
