#include "cuda/operations.h"
#include "support/quoting.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string assembly(const Spelling& spelling) {
  const auto& [function, op, operands, helpers] = spelling;
  std::vector<std::string> bindings;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Type& type = function.type(op.operands[i]);
    bindings.push_back(cat('"', constraint(type), "\"(", type_name(type), '(', operands[i], "))"));
  }
  const Type& result = function.type(op.result());
  return cat("[&] { ", type_name(result), " r; asm volatile(", quoted_for_c(op.text), " : \"=", constraint(result),
             "\"(r) : ", joined(bindings, ", "), " : \"memory\"); return r; }()");
}

std::string mbarrier(const Spelling& spelling) {
  const auto& [function, op, operands, helpers] = spelling;
  std::string address = cat("\"r\"(", helpers.shared_address(cat(operands[0], " + ", operands[1])), ')');
  if (op.code == Code::mbarrier_wait) {
    // `st.async` releases at the cluster's scope. By default a wait acquires at the block's, which leaves out the
    // thread that stored, so the two would not synchronise.
    const char* scope = op.attributes.empty() ? "" : ".acquire.cluster";
    return cat("asm volatile(\"{ .reg .pred p; RETRY: mbarrier.try_wait.parity", scope,
               ".shared::cta.b64 p, [%0], %1; @!p bra RETRY; }\" :: ", address, ", \"r\"(int(", operands[2],
               ")) : \"memory\")");
  }
  if (operands.size() > 3) {
    address = cat("\"r\"(", helpers.peer_address(cat(operands[0], " + ", operands[1]), operands[3]), ')');
    return cat("if (", operands[2], ") ", volatile_ptx("mbarrier.arrive.shared::cluster.b64 _, [%0]", {address}));
  }
  int64_t count = op.attributes[0];
  std::string instruction = op.code == Code::mbarrier_init ? cat("mbarrier.init.shared::cta.b64 [%0], ", count,
                                                                 "; fence.mbarrier_init.release.cluster")
                            : count > 0 ? cat("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], ", count)
                                        : "mbarrier.arrive.shared::cta.b64 _, [%0]";
  return cat("if (", operands[2], ") ", volatile_ptx(instruction, {address}));
}

}  // namespace

std::string statement(const Spelling& spelling) {
  const auto& [function, op, operands, helpers] = spelling;
  switch (op.code) {
    case Code::barrier:
      return op.attributes.empty() ? "__syncthreads()"
                                   : volatile_ptx(cat("bar.sync ", op.attributes[0], ", ", op.attributes[1]));
    case Code::await_turn:
    case Code::pass_turn:
      return volatile_ptx(cat(op.code == Code::await_turn ? "bar.sync" : "bar.arrive", " %0, ", 2 * warpgroup_threads),
                          {cat("\"r\"(int(", operands[0], "))")});
    case Code::warp_barrier: return "__syncwarp()";
    case Code::set_registers:
      return volatile_ptx(
          cat("setmaxnreg.", op.attributes[1] != 0 ? "inc" : "dec", ".sync.aligned.u32 ", op.attributes[0]));
    case Code::elect:
      return cat(helpers.define("elect", R"(bool elect() {
  u32 on;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(on));
  return on;
})"),
                 "()");
    case Code::count:
      return cat(
          helpers.define(
              "count",
              "int count(int& n, int period) {\n  int was = n;\n  n = n + 1 == period ? 0 : n + 1;\n  return was;\n}"),
          '(', operands[0], ", ", op.attributes[0], ')');
    case Code::cluster_arrive:
      return volatile_ptx(
          cat("barrier.cluster.arrive", op.attributes[0] != 0 ? "" : ".relaxed", function.is_paired ? "" : ".aligned"));
    case Code::cluster_wait: return volatile_ptx(cat("barrier.cluster.wait", function.is_paired ? "" : ".aligned"));
    case Code::mbarrier_init:
    case Code::mbarrier_arrive:
    case Code::mbarrier_wait: return mbarrier(spelling);
    case Code::assembly: return assembly(spelling);
    case Code::print:
      return cat("if (", operands[0], ") printf(", quoted_for_c(op.text), ", ",
                 joined({operands.begin() + 1, operands.end()}, ", "), ')');
    case Code::expect:
      return cat("if (!", operands[0], ") __assertfail(", quoted_for_c(op.text), ", ", quoted_for_c(op.where.file),
                 ", ", op.where.line, ", ", quoted_for_c(function.name), ", 1)");
    default: return asynchronous_instruction(spelling);
  }
}

}  // namespace tegula::cuda
