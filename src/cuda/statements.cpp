#include "cuda/operations.h"
#include "support/quoting.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string assembly(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  auto [inputs, ptx] = op.as<Assembly>();
  std::vector<std::string> bindings;
  for (Value input : inputs) {
    const Type& type = function.type(input);
    bindings.push_back(cat('"', constraint(type), "\"(", type_name(type), '(', name(input), "))"));
  }
  const Type& result = function.type(op.result());
  return cat("[&] { ", type_name(result), " r; asm volatile(", quoted_for_c(ptx), " : \"=", constraint(result),
             "\"(r) : ", joined(bindings, ", "), " : \"memory\"); return r; }()");
}

std::string mbarrier_init(const Spelling& spelling) {
  auto [buffer, index, predicate, arrivals] = spelling.op.as<MbarrierInit>();
  return cat(
      "if (", spelling.name(predicate), ") ",
      volatile_ptx(cat("mbarrier.init.shared::cta.b64 [%0], ", arrivals, "; fence.mbarrier_init.release.cluster"),
                   {spelling.shared_input(buffer, index)}));
}

std::string mbarrier_arrive(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  auto [buffer, index, predicate, rank, bytes] = op.as<MbarrierArrive>();
  std::string condition = cat("if (", name(predicate), ") ");
  if (rank) {
    std::string address = helpers.peer_address(cat(name(buffer), " + ", name(index)), name(rank));
    return condition + volatile_ptx("mbarrier.arrive.shared::cluster.b64 _, [%0]", {word_input(address)});
  }
  std::string instruction = bytes > 0 ? cat("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], ", bytes)
                                      : "mbarrier.arrive.shared::cta.b64 _, [%0]";
  return condition + volatile_ptx(instruction, {spelling.shared_input(buffer, index)});
}

std::string mbarrier_expect(const Spelling& spelling) {
  auto [buffer, index, predicate, bytes] = spelling.op.as<MbarrierExpect>();
  return cat(
      "if (", spelling.name(predicate), ") ",
      volatile_ptx(cat("mbarrier.expect_tx.shared::cta.b64 [%0], ", bytes), {spelling.shared_input(buffer, index)}));
}

std::string mbarrier_complete(const Spelling& spelling) {
  auto [buffer, index, predicate, bytes] = spelling.op.as<MbarrierComplete>();
  return cat("if (", spelling.name(predicate), ") ",
             volatile_ptx("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%0], %1",
                          {spelling.shared_input(buffer, index), word_input(spelling.name(bytes))}));
}

std::string mbarrier_wait(const Spelling& spelling) {
  auto [buffer, index, parity, acquires_cluster] = spelling.op.as<MbarrierWait>();
  // `st.async` releases at cluster scope. By default a wait acquires at block scope, which does not include the storing
  // thread, so the two would not synchronise.
  return cat("asm volatile(\"{ .reg .pred p; RETRY: mbarrier.try_wait.parity",
             acquires_cluster ? ".acquire.cluster" : "",
             ".shared::cta.b64 p, [%0], %1; @!p bra RETRY; }\" :: ", spelling.shared_input(buffer, index), ", ",
             word_input(cat("int(", spelling.name(parity), ')')), " : \"memory\")");
}

std::string barrier(const Barrier& form) {
  return form.threads == 0 ? "__syncthreads()" : volatile_ptx(cat("bar.sync ", form.name, ", ", form.threads));
}

std::string elect_helper(Helpers& helpers) {
  return helpers.define("elect", R"(bool elect() {
  u32 on;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(on));
  return on;
})");
}

std::string count_helper(Helpers& helpers) {
  return helpers.define("count", R"(int count(int& n, int period) {
  int was = n;
  n = n + 1 == period ? 0 : n + 1;
  return was;
})");
}

}  // namespace

std::string statement(const Spelling& spelling) {
  const auto& [function, op, name, helpers] = spelling;
  // With multicast, the producer and consumer warps reach the cluster barrier at different instructions, so it is not
  // `.aligned`.
  const char* aligned = function.schedule.multicasts ? "" : ".aligned";
  switch (op.code) {
    // ptxas schedules nothing across a block's barrier, and a block of one warp can do without it.
    case Code::barrier: return function.launched_warps() == 1 ? "__syncwarp()" : barrier(op.as<Barrier>());
    case Code::ping_pong_wait:
    case Code::ping_pong_arrive:
      return volatile_ptx(
          cat(op.code == Code::ping_pong_wait ? "bar.sync" : "bar.arrive", " %0, ", 2 * warpgroup_threads),
          {word_input(cat("int(", name(op.as<PingPongBarrier>().name), ')'))});
    case Code::release_fence:
    case Code::acquire_fence: return volatile_ptx("fence.acq_rel.gpu");
    case Code::warp_barrier: return "__syncwarp()";
    case Code::setmaxnreg: {
      auto [registers, increases] = op.as<SetMaxRegisters>();
      return volatile_ptx(cat("setmaxnreg.", increases ? "inc" : "dec", ".sync.aligned.u32 ", registers));
    }
    case Code::elect: return elect_helper(helpers) + "()";
    case Code::count:
      return cat(count_helper(helpers), '(', name(op.as<Count>().counter), ", ", op.as<Count>().period, ')');
    case Code::cluster_arrive:
      return volatile_ptx(cat("barrier.cluster.arrive", op.as<ClusterArrive>().releases ? "" : ".relaxed", aligned));
    case Code::cluster_wait: return volatile_ptx(cat("barrier.cluster.wait", aligned));
    case Code::mbarrier_init: return mbarrier_init(spelling);
    case Code::mbarrier_arrive: return mbarrier_arrive(spelling);
    case Code::mbarrier_complete: return mbarrier_complete(spelling);
    case Code::mbarrier_expect: return mbarrier_expect(spelling);
    case Code::cp_async_arrive: {
      auto [buffer, index] = op.as<CpAsyncArrive>();
      return volatile_ptx("cp.async.mbarrier.arrive.shared::cta.b64 [%0]", {spelling.shared_input(buffer, index)});
    }
    case Code::mbarrier_wait: return mbarrier_wait(spelling);
    case Code::assembly: return assembly(spelling);
    case Code::print: {
      auto [mask, numbers, format] = op.as<Print>();
      return cat("if (", name(mask), ") printf(", quoted_for_c(format), ", ", joined(name(numbers), ", "), ')');
    }
    case Code::expect: {
      auto expect = op.as<Expect>();
      return cat("if (!", name(expect.condition), ") __assertfail(", quoted_for_c(expect.message), ", ",
                 quoted_for_c(op.where.file), ", ", op.where.line, ", ", quoted_for_c(function.name), ", 1)");
    }
    default: internal_error(cat("CUDA has no spelling for ", op.code));
  }
}

}  // namespace tegula::cuda
