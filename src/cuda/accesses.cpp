#include "cuda/atomics.h"
#include "cuda/operations.h"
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

std::string send(const Spelling& spelling, const std::string& address) {
  const auto& [function, op, operands, helpers] = spelling;
  auto remote = [&](const std::string& pointer) {
    return cat("\"r\"(", spelling.helpers.peer_address(pointer, cat(spelling.op.attributes[2])), ')');
  };
  const Type& type = function.type(op.operands[3]);
  return volatile_ptx(
      cat("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b", 8 * bytes_of(type), " [%0], %1, [%2]"),
      {remote(address), cat('"', constraint(type), "\"(", operands[3], ')'), remote(operands[4])});
}

/// Loads a whole number of vectors apart share their address arithmetic.
std::string shifted_load_helper(Helpers& helpers) {
  // Not .nc, or ptxas lifts many of these above the stores, and spills.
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
  const auto& [function, op, operands, helpers] = spelling;
  const Type& type = function.type(Access(op).data);
  int bytes = bytes_of(type);
  bool is_scalar = type.shape.empty(), is_split = is_scalar && bytes == 8;
  if (op.code == Code::write) {
    std::string bits = is_scalar ? to_bits(operands[3], type.dtype) : operands[3];
    if (is_split) bits = cat("uint2{u32(", bits, "), u32(", bits, " >> 32)}");
    return cat(helpers.global_store(bytes), '(', address, ", ", operands[2], ", ", bits, ')');
  }
  if (op.code == Code::read_shifted) {
    int64_t offset = op.attributes[0], width = type.shape[0];
    return cat(shifted_load_helper(helpers), '(', operands[0], " + ", operands[1], " + ", floor_mod(offset, width),
               ", ", floor_div(offset, width), ", ", operands[2], ')');
  }
  std::string bits = cat(helpers.global_load(bytes, read_only), '(', address, ", ", operands[2], ')');
  if (is_split)
    bits = cat(helpers.define("joined", "u64 joined(uint2 v) { return v.x | u64(v.y) << 32; }"), '(', bits, ')');
  return is_scalar ? from_bits(bits, type.dtype) : bits;
}

}  // namespace

std::string access(const Spelling& spelling, bool read_only) {
  const auto& [function, op, operands, helpers] = spelling;
  Access parts(op);
  const Type& type = function.type(parts.data);
  bool is_global = function.type(parts.memory).space == Space::global;
  std::string address = cat(operands[0], " + ", operands[1], op.attributes[0] != 0 ? cat(" + ", op.attributes[0]) : "");
  if (is_global && !parts.atomic) return global_access(spelling, address, read_only);
  if (op.code == Code::write_peer && operands.size() > 4)
    return cat("if (", operands[2], ") ", send(spelling, address));
  if (op.code == Code::write_peer) address = cat(peer_helper(helpers), '(', address, ", ", op.attributes[2], ')');
  std::string text = cat("*(", type_name(type), "*)(", address, ')', parts.writes ? " = " + operands[3] : "");
  if (parts.atomic) {
    text = cat(atomic_helper(helpers, {*parts.atomic, type, !op.results.empty(), is_global}), '(', address, ", ",
               operands[3], operands.size() > 4 ? ", " + operands[4] : "", ')');
  }
  if (function.facts(parts.mask).min == 1) return text;
  return op.results.empty() ? cat("if (", operands[2], ") ", text)
                            : cat(operands[2], " ? ", text, " : ", type_name(type), "{}");
}

}  // namespace tegula::cuda
