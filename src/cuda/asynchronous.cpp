#include "cuda/operations.h"
#include "support/text.h"

namespace tegula::cuda {
namespace {

using namespace ir;

std::string map_input(const Spelling& spelling, Value map) { return cat("\"l\"(&", spelling.name(map), ')'); }

/// Adds the coordinates to `inputs`, of which the second is the tensor map, and returns PTX's "[%1, {%3, %4}]".
std::string tensor_operand(const Spelling& spelling, const Values& coordinates, std::vector<std::string>& inputs) {
  std::vector<std::string> placeholders;
  for (Value coordinate : coordinates) {
    placeholders.push_back(cat('%', inputs.size()));
    inputs.push_back(word_input(spelling.name(coordinate)));
  }
  return cat("[%1, {", joined(placeholders, ", "), "}]");
}

std::string tma_load(const Spelling& spelling) {
  auto load = spelling.op.as<TmaLoad>();
  std::vector<std::string> inputs{spelling.shared_input(load.buffer, load.offset), map_input(spelling, load.map),
                                  spelling.shared_input(load.mbarriers, load.index)};
  std::string tensor = tensor_operand(spelling, load.coordinates, inputs);
  std::string instruction =
      cat("cp.async.bulk.tensor.", load.coordinates.size(), "d.shared::cluster.global.mbarrier::complete_tx::bytes",
          load.multicasts ? ".multicast::cluster" : "", " [%0], ", tensor, ", [%2]");
  if (load.multicasts) {
    instruction += cat(", %", inputs.size());
    // A bit for each of the two blocks.
    inputs.emplace_back("\"h\"(u16(3))");
  }
  return cat("if (", spelling.name(load.predicate), ") ", volatile_ptx(instruction, inputs));
}

std::string tma_store(const Spelling& spelling) {
  auto store = spelling.op.as<TmaStore>();
  std::vector<std::string> inputs{spelling.shared_input(store.buffer, store.offset), map_input(spelling, store.map)};
  std::string tensor = tensor_operand(spelling, store.coordinates, inputs);
  std::string instruction = cat(store.adds ? "cp.reduce" : "cp", ".async.bulk.tensor.", store.coordinates.size(),
                                "d.global.shared::cta", store.adds ? ".add" : "", ".bulk_group ", tensor, ", [%0]");
  return cat("if (", spelling.name(store.predicate), ") ", volatile_ptx(instruction, inputs));
}

std::string cp_async(const Spelling& spelling) {
  const Names& name = spelling.name;
  auto copy = spelling.op.as<CpAsync>();
  std::string instruction =
      cat("cp.async.", copy.bytes == vector_bytes ? "cg" : "ca", ".shared.global [%0], [%1], ", copy.bytes, ", %2");
  return cat("if (", name(copy.predicate), ") ",
             volatile_ptx(instruction, {spelling.shared_input(copy.buffer, copy.offset),
                                        cat("\"l\"(", name(copy.memory), " + ", name(copy.source_offset), ')'),
                                        word_input(cat(name(copy.is_inside), " ? ", copy.bytes, " : 0"))}));
}

/// An empty asm statement that claims to change each register, so that NVRTC cannot move their uses above it.
std::string register_fence(const Spelling& spelling) {
  const Type& pack = spelling.function.type(spelling.op.result());
  if (pack.shape.empty()) {
    ensure(size_of(pack.dtype) == 4, "a register fence takes whole registers");
    std::string type = type_name(pack), name = "register_fence_" + type;
    std::string code = cat(type, ' ', name, '(', type, " v) {\n  asm volatile(\"\" : \"+", constraint(pack),
                           "\"(v) :: \"memory\");\n  return v;\n}");
    return cat(spelling.helpers.define(name, code), '(', spelling.name(spelling.op.as<RegisterFence>().value), ')');
  }
  std::string type = type_name(pack), name = cat("register_fence", bytes_of(pack), holds_floats(pack) ? "f" : "");
  std::string hold =
      cat("asm volatile(\"\" : ", holds_floats(pack) ? "\"+f\"(v.w[i])" : "\"+r\"(((u32*)&v)[i])", " :: \"memory\");");
  return cat(
      spelling.helpers.define(name, cat(type, ' ', name, '(', type, " v) {\n  #pragma unroll\n  for (int i = 0; i < ",
                                        bytes_of(pack) / 4, "; ++i) ", hold, "\n  return v;\n}")),
      '(', spelling.name(spelling.op.as<RegisterFence>().value), ')');
}

struct QueueInstructions {
  const char *commit, *wait;
};

QueueInstructions instructions_of(Queue queue) {
  switch (queue) {
    case Queue::wgmma: return {"wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned"};
    case Queue::cp_async: return {"cp.async.commit_group", "cp.async.wait_group"};
    case Queue::tma_stores: return {"cp.async.bulk.commit_group", "cp.async.bulk.wait_group.read"};
  }
  internal_error("no such queue");
}

}  // namespace

std::string asynchronous_instruction(const Spelling& spelling) {
  const Op& op = spelling.op;
  switch (op.code) {
    case Code::commit: return volatile_ptx(instructions_of(op.as<Commit>().queue).commit);
    case Code::wait: return volatile_ptx(cat(instructions_of(op.as<Wait>().queue).wait, ' ', op.as<Wait>().pending));
    case Code::register_fence: return register_fence(spelling);
    case Code::proxy_fence: return volatile_ptx("fence.proxy.async.shared::cta");
    // The second instruction lets the next kernel start early in its turn.
    case Code::await_last_kernel: return volatile_ptx("griddepcontrol.wait; griddepcontrol.launch_dependents");
    case Code::prefetch_map:
      return cat("if (", spelling.name(op.as<PrefetchMap>().predicate), ") ",
                 volatile_ptx("prefetch.tensormap [%0]", {map_input(spelling, op.as<PrefetchMap>().map)}));
    case Code::wgmma_fence: return volatile_ptx("wgmma.fence.sync.aligned");
    case Code::cp_async: return cp_async(spelling);
    case Code::tma_load: return tma_load(spelling);
    case Code::tma_store: return tma_store(spelling);
    default: internal_error(cat("CUDA has no spelling for ", op.code));
  }
}

}  // namespace tegula::cuda
